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
    scratch
        .run("bench-queues noise.onnx --verify")
        .exits(1)
        .prints("0 outputs compared")
        .prints("random operator");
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

#[test]
fn the_reference_runs_as_it_is_written() {
    // ONNX Runtime's optimiser may merge the two pairs, and so lose the coarse rounding of the first.
    let model =
        "g (float[1,8] x) => (float[1,8] y) <float coarse = {1}, float fine = {0.05}, uint8 zero = {128}> {
        p = QuantizeLinear(x, coarse, zero) q = DequantizeLinear(p, coarse, zero)
        r = QuantizeLinear(q, fine, zero) y = DequantizeLinear(r, fine, zero) }";
    let script = r#"
        save_model("exact.onnx", "g (float[1,8] x) => (float[1,8] y) { y = Round(x) }")
        np.save("x.npy", ramp(1, 8) * np.float32(0.3) + np.float32(0.05))
    "#;
    let scratch = Scratch::with_model(model, script);
    scratch.run("real-data exact.onnx x.npy --check --reference m.onnx").succeeds();
    scratch.run("bench-queues exact.onnx --feed x.npy --verify --reference m.onnx").succeeds();
}

#[test]
fn an_output_that_the_target_lacks_fails() {
    let both = "g (float[2,3] x) => (float[2,3] y, float[2,3] z) { y = Identity(x) z = Neg(x) }";
    let scratch = Scratch::with_model(
        FIXED,
        &format!("save_model('both.onnx', {both:?}); np.save('x.npy', ramp(4, 3))"),
    );
    for (line, key) in
        [("real-data m.onnx x.npy --check", "check"), ("bench-queues m.onnx --verify", "verify")]
    {
        let run = scratch.run(&format!("{line} --reference both.onnx --json r.json"));
        run.exits(1).prints("Check: FAIL").prints("missing from the target: 'z')");
        assert_eq!(scratch.json("r.json")[key]["missing"], json!(["z"]));
    }
    scratch.run("real-data both.onnx x.npy --check --reference m.onnx").refuses(&["no output 'z'"]);
}

#[test]
fn verify_draws_across_the_feed_and_counts_distinct_samples() {
    let scratch = with_flawed_copy();
    scratch.python(
        "
        x = np.random.default_rng(0).random((1000, 2, 3), 'f')
        np.save('fine.npy', x)
        np.save('twice.npy', x[[0, 1, 0, 1]])
        np.save('last.npy', np.concatenate([x[:-1], x[-1:] + 20]))
        np.save('late.npy', np.concatenate([x[:700], x[700:] + 20]))
        ",
    );
    let line = "bench-callbacks clipped.onnx --verify --reference m.onnx --feed";
    scratch.run(&format!("{line} last.npy -n 64")).exits(1).prints("1 failed; 64 distinct samples)");
    scratch.run(&format!("{line} late.npy -n 4")).exits(1).prints("; 4 distinct samples)");
    for (flags, samples) in
        [("fine.npy -n 200", 64), ("fine.npy -n 10 --device cpu --device cpu", 5), ("twice.npy", 2)]
    {
        assert_eq!(scratch.report(&format!("{line} {flags}"))["verify"]["samples"], samples, "{flags}");
    }
}

#[test]
fn an_output_that_is_always_empty_is_no_evidence() {
    let model = "g (float[2,3] x) => (float[2,3] y, int64[2,N] z) { y = Neg(x) z = NonZero(x) }";
    let script = r#"
        save_model("only.onnx", "g (float[2,3] x) => (int64[2,N] z) { z = NonZero(x) }")
        np.save("zeros.npy", 0 * ramp(4, 3))
        np.save("some.npy", ramp(4, 3) // 6)
    "#;
    let scratch = Scratch::with_model(model, script);
    let check = &scratch.report("real-data m.onnx zeros.npy --check")["check"];
    assert_eq!(
        json!([check["compared"], check["unchecked_reasons"]]),
        json!([2, {"z": "empty in every request"}])
    );
    assert_eq!(scratch.report("real-data only.onnx some.npy --check")["check"]["unchecked"], json!([]));
    for line in ["real-data only.onnx zeros.npy --check", "bench-queues only.onnx --feed zeros.npy --verify"]
    {
        scratch
            .run(line)
            .exits(1)
            .prints("FAIL (0 outputs compared")
            .prints("1 unchecked, being empty in every request: 'z')");
    }
}

#[test]
fn nan_on_both_sides_is_no_evidence() {
    let model = "g (float[1,3] x) => (float[1,3] y, float[1,3] z) { y = Neg(x) z = Sqrt(x) }";
    let script = r#"
        save_model("class.onnx", "g (float[1,3] x) => (int64[1,3] y) { y = ArgMax(x) }")
        np.save("nan.npy", np.full((2, 3), np.nan, "f"))
        np.save("negative.npy", -1 - ramp(2, 3))
        np.save("mixed.npy", ramp(2, 3) - 3)
    "#;
    let scratch = Scratch::with_model(model, script);
    let reasons = json!({"z": "all NaN or infinite in the reference"});
    let check = &scratch.report("real-data m.onnx negative.npy --check")["check"];
    assert_eq!(json!([check["compared"], check["unchecked_reasons"]]), json!([2, reasons]));
    let verify = &scratch.report("bench-queues m.onnx --feed negative.npy --verify")["verify"];
    assert_eq!(json!([verify["compared"], verify["unchecked_reasons"]]), json!([10, reasons]));
    let check = &scratch.report("real-data m.onnx mixed.npy --check")["check"];
    assert_eq!(json!([check["compared"], check["unchecked"]]), json!([3, []]));
    for model in ["m.onnx", "class.onnx"] {
        for line in ["real-data M nan.npy --check", "bench-queues M --feed nan.npy --verify"] {
            let run = scratch.run(&line.replace('M', model));
            run.exits(1).prints("FAIL (0 outputs compared").prints("inputs that are all NaN");
        }
    }
}

#[test]
fn a_batch_of_no_rows_verifies_nothing() {
    let scratch = Scratch::with_model("g (float[N,3] x) => (float[N,3] y) { y = Neg(x) }", "");
    scratch.run("bench-queues m.onnx --dim N=0 --verify").exits(1).prints("FAIL (0 outputs compared");
}
