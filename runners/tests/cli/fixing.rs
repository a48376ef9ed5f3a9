//! `accelrig fix`, checked with onnx's checker, its evaluator in true float16, and onnxruntime.

use serde_json::{Value, json};

use crate::support::{Scratch, warns};

const CHECKS: &str = include_str!("fixing.py");

/// Two products around an RMS norm whose squares overflow float16, behind a mask and an epsilon that it cannot hold.
const NORM: &str = "g (float[4,32] x, int64[4,32] mask) => (float[4,32] y, float[4,32] h)
    <float two = {2}, float tiny = {1e-12}, float lowest = {-3.4e38}, float one = {1}, int64[1] last = {-1}> {
    [first] h = MatMul(x, w1) [square] s = Pow(h, two) [mean] m = ReduceMean(s, last) [guard] g = Add(m, tiny)
    [root] r = Sqrt(g) [divide] n = Div(h, r) [to_float] f = Cast<to = 1>(mask) [invert] i = Sub(one, f)
    [lower] l = Mul(i, lowest) [masked] k = Add(n, l) [soft] p = Softmax(k) [cast] c = Cast<to = 1>(p)
    [second] y = MatMul(c, w2) }";
const NORM_DATA: &str = "
    add_weights('m.onnx', w1=normal(32, 32) * 60, w2=normal(32, 32))
    np.savez('feed.npz', x=normal(6, 4, 32), mask=np.tile(np.arange(32) < 20, (6, 4, 1)).astype('i8'))";

fn python(scratch: &Scratch, script: &str) -> String {
    scratch.python(&format!("exec({CHECKS:?})\n{}", crate::support::dedent(script)))
}

fn with_model(text: &str, script: &str) -> Scratch {
    let scratch = Scratch::with_model(text, "");
    python(&scratch, script);
    scratch
}

#[track_caller]
fn fix(scratch: &Scratch, arguments: &str, code: i32) -> Value {
    scratch.run(&format!("accelrig fix {arguments} -o out.onnx --json fix.json")).exits(code);
    let report = scratch.json("fix.json");
    assert_eq!(report["met"], code == 0);
    python(scratch, "onnx.checker.check_model('out.onnx', full_check=True)");
    report
}

fn kept(report: &Value) -> Vec<&str> {
    let mut nodes =
        Vec::from_iter(report["kept"].as_array().unwrap().iter().map(|it| it["node"].as_str().unwrap()));
    nodes.sort_unstable();
    nodes
}

fn error(report: &Value, when: &str) -> f64 {
    report[when]["rel_l2"].as_f64().unwrap()
}

#[test]
fn a_norm_that_overflows_stays_float32_and_no_cast_overflows() {
    let scratch = with_model(NORM, NORM_DATA);
    let original = scratch.read("m.onnx");
    let report =
        fix(&scratch, "m.onnx --precision f16 --input_data feed.npz --node_list nodes.txt --html p.html", 0);
    assert_eq!(kept(&report), ["guard", "mean", "root", "square"]);
    assert!(error(&report, "before") > 0.1 && report["kept"][0]["effect"].as_f64().unwrap() > 0.1);
    assert_eq!(json!([report["samples"], report["held_out"], report["kept_work"]]), json!([6, 3, 0.0]));
    assert_eq!(scratch.read("nodes.txt"), b"square\nmean\nguard\nroot\nto_float\ninvert\nlower\n");
    assert_eq!(scratch.read("m.onnx"), original);
    python(
        &scratch,
        "
        assert true_error('m.onnx', 'out.onnx', 'feed.npz') < 0.01
        old, new = onnx.load('m.onnx').graph, onnx.load('out.onnx').graph
        assert list(old.input) == list(new.input) and list(old.output) == list(new.output)
        assert {it.name: it.data_type for it in new.initializer if it.dims == [32, 32]} == dict(w1=10, w2=10)
        ",
    );
    scratch.run("accelrig report fix.json -o again.html && grep -q 'reaches' again.html").succeeds();
}

