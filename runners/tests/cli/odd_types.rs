//! Models whose ends are not plain tensors with the batch first.

use serde_json::json;

use crate::support::{Scratch, warns};

#[test]
fn outputs_that_are_no_tensors_are_left_out_openly() {
    let model = r#"<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 1]>
        g (float[N,3] x) => (seq(map(int64,float)) scores, string[N] name, float[N,3] p) {
            p = Softmax(x) best = ArgMax<axis=1, keepdims=0>(p) name = Cast<to=8>(best)
            scores = ai.onnx.ml.ZipMap<classlabels_int64s=[0,1,2]>(p) }"#;
    let scratch = Scratch::with_model(model, "np.save('x.npy', np.cos(ramp(5, 1, 3)))");
    let report = scratch.report("real-data m.onnx x.npy --check -o out.npz");
    assert_eq!(
        json!([report["check"]["compared"], report["check"]["unchecked"]]),
        json!([5, ["scores", "name"]])
    );
    assert!(warns(&scratch.compare("m.onnx m.onnx", 0), "'scores'"));
    for line in [
        "bench-queues m.onnx --verify",
        "offline-dump --model_path m.onnx -o tree",
        "compare m.onnx tree/*",
        "accelrig profile m.onnx",
    ] {
        scratch.run(line).succeeds();
    }
    scratch.python(&format!("save_model('bad.onnx', {:?})", model.replace("Softmax", "Sigmoid")));
    scratch.compare("m.onnx bad.onnx", 1);

    // As skl2onnx writes a classifier whose classes have names.
    for (name, model) in [("m", model.into()), ("bad", model.replace("Softmax", "Sigmoid"))] {
        scratch.python(&format!("save_model('{name}.onnx', {:?})", model.replace(", float[N,3] p", "")));
    }
    scratch.run("bench-queues m.onnx && compare m.onnx m.onnx").succeeds().prints("unchecked");
    scratch.compare("m.onnx bad.onnx", 1);
    scratch.run("real-data m.onnx x.npy --check").exits(1).prints("0 outputs compared");
}

#[test]
fn float8_and_four_bits_go_in_and_come_out() {
    for (name, code) in [("float8e4m3fn", 17), ("float8e5m2", 19), ("int4", 22), ("uint4", 21)] {
        let model = format!(
            r#"<ir_version: 10, opset_import: ["": 21]> g ({name}[1,5] x) => (float[1,5] y, {name}[1,5] z) <float half = {{0.5}}, float one = {{1}}> {{
                y = DequantizeLinear(x, half) z = QuantizeLinear<output_dtype={code}>(y, one) }}"#
        );
        let scratch = Scratch::with_model(
            &model,
            "np.save('x.npy', np.array([[[0, 2, 4, 6, 2]], [[6, 6, 0, 2, 4]]], 'f4'))",
        );
        // OpenVINO cannot quantise to four bits.
        for device in ["cpu", "openvino"].into_iter().take(if name.contains("int4") { 1 } else { 2 }) {
            scratch.run(&format!("real-data m.onnx x.npy -o out.npz --check --device {device}")).succeeds();
            scratch.python(
                "for name in 'yz':\n    assert_allclose(np.load('out.npz')[name], np.load('x.npy') / 2)",
            );
        }
        scratch.run("accelrig model modify m.onnx --extract output_names=y -o in.onnx").succeeds();
        scratch.run("real-data in.onnx x.npy --check --device openvino").succeeds();
        scratch.run("bench-queues m.onnx && compare m.onnx m.onnx && offline-dump --model_path m.onnx -o tree && compare m.onnx tree/*").succeeds();
    }
}

#[test]
fn the_batch_is_the_axis_named_so() {
    let model = "g (float[2,3] bias, float[2,batch,3] x) => (float[2,batch,3] y) <int64[1] at = {1}> { b = Unsqueeze(bias, at) y = Add(x, b) }";
    let script = "os.mkdir('in')\nfor i in range(3):\n    np.save(f'in/{i}.npy', ramp(2, 1, 3) + i)";
    let scratch = Scratch::with_model(model, script);
    for flags in ["", "--max-batch-delay 1ms --verify"] {
        assert_eq!(scratch.report(&format!("bench-queues m.onnx --dim batch=5 -n 10 {flags}"))["items"], 50);
    }
    scratch.run("real-data m.onnx x=in bias=zeros --dim batch=2 -o out/").succeeds();
    scratch.python("for i in range(3):\n    same(np.load(f'out/{i}.npy'), ramp(2, 1, 3) + i)");
}

#[test]
fn a_letter_names_the_batch_behind_a_length() {
    let scratch = Scratch::with_model("g (float[seq,N,3] x) => (float[seq,N,3] y) { y = Neg(x) }", "");
    assert_eq!(scratch.report("bench-queues m.onnx --dim seq=50 --dim N=2 -n 10")["items"], 20);
}

#[test]
fn dimensions_are_derived_and_the_open_ones_come_with_flags_to_paste() {
    let script = "
        model = onnx.load('m.onnx')
        model.graph.input[2].type.tensor_type.shape.dim[1].dim_param = 'past + 2*seq'
        for dim in model.graph.input[3].type.tensor_type.shape.dim[2:]:
            dim.dim_param = '?'
        onnx.save(model, 'm.onnx')";
    let model = "g (float[1,seq] x, float[1,past] old, float[1,all] mask, float[1,3,h,w] image) => (float[1,?] y, float[1,3,?,?] z) {
        joined = Concat<axis=1>(old, x, x) y = Mul(joined, mask) z = Relu(image) }";
    let scratch = Scratch::with_model(model, script);
    let refusal = scratch.run("bench-queues m.onnx");
    refusal.refuses(&["'x'", "'old'", "'mask'", "'image'"]);
    scratch
        .run(&format!("bench-queues m.onnx {}", refusal.stderr.split_once("as in ").unwrap().1))
        .succeeds();
    let report = scratch.report("bench-queues m.onnx --dim seq=3 --dim past=5 --input_shape image:1,3,4,6");
    assert_eq!(report["inputs"][2]["shape"], json!([1, 11]));
}

#[test]
fn random_indices_stay_within_another_input_and_steering_is_said() {
    let model = "g (float[5,2] table, int64[300] at) => (float[300,2] y) { y = Gather(table, at) }";
    let report = Scratch::with_model(model, "").report("bench-queues m.onnx --anchor at --verify");
    assert!(!warns(&report, "steer"));
    let model = "g (float[1,30] x) => (int64[2,?] y) { r = Relu(x) y = NonZero(r) }";
    assert!(warns(&Scratch::with_model(model, "").report("bench-queues m.onnx"), "steer the amount of work"));
}
