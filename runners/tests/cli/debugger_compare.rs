//! compare across formats, and in the form of the model debugger's manual.

use serde_json::Value;

use crate::support::{Scratch, culprits, tensor, warns};
use crate::tensorflow::with_graphs;

const LAYERS: &str = "--mark_io_mapping image=x c=net/conv:0 a=net/act p=net/pool d=net/dense scores=y:0";

fn compared(report: &Value) -> Vec<&str> {
    report["tensors"].as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect()
}

/// `model1.onnx`, and `model2.onnx` with another weight.
fn two_models() -> Scratch {
    let scratch = Scratch::new();
    scratch.python(
        r#"
        text = '''g (float[2,3] input) => (float[2,3] y) <float w = {%s}> {
            [scale] "a/b" = Mul(input, w)  [shift] a_b = Add("a/b", input)  [last] y = Tanh(a_b) }'''
        save_model('model1.onnx', text % 2.0), save_model('model2.onnx', text % 2.0001)
        save_model('wrong.onnx', text % -2.0)
        save_model('swapped.onnx', (text % 2.0).replace('"a/b"', 'T').replace('a_b', '"a/b"').replace(' T ', ' a_b ').replace('(T,', '(a_b,'))
        "#,
    );
    scratch
}

#[test]
fn the_manuals_two_onnx_models() {
    let scratch = two_models();
    let line =
        "compare --src_model model1.onnx --dst_model model1.onnx --input_data input=rand --mark_outputs all";
    scratch
        .run(&format!("accelrig {line}"))
        .succeeds()
        .remarks("runs on cpu")
        .prints("a/b - shape: (2, 3)\n    mse - diff: 0.0\n");
    // The weights differ, which is a culprit however little it shows.
    let line = "--src_model model1.onnx --dst_model model2.onnx --input_data input=rand --mark_outputs all";
    let report = scratch.compare(line, 1);
    assert_eq!((compared(&report), culprits(&report)), (vec!["a/b", "a_b", "y"], vec!["scale"]));
}

#[test]
fn the_manuals_onnx_model_and_graph() {
    let scratch = with_graphs();
    let run = scratch.run(
        "accelrig compare --src_model model.onnx --src_backend onnxruntime --dst_model model.pb --dst_backend tensorflow \
         --input_data x:0=rand --compare_method mse,rmse,mae --dump_data --dump_dir temp_output",
    );
    run.succeeds().prints("y:0 - shape: (1, 4)").prints("model.pb (model, tensorflow, f32)");
    assert_eq!(scratch.list("temp_output"), ["y:0_dst.npy", "y:0_src.npy"]);
    assert_eq!(run.stdout.matches(" - diff: ").count(), 3);
}

#[test]
fn printed_figures_are_numpys_of_the_dumped_tensors() {
    let scratch = two_models();
    let flags = "--mark_outputs a/b,a_b --compare_method mse,rmse,mae,mape,r2 --dump_data";
    scratch.run(&format!("compare --model model1.onnx --dst_model wrong.onnx {flags} > out.txt")).exits(1);
    scratch.python(
        "
        lines = open('out.txt').read().splitlines()
        assert len(os.listdir('compare_output')) == 6
        for name, stem in [('y', 'y'), ('a/b', 'a_b')]:
            a, b = (np.load(f'compare_output/{stem}_{side}.npy').astype(float) for side in ['src', 'dst'])
            start = lines.index(f'{name} - shape: (2, 3)') + 1
            printed = dict(line.strip().split(' - diff: ') for line in lines[start:start + 5])
            mse = np.mean((a - b) ** 2)
            expected = dict(mse=mse, rmse=mse**0.5, mae=np.mean(abs(a - b)), mape=100 * np.mean(abs((a - b) / a)), r2=1 - mse / a.var())
            assert_allclose([float(printed[it]) for it in expected], list(expected.values()), 1e-5)
        ",
    );
}