#[test]
fn a_mean_is_kept_if_its_sum_overflows_though_no_tensor_does() {
    let scratch = with_model(
        "g (float[4,512] x) => (float[4,512] y) <int64[1] last = {-1}> {
            [square] s = Mul(x, x) [mean] m = ReduceMean(s, last) r = Sqrt(m) y = Div(x, r) }",
        "np.savez('feed.npz', x=normal(2, 4, 512) * 20)",
    );
    assert_eq!(kept(&fix(&scratch, "m.onnx --precision f16 --input_data feed.npz", 0)), ["mean"]);
    python(&scratch, "assert true_error('m.onnx', 'out.onnx', 'feed.npz') < 0.01");
}

#[test]
fn a_converters_model_that_overflows_is_mended() {
    let scratch = with_model(NORM, &format!("{NORM_DATA}\n    to_float16('m.onnx', 'half.onnx')"));
    let report = fix(&scratch, "m.onnx half.onnx --input_data feed.npz", 0);
    assert!(
        report["method"] == "convert" && kept(&report).contains(&"square") && error(&report, "before") > 0.1
    );
    python(&scratch, "assert true_error('m.onnx', 'out.onnx', 'feed.npz') < 0.01");
}

#[test]
fn an_integer_output_has_a_limit_too() {
    let scratch = with_model(
        "g (float[8,32] x) => (float[8,32] y, int64[8,32] n) <float far = {4000}> {
            [first] y = MatMul(x, w) [scale] s = Mul(x, far) [whole] n = Cast<to = 7>(s) }",
        "add_weights('m.onnx', w=normal(32, 32)), np.savez('feed.npz', x=normal(4, 8, 32))",
    );
    let report = fix(&scratch, "m.onnx --precision f16 --input_data feed.npz", 0);
    assert!(kept(&report) == ["scale", "whole"] && report["before"]["flips"].as_u64() > Some(100));
}

#[test]
fn compare_allows_float16s_noise_to_an_operator_whose_result_is_cast_back() {
    let scratch = with_model(
        "g (float[8,32] x) => (float[8,32] y) { a = MatMul(x, w) r = Relu(a) y = MatMul(r, v) }",
        "
        nodes = 'a = MatMul(x, w) h = Cast<to = 10>(a) r = Relu(h) z = MatMul(r, v) y = Cast<to = 1>(z)'
        save_model('mixed.onnx', 'g (float[8,32] x) => (float[8,32] y) {' + nodes + '}')
        w, v = normal(32, 32), normal(32, 32)
        add_weights('m.onnx', w=w, v=v), add_weights('mixed.onnx', w=w, v=v.astype('f2'))
        ",
    );
    scratch.compare("m.onnx mixed.onnx", 0);
}

#[test]
fn bfloat16_is_emulated_where_the_device_lacks_it() {
    let scratch = with_model(NORM, NORM_DATA);
    let report = fix(&scratch, "m.onnx --precision bf16 --input_data feed.npz", 0);
    assert!(kept(&report).is_empty() && report["emulated"] == true && error(&report, "after") > 1e-3);
    assert!(warns(&report, "only emulated") && report["after"]["latency_ns"].is_null());
}

#[test]
fn a_cancellation_is_found_by_its_effect_on_a_sample_that_was_held_out() {
    let scratch = with_model(
        "g (float[8,32] x, float[1] shift) => (float[8,32] y) {
            [first] a = MatMul(x, w1) [up] b = Add(a, shift) [down] c = Sub(b, shift) [second] d = MatMul(c, w2)
            [curve] e = Tanh(d) [third] y = MatMul(e, w2) }",
        "
        add_weights('m.onnx', w1=normal(32, 32) / 6, w2=normal(32, 32) / 6)
        np.savez('feed.npz', x=normal(8, 8, 32), shift=np.float32([[0], [0], [0], [3000], [0], [0], [0], [0]]))
        ",
    );
    let report = fix(&scratch, "m.onnx --precision f16 --input_data feed.npz", 0);
    assert_eq!(kept(&report), ["down", "up"]);
    assert!(report["held_out"] == 1 && error(&report, "before") > 0.1);
    python(&scratch, "assert true_error('m.onnx', 'out.onnx', 'feed.npz') < 0.01");
}

