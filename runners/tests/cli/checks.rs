//! real-data --check and the benchmarks' --verify.

use serde_json::json;

use crate::support::{BENCHMARKS, FIXED, Scratch, warns};

/// `m.onnx` is the identity, and `clipped.onnx` differs from it in the feed's last row only.
fn with_flawed_copy() -> Scratch {
    let script = r#"
        save_model("clipped.onnx", "g (float[2,3] x) => (float[2,3] y) <float top = {11}> { y = Min(x, top) }")
        save_model("renamed.onnx", "g (float[2,3] x) => (float[2,3] z) { z = Identity(x) }")
        np.save("x.npy", ramp(5, 3))
    "#;
    Scratch::with_model(FIXED, script)
}

#[test]
fn check_passes_a_healthy_device_and_fails_one_that_computes_nothing() {
    let (scratch, line) = (Scratch::new(), "real-data examples/digits.popef examples/feed.popef --check");
    let report = scratch.report(&format!("{line} --device openvino --precision f32 --streams 2"));
    assert_eq!(
        (&report["check"]["verdict"], &report["check"]["compared"]),
        (&json!("pass"), &report["requests"])
    );
    scratch.run(&format!("{line} --device null")).exits(1).prints("Check: FAIL").prints("all zero");
}

#[test]
fn check_names_the_failing_request_and_still_writes_the_output() {
    let (scratch, line) = (with_flawed_copy(), "real-data clipped.onnx x.npy --check --reference m.onnx");
    scratch
        .run(&format!("{line} -o out.npz --json r.json"))
        .exits(1)
        .prints("request 2, output 'y'")
        .prints("cosine <");
    let check = &scratch.json("r.json")["check"];
    assert_eq!(json!([check["verdict"], check["compared"], check["failed"]]), json!(["fail", 3, 1]));
    scratch.python("assert np.load('out.npz')['y/2'].tolist() == [[11, 11, 11]]");
    scratch.run(&format!("{line} --max-rel-l2 0.5")).succeeds();
    scratch
        .run(&format!("{line} --max-rel-l2 0.5 --atol 2.5"))
        .exits(1)
        .prints("outside tolerance at 1 of 3");
    scratch.run(&format!("{line} --min_cosine nan")).refuses(&["--min_cosine"]);
    scratch.run(&format!("{line} --atol -1")).refuses(&["--atol"]);
    scratch.run("real-data m.onnx x.npy --check --reference renamed.onnx").refuses(&["no output 'y'", "'z'"]);
    scratch.run("real-data m.onnx x.npy -o out.npz --atol 1").refuses(&["--check"]);
}

#[test]
fn the_reference_gets_the_same_padded_batch() {
    let model = "g (float[N,3] x) => (float[N,3] y) { top = ReduceSum(x) \n n = Size(x) \n \
                 rows = Cast<to=1>(n) \n both = Mul(top, rows) \n y = Div(x, both) }";
    let scratch = Scratch::with_model(model, "np.save('x.npy', ramp(5, 3))");
    assert_eq!(scratch.report("real-data m.onnx x.npy --dim N=4 --check")["check"]["compared"], 2);
}

#[test]
fn random_outputs_are_unchecked_and_nothing_compared_is_no_pass() {
    let model = "g (float[2,3] x) => (float[2,3] y, float[2,3] z) { y = Relu(x) \n r = RandomNormalLike(x) \n z = Add(r, x) }";
    let script = r#"
        save_model("noise.onnx", "g (float[2,3] x) => (float[2,3] z) { z = RandomNormalLike(x) }")
        np.save("x.npy", ramp(4, 3))
    "#;
    let scratch = Scratch::with_model(model, script);
    let check = &scratch.report("real-data m.onnx x.npy --check")["check"];
    assert_eq!(json!([check["compared"], check["unchecked"]]), json!([2, ["z"]]));
    assert_eq!(scratch.report("bench-queues m.onnx --verify")["verify"]["unchecked"], json!(["z"]));
    scratch
        .run("real-data noise.onnx x.npy --check")
        .exits(1)
        .prints("0 outputs compared")
        .prints("random operator");
    scratch.run("bench-queues noise.onnx --verify").refuses(&["random operator"]);
}

#[test]
fn verify_passes_healthy_devices_under_load() {
    let scratch = Scratch::new();
    for (bench, flags) in BENCHMARKS.into_iter().zip(["--rate 2000", "--streams 2"]) {
        let devices = "--device cpu --device openvino --precision f32";
        let report =
            scratch.report(&format!("{bench} examples/digits.popef --verify -n 200 {devices} {flags}"));
        assert_eq!(json!([report["verify"]["verdict"], report["verify"]["compared"]]), json!(["pass", 200]));
        assert!(!warns(&report, "--verify"), "{report}");
    }
}

#[test]
fn a_mismatch_saves_the_input_and_both_outputs_and_never_overwrites() {
    let (scratch, line) = (with_flawed_copy(), "bench-callbacks clipped.onnx --verify --reference m.onnx");
    scratch.run(&format!("{line} --feed x.npy")).exits(1).prints("request 2").prints("mismatch-1");
    scratch.run(&format!("{line} --feed mismatch-1/input.npz")).exits(1).prints("mismatch-2");
    scratch.python(
        "
        x, expected, actual = (np.load(f'mismatch-1/{name}.npz') for name in ['input', 'expected', 'actual'])
        same(x['x'][0, 0], ramp(5, 3)[4])
        same(expected['y'], x['x'])
        same(actual['y'], np.minimum(x['x'], 11))
        ",
    );
}

#[test]
fn verify_says_when_it_could_not_see_a_swap() {
    let scratch = with_flawed_copy();
    assert!(warns(
        &scratch.report("bench-queues m.onnx --verify --input_data x=ones"),
        "cannot be told apart"
    ));
    assert!(warns(
        &scratch.report("bench-queues m.onnx --verify --feed x.npy --inflight 8"),
        "3 distinct inputs"
    ));
}
