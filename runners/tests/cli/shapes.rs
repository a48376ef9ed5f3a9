//! Open dimensions, `--dim` and `--input_shape`.

use serde_json::{Value, json};

use crate::support::{OPEN_BATCH, Scratch};

const SEQUENCES: &str = "g (float[B,T] a, float[B,T] b) => (float[B,T] y) { y = Add(a, b) }";

fn shapes(report: &Value) -> Value {
    report["inputs"].as_array().unwrap().iter().map(|input| input["shape"].clone()).collect()
}

#[test]
fn flags_and_files_fix_open_dimensions() {
    let scratch = Scratch::with_model(SEQUENCES, "np.save('a.npy', ramp(2, 5))");
    for flags in [
        "--dim B=2 --dim T=5",
        "--input_shape 'a:2,5;b:2,5'",
        "--input-shape ' a : 2, 5 ; b:2,5; '",
        "--input_shape a:2,5",
        "--input_data a=a.npy",
    ] {
        assert_eq!(
            shapes(&scratch.report(&format!("bench-callbacks m.onnx {flags}"))),
            json!([[2, 5], [2, 5]])
        );
    }
}

#[test]
fn only_an_open_first_axis_has_a_default() {
    let scratch = Scratch::with_model(OPEN_BATCH, &format!("save_model('sequences.onnx', {SEQUENCES:?})"));
    scratch
        .run("bench-callbacks m.onnx")
        .succeeds()
        .remarks("first axis of 'x' is set to 1")
        .prints("batch(1)");
    scratch.run("bench-callbacks sequences.onnx").refuses(&["'a'", "'b'", "--dim T=128"]);
}

#[test]
fn wrong_shape_flags_are_refused() {
    let scratch = Scratch::with_model(OPEN_BATCH, "");
    for (flags, phrases) in [
        ("--dim M=2", &["--dim", "'M'", "'N'"][..]),
        ("--dim N=2 --dim N=3", &["both 2 and 3"]),
        ("--dim N=-1", &["'-1'"]),
        ("--dim N", &["NAME=N"]),
        ("--input_shape z:1,4", &["--input_shape", "'z'", "'x'"]),
        ("--input_shape x:1,5", &["[N, 4]", "[1, 5]"]),
        ("--input_shape x:1,4 --dim N=2", &["[2, 4]", "[1, 4]"]),
        ("--dim N=9223372036854775807", &["'x'"]),
    ] {
        scratch.run(&format!("bench-callbacks m.onnx {flags}")).refuses(phrases);
    }
}

#[test]
fn awkward_names_work_in_every_flag() {
    let scratch = Scratch::with_model(
        OPEN_BATCH,
        "
        model = onnx.load('m.onnx')
        model.graph.input[0].name = model.graph.node[0].input[0] = '输入/x=1:0'
        model.graph.output[0].name = model.graph.node[0].output[0] = '../y z:0'
        onnx.save(model, 'my 模型.onnx')
        np.save('x.npy', ramp(4, 4))
        ",
    );
    let flags = "--input_shape 输入/x=1:0:2,4 --input_data 输入/x=1:0=x.npy --anchor 输入/x=1:0";
    scratch.run(&format!("real-data -o 'new folder/结果.npz' 'my 模型.onnx' {flags}")).succeeds();
    scratch.python("same(np.load('new folder/结果.npz')['../y z:0'], ramp(2, 2, 4))");
    scratch
        .run(&format!("real-data -o out.npz --json x.npy 'my 模型.onnx' {flags}"))
        .refuses(&["x.npy", "is an input"]);
}

#[test]
fn inputs_that_share_a_dimension_must_agree_on_it() {
    let scratch =
        Scratch::with_model(SEQUENCES, "np.save('a.npy', ramp(3, 5)); np.save('b.npy', ramp(2, 5))");
    scratch.run("real-data -o out.npz m.onnx a=a.npy b=b.npy --dim B=4").refuses(&["differ in length"]);
    scratch.run("real-data -o out.npz m.onnx a=a.npy b=b.npy").remarks("'B' is 3 in input 'a' but 2 in 'b'");
}