#[test]
fn subgraphs_and_external_data_survive_a_conversion() {
    let scratch = with_model(
        "g (float[4,32] x, bool flag) => (float[4,32] y) {
            a = MatMul(x, w1)
            b = If(flag) <then_branch = t () => (float[4,32] u) { u = MatMul(a, w2) },
                          else_branch = e () => (float[4,32] v) { v = Neg(a) }>
            y = MatMul(b, w2) }",
        "
        add_weights('m.onnx', w1=normal(32, 32), w2=normal(32, 32))
        os.mkdir('in'), onnx.save(onnx.load('m.onnx'), 'in/m.onnx', save_as_external_data=True)
        np.savez('feed.npz', x=normal(4, 4, 32), flag=[True, True, False, False])
        ",
    );
    let report = fix(&scratch, "in/m.onnx --precision f16 --input_data feed.npz", 0);
    assert!(warns(&report, "subgraphs are not converted") && scratch.read("out.onnx").len() < 2048);
    scratch.run("rm -r in").succeeds();
    python(&scratch, "assert 1e-5 < true_error('m.onnx', 'out.onnx', 'feed.npz') < 0.01");
}

/// The second product's weight has one large value, which leaves few steps for the others.
const UNEVEN: &str = "g (float[16,64] x) => (float[16,64] y) {
    [first] a = MatMul(x, w1) [rectify] b = Relu(a) [second] c = MatMul(b, w2) [curve] d = Tanh(c)
    [third] y = MatMul(d, w3) }";
const UNEVEN_DATA: &str = "
    w2 = normal(64, 64) / 8
    w2[:, 0], w2[::4, 1:] = 0, w2[::4, 1:] * 0
    w2[0, 0] = 30
    w1 = normal(64, 64) / 8
    w1[:, 0] = 0
    add_weights('m.onnx', w1=w1, w2=w2, w3=normal(64, 64) / 8)
    np.savez('feed.npz', x=normal(6, 16, 64))";

#[test]
fn the_worst_region_of_each_kind_of_quantised_model_returns_to_float() {
    let scratch = with_model(UNEVEN, UNEVEN_DATA);
    for kind in ["dynamic", "QDQ", "QOperator"] {
        python(&scratch, &format!("quantise('m.onnx', 'q.onnx', {kind:?}, 'feed.npz')"));
        let report = fix(&scratch, "m.onnx q.onnx --input_data feed.npz --max_rel_l2 0.06", 0);
        assert_eq!(kept(&report), ["second"], "{kind}");
        assert!(
            error(&report, "before") > 0.2 && report["advice"][0].as_str().unwrap().contains("per_channel")
        );
        let after = error(&report, "after");
        python(
            &scratch,
            &format!("assert_allclose(run_error('m.onnx', 'out.onnx', 'feed.npz'), {after}, rtol=0.02)"),
        );
        assert!(after > 1e-3);
    }
    let ranked = &scratch.compare("m.onnx q.onnx --input_data feed.npz", 1)["effects"];
    assert_eq!(ranked[0]["nodes"], json!(["second"]));
}

#[test]
fn keeping_everything_gives_the_reference_back_and_a_limit_below_that_is_not_met() {
    let scratch = with_model(UNEVEN, UNEVEN_DATA);
    for kind in ["4-bit", "QDQ", "QOperator"] {
        python(&scratch, &format!("quantise('m.onnx', 'q.onnx', {kind:?}, 'feed.npz')"));
        fix(&scratch, "m.onnx q.onnx --input_data feed.npz --max_rel_l2 1e-5", 0);
        python(&scratch, "assert run_error('m.onnx', 'out.onnx', 'feed.npz') < 1e-5");
    }
    let report = fix(&scratch, "m.onnx q.onnx --device openvino --input_data feed.npz --max_rel_l2 1e-12", 1);
    assert!(error(&report, "after") < 1e-5 && report["reason"].is_string());
}