#[test]
fn marks_choose_the_tensors_and_slips_are_named() {
    let scratch = two_models();
    let models = "--src_model model1.onnx --dst_model model2.onnx";
    assert_eq!(compared(&scratch.compare(models, 0)), ["y"]);
    assert_eq!(
        compared(&scratch.compare(&format!("{models} --mark_outputs a_b --dst_backend openvino"), 0)),
        ["y", "a_b"]
    );
    scratch.compare("model1.onnx swapped.onnx", 1);
    assert_eq!(
        scratch.compare("model1.onnx swapped.onnx --mark_io_mapping a/b=a_b a_b=a/b", 0)["compared"],
        3
    );
    for (flags, phrase) in [
        ("--mark_outputs a_c", "no tensor 'a_c'; the nearest are 'a_b'"),
        ("--mark_io_mapping y=imput", "the target has no tensor 'imput'; the nearest are 'input'"),
        ("--mark_io_mapping y", "not SRC=DST"),
        ("--mark_io_mapping y=y a_b=y", "mapped already"),
        ("--compare_method psnr", "rmse"),
        ("--src_backend null", "computes nothing"),
        ("--dst_backend cpu --device cpu", "cannot be used with"),
    ] {
        scratch.run(&format!("compare {models} {flags}")).refuses(&[phrase]);
    }
    scratch.run("compare --dst_model model2.onnx").refuses(&["--src_model"]);
    scratch.run(&format!("compare {models} --dst_backend poprt")).fails(3, &["Poplar"]);
}

#[test]
fn twins_compare_layer_by_layer() {
    let scratch = with_graphs();
    for form in ["twin.onnx model.pb", "--src_model twin.onnx --dst_model model.pb"] {
        let report = scratch.compare(&format!("{form} {LAYERS}"), 0);
        assert_eq!(compared(&report), ["c", "a", "p", "d", "scores"]);
        assert!(report["replayed"] == 5 && warns(&report, "transposed"), "{report}");
    }
    assert_eq!(culprits(&scratch.compare(&format!("twin.onnx bent.pb {LAYERS}"), 1)), ["conv"]);
    assert_eq!(culprits(&scratch.compare(&format!("twin.onnx leaky.pb {LAYERS}"), 1)), ["act"]);
    let reversed = "leaky.pb twin.onnx --mark_io_mapping x=image net/conv=c net/act=a y=scores";
    assert_eq!(culprits(&scratch.compare(reversed, 1)), ["net/act"]);
    scratch
        .run("compare twin.onnx model.pb --mark_io_mapping scores=y")
        .refuses(&["'x:0'", "--mark_io_mapping"]);
    let unmapped_output = scratch.compare("twin.onnx model.pb --mark_io_mapping image=x c=net/conv", 1);
    assert_eq!(tensor(&unmapped_output, "scores")["reason"], "missing from the target");
}

#[test]
fn graphs_compare_with_graphs_trees_and_dump_folders() {
    let scratch = with_graphs();
    assert_eq!(scratch.compare("model.pb model.pb --device openvino", 0)["replayed"], 5);
    scratch.compare("awkward.pb awkward.pb", 0);
    assert_eq!(tensor(&scratch.compare("noisy.pb noisy.pb", 0), "add:0")["status"], "pass");
    let report = scratch.compare("model.pb bent.pb --repro cases", 1);
    assert_eq!(culprits(&report), ["net/conv"]);
    scratch.run("real-data -o again.npz cases/*/model.pb cases/*/test_data_set_0").succeeds();

    scratch.run("offline-dump --model_path leaky.pb --input_data x.npy -o tree").succeeds();
    for target in ["tree", "leaky_dump"] {
        assert_eq!(scratch.compare(&format!("leaky.pb {target}"), 0)["compared"], 5);
        assert_eq!(culprits(&scratch.compare(&format!("model.pb {target}"), 1)), ["net/act"]);
        assert_eq!(culprits(&scratch.compare(&format!("twin.onnx {target} {LAYERS}"), 1)), ["act"]);
    }
    assert_eq!(scratch.compare("leaky_dump tree", 0)["compared"], 5);
    assert_eq!(scratch.compare("model_dump model.pb", 0)["compared"], 5);
    assert_eq!(
        scratch.compare("model_dump twin.onnx --mark_io_mapping x=image net/act=a y=scores", 0)["compared"],
        2
    );
    assert_eq!(scratch.compare("model_dump leaky_dump", 1)["first_divergence"], "net_act");
}