#[test]
fn a_quantiser_that_clips_is_widened_with_the_bias_after_it() {
    let scratch = with_model(
        "g (float[1,8,6,6] x) => (float[1,8,6,6] y) { [first] a = Conv(x, w1, b1) [second] y = Conv(a, w2, b2) }",
        "
        add_weights('m.onnx', w1=normal(8, 8, 1, 1), w2=normal(8, 8, 1, 1), b1=normal(8), b2=normal(8) * 5)
        x = normal(1, 1, 8, 6, 6)
        np.savez('feed.npz', x=x), np.savez('narrow.npz', x=x / 4)
        ",
    );
    for kind in ["QDQ", "QOperator"] {
        python(&scratch, &format!("quantise('m.onnx', 'q.onnx', {kind:?}, 'narrow.npz')"));
        let report = fix(&scratch, "m.onnx q.onnx --input_data feed.npz", 0);
        assert!(kept(&report).is_empty() && error(&report, "before") > 0.3, "{report:#}");
        assert_eq!(report["widened"], json!(["x", "a", "y"]));
        python(&scratch, "assert run_error('m.onnx', 'out.onnx', 'feed.npz') < 0.05");
    }
}

#[test]
fn labels_and_flips_set_the_limit() {
    let scratch = Scratch::new();
    scratch
        .run("accelrig model modify examples/digits.onnx --update block2.weight=zeros -o bad.onnx")
        .succeeds();
    let sides = "examples/digits.onnx bad.onnx --input_data examples/feed.popef";
    let report = fix(&scratch, &format!("{sides} --labels examples/labels.txt"), 0);
    let [before, after] = ["before", "after"].map(|it| &report[it]["accuracy"]);
    assert!(before[1].as_f64() < before[0].as_f64() && after[1] == after[0]);
    assert_eq!(kept(&report), ["/block2/Conv"]);
    let report = fix(&scratch, &format!("{sides} --max_flips 0"), 0);
    assert!(report["before"]["flips"].as_u64() > Some(0) && report["after"]["flips"] == 0);
}

#[test]
fn a_wrong_fusion_is_broken() {
    // ONNX Runtime merges two quantisers in a row, which drops the round trip through the coarse grid.
    let scratch = Scratch::with_model(
        "g (float[64] x) => (float[64] y) <float fine = {0.00411}, float coarse = {0.4567}, uint8 zero = {0}> {
            s = Sin(x) a = QuantizeLinear(s, fine, zero) [between] b = DequantizeLinear(a, fine, zero)
            c = QuantizeLinear(b, coarse, zero) d = DequantizeLinear(c, coarse, zero) e = Exp(d) y = Sqrt(e) }",
        "",
    );
    let report = fix(&scratch, "m.onnx --max_rel_l2 1e-4", 0);
    assert!(kept(&report).contains(&"between") && report["kept"][0]["remedy"] == "unfused");
    assert!(warns(&report, "made up") && error(&report, "before") > 0.01);
    scratch.compare("m.onnx out.onnx", 0);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn what_overflows_on_an_npu_is_left_to_the_cpu() {
    let scratch = with_model(
        "<ir_version: 9, opset_import: [\"\": 17]> g (float[4,32] x) => (float[4,32] y) {
            [first] a = MatMul(x, w) [curve] t = Tanh(a) [second] b = MatMul(t, large) [up] c = Mul(b, b)
            [down] e = Sqrt(c) [third] y = MatMul(e, w) }",
        "add_weights('m.onnx', w=normal(32, 32) / 6, large=normal(32, 32) * 99), np.savez('feed.npz', x=normal(2, 4, 32))",
    );
    let report = fix(&scratch, "m.onnx --device ort:qnn --input_data feed.npz --max_rel_l2 0.02", 0);
    assert_eq!(kept(&report), ["down", "up"]);
    assert!(report["kept"][0]["remedy"] == "cpu" && report["simulated"] == true);
    assert!(report["nodes_on_cpu"].as_u64() > Some(0) && report["trials"].as_u64() <= Some(8));
    scratch
        .run("real-data out.onnx feed.npz --device ort:qnn --check --reference m.onnx --max_rel_l2 0.02")
        .succeeds();
}

#[test]
fn minilm_needs_at_most_seven_products_in_float() {
    let scratch = Scratch::new();
    scratch.link_minilm("model.onnx");
    python(
        &scratch,
        "
        quantise('model.onnx', 'q.onnx', 'dynamic', None)
        ids = np.random.default_rng(0).integers(1000, 20000, (1, 4, 32))
        np.savez('feed.npz', input_ids=ids, attention_mask=ids * 0 + 1, token_type_ids=ids * 0)
        ",
    );
    let report = fix(&scratch, "model.onnx q.onnx --input_data feed.npz --max_rel_l2 0.12", 0);
    assert!((1..=7).contains(&kept(&report).len()), "{report:#}");
    python(&scratch, "assert run_error('model.onnx', 'out.onnx', 'feed.npz') <= 0.12");
}

#[test]
fn a_search_that_is_stopped_writes_its_best_and_says_so() {
    let scratch =
        with_model(UNEVEN, &format!("{UNEVEN_DATA}\n    quantise('m.onnx', 'q.onnx', 'dynamic', None)"));
    let report = fix(&scratch, "m.onnx q.onnx --input_data feed.npz --budget 1ms", 1);
    assert!(report["reason"] == "--budget ran out" && report["complete"] == true);

    struct Impatient(std::sync::OnceLock<accelrig::Context>);
    impl accelrig::Observer for Impatient {
        fn measuring_begins(&self) {
            self.0.get().unwrap().cancel();
        }
    }
    let observer = std::sync::Arc::new(Impatient(Default::default()));
    let context = observer.0.get_or_init(|| accelrig::Context::default().with_observer(observer.clone()));
    let mut options = accelrig::options::FixOptions::new(scratch.path("m.onnx"), scratch.path("cut.onnx"));
    (options.target, options.inputs.input_data) =
        (Some(scratch.path("q.onnx")), vec![scratch.path("feed.npz").into()]);
    let report = accelrig::jobs::fix(&options, context).unwrap();
    assert!(!report.passed() && !report.mending.complete && report.to_string().contains("interrupted"));
    python(&scratch, "onnx.checker.check_model('cut.onnx')");
}

#[test]
fn what_cannot_be_judged_is_refused() {
    let scratch = with_model(
        "g (float[4,1] x) => (float[4,1] y) { y = Tanh(x) }",
        "
        save_model('random.onnx', 'g (float[4] x) => (float[4] y) { n = RandomNormalLike(x) y = Add(x, n) }')
        save_model('other.onnx', 'g (float[4,1] x) => (float[4,1] z) { z = Tanh(x) }')
        save_model('nan.onnx', 'g (float[4] x) => (float[4] y) { z = Sub(x, x) y = Div(z, z) }')
        save_model('whole.onnx', 'g (int64[4] x) => (int64[4] y) { y = Neg(x) }')
        ",
    );
    for (arguments, phrase) in [
        ("m.onnx -o m.onnx", "is an input"),
        ("m.onnx other.onnx -o out.onnx", "lacks the reference's output 'y'"),
        ("m.onnx --max_flips 1% -o out.onnx", "none can flip"),
        ("m.onnx --max_accuracy_drop 1% -o out.onnx", "--labels"),
        ("m.onnx --device null -o out.onnx", "computes nothing"),
        ("random.onnx -o out.onnx", "draws random numbers"),
        ("nan.onnx -o out.onnx", "not finite"),
        ("whole.onnx --precision f16 -o out.onnx", "no float32 node"),
    ] {
        scratch.run(&format!("accelrig fix {arguments}")).fails(2, &[phrase]);
    }
    assert!(!scratch.path("out.onnx").exists());
}
