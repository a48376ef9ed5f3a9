//! `accelrig profile`. What is checked is names, counts and sums, and never how long something takes.

use serde_json::{Value, json};

use crate::support::{Scratch, warns};

/// A residual block whose two branches end in a Conv and a BatchNormalization each, which runtimes fold and rename.
const RESIDUAL: &str = "g (float[1,16,32,32] x) => (float[1,32,16,16] y) {
    [a_conv] a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w1) [a_norm] b = BatchNormalization(a, s, t, t, s)
    [a_relu] c = Relu(b) [b_conv] d = Conv<pads = [1, 1, 1, 1]>(c, w2) [b_norm] e = BatchNormalization(d, s, t, t, s)
    [side_conv] f = Conv<strides = [2, 2]>(x, w3) [side_norm] h = BatchNormalization(f, s, t, t, s)
    [join] j = Add(e, h) [last] y = Relu(j) }";
const WEIGHTS: &str = "
    model, random = onnx.load('m.onnx'), np.random.default_rng(0)
    shapes = dict(w1=(32, 16, 3, 3), w2=(32, 32, 3, 3), w3=(32, 16, 1, 1), s=32, t=32)
    model.graph.initializer.extend(numpy_helper.from_array(random.uniform(.1, 1, it).astype('f'), name) for name, it in shapes.items())
    onnx.save(model, 'm.onnx')";

fn rows(report: &Value) -> impl Iterator<Item = &Value> {
    report["operators"].as_array().unwrap().iter()
}

/// The row that computes `node`.
#[track_caller]
fn row<'a>(report: &'a Value, node: &str) -> &'a Value {
    let mut found = rows(report)
        .filter(|it| it["added"] == false && it["nodes"].as_array().unwrap().contains(&json!(node)));
    let first = found.next().unwrap_or_else(|| panic!("no row has {node} in {report:#}"));
    assert!(found.next().is_none(), "{node} is in two rows");
    first
}

fn sum(report: &Value, key: &str) -> f64 {
    rows(report).map(|it| it[key].as_f64().unwrap()).sum()
}

#[test]
fn fused_and_renamed_kernels_go_back_to_their_nodes() {
    let scratch = Scratch::with_model(RESIDUAL, WEIGHTS);
    for device in ["cpu", "openvino", "cpu --estimate --parts 3"] {
        let report = scratch.report(&format!("accelrig profile m.onnx -n 5 --device {device}"));
        assert_eq!(row(&report, "a_conv")["nodes"], json!(["a_conv", "a_norm", "a_relu"]), "{device}");
        for (branch, terms) in [("a", 16 * 9), ("b", 32 * 9), ("side", 16)] {
            let conv = row(&report, &format!("{branch}_conv"));
            assert!(conv == row(&report, &format!("{branch}_norm")) && conv["op"] == "Conv", "{device}");
            assert_eq!(conv["flops"], 2 * 32 * 16 * 16 * terms, "{device}");
        }
        assert_eq!(row(&report, "a_conv")["bytes"], 4 * (16 * 32 * 32 + 32 * 16 * 9 + 2 * 32 + 32 * 16 * 16));
        assert_eq!(row(&report, "join"), row(&report, "last"));
        assert!(rows(&report).map(|it| it["time_ns"].as_u64()).is_sorted_by(|a, b| a >= b));
        assert!((sum(&report, "share") + report["unattributed_share"].as_f64().unwrap() - 1.0).abs() < 1e-9);
        assert_eq!(report["method"], if device.contains("estimate") { "estimate" } else { "profiler" });
        assert_eq!(rows(&report).any(|it| it["added"] == true), !device.contains("estimate"), "{device}");
    }
}

#[test]
fn each_convolution_is_the_one_that_openvinos_own_graph_names() {
    let scratch = Scratch::with_model(RESIDUAL, WEIGHTS);
    scratch.report("accelrig profile m.onnx -n 2 --device openvino");
    scratch.python(
        "
        import openvino
        compiled = openvino.compile_model('m.onnx', 'CPU', {'INFERENCE_PRECISION_HINT': 'f32', 'PERF_COUNT': 'YES'})
        kernels = {it.friendly_name: it for it in compiled.get_runtime_model().get_ops()}
        ran = [kernels[it.node_name] for it in compiled.create_infer_request().profiling_info if it.node_type == 'Convolution']
        theirs = [2 * 16 * 16 * int(np.prod(it.input(1).get_shape())) for it in ran]
        rows = sorted(json.load(open('report.json'))['operators'], key=lambda it: it['order'])
        assert [it['flops'] for it in rows if it['flops']] == theirs, (rows, theirs)
        ",
    );
}

#[test]
fn minilm_has_every_product_once_and_its_gelus_whole() {
    let scratch = Scratch::new();
    scratch.link_minilm("model.onnx");
    for device in ["cpu", "openvino"] {
        let report = scratch
            .report(&format!("accelrig profile model.onnx --dim sequence_length=8 -n 2 --device {device}"));
        assert_eq!(sum(&report, "flops") as u64, 6 * 2 * 8 * (4 * 384 * 384 + 2 * 384 * 1536 + 2 * 8 * 384));
        let scope = "/encoder/layer.3/intermediate/intermediate_act_fn";
        assert_eq!(row(&report, &format!("{scope}/Div")), row(&report, &format!("{scope}/Mul_1")));
        assert!(report["by_scope"].as_array().unwrap().iter().any(|it| it["name"] == "encoder/layer.3"));
    }
}

#[test]
fn a_loop_counts_once_and_no_file_stays_behind() {
    let mut scratch = Scratch::with_model(
        "g (float[64,64] x) => (float[64,64] y) <int64 n = {20}, bool yes = {1}> {
            [repeat] z = Loop(n, yes, x) <body = b (int64 i, bool go, float[64,64] v) => (bool again, float[64,64] w) {
                again = Identity(go) [inner] w = Sin(v) }>
            [mix] y = Einsum<equation = \"...j,jk->...k\">(z, x) }",
        "os.mkdir('temporary')",
    );
    scratch.set("TMPDIR", &scratch.path("temporary").to_string_lossy());
    let report = scratch.report("accelrig profile m.onnx -n 3");
    assert!(rows(&report).count() == 2 && row(&report, "repeat")["op"] == "Loop");
    assert_eq!(row(&report, "mix")["flops"], 2 * 64 * 64 * 64);
    assert!(scratch.list("temporary").iter().all(|it| !it.starts_with("accelrig")));
    assert_eq!(scratch.list("."), ["examples", "m.onnx", "report.json", "temporary"]);
}

#[test]
fn the_kernels_of_a_local_function_share_its_nodes_row() {
    let scratch = Scratch::with_model(
        "<ir_version: 10, opset_import: [\"\": 18, \"own\": 1]> g (float[64,64] x) => (float[64,64] y) { [call] y = own.Block(x) }
        <domain: \"own\", opset_import: [\"\": 18]> Block (a) => (c) { b = MatMul(a, a) c = Sin(b) }",
        "",
    );
    let report = scratch.report("accelrig profile m.onnx -n 3");
    assert!(rows(&report).count() == 1 && row(&report, "call")["op"] == "Block");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_npus_cycles_are_shown_as_simulated_with_each_rows_error() {
    let scratch = Scratch::new();
    let run =
        scratch.run("accelrig profile examples/digits.onnx --device ort:qnn --check --json report.json");
    run.succeeds().prints("Simulated").prints("cycles");
    let report = scratch.json("report.json");
    let conv = row(&report, "/block2/Conv");
    assert!(conv["nodes"] == json!(["/block2/Conv", "/block2/Relu"]) && conv["cycles"].as_u64() > Some(0));
    assert!((1e-5..1e-2).contains(&conv["local_error"].as_f64().unwrap()));
    assert!(report["simulated"] == true && report["peak"].is_null() && report["check_passed"] == true);

    scratch.python("save_model('m.onnx', 'g (float[4,8] x) => (float[4,8] y) { a = Exp(x) [odd] b = Erf(a) y = Exp(b) }')");
    let report = scratch.report("accelrig profile m.onnx --device ort:qnn");
    assert!(
        row(&report, "odd")["on_cpu"] == true && rows(&report).filter(|it| it["added"] == true).count() >= 2
    );
}

#[test]
#[ignore = "needs a software Vulkan"]
fn a_gpus_submission_times_are_not_taken_for_its_kernels() {
    let scratch = Scratch::new();
    let vulkan = "VK_ICD_FILENAMES=$ACCELRIG_TEST_VULKAN ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1";
    let report = scratch
        .report(&format!("{vulkan} accelrig profile examples/digits.onnx --device ort:webgpu --parts 3"));
    assert!(report["method"] == "estimate" && rows(&report).count() == 3);
    assert!((sum(&report, "time_ns") / report["total_ns"].as_f64().unwrap() - 1.0).abs() < 1e-3);
}

#[test]
fn tensorflows_steps_are_its_graphs_nodes() {
    let scratch = Scratch::new();
    scratch.python(
        "
        import tensorflow.compat.v1 as tf
        with tf.Graph().as_default() as graph:
            x = tf.placeholder(tf.float32, [2, 8, 8, 3], 'x')
            weight = tf.constant(ramp(3, 3, 3, 4))
            y = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, weight, padding='SAME', name='net/conv'), tf.constant(ramp(4))))
            tf.nn.softmax(y, name='net/scores')
        Path('m.pb').write_bytes(graph.as_graph_def().SerializeToString())
        ",
    );
    let report = scratch.report("accelrig profile m.pb -n 3");
    assert_eq!(row(&report, "net/conv")["flops"], 2 * (2 * 8 * 8 * 4) * 27);
    assert!(row(&report, "net/scores")["time_ns"].as_u64() > Some(0));
}

#[test]
fn a_baseline_names_the_group_that_slowed_and_lets_a_drift_pass() {
    use accelrig::results::ProfileReport;
    let scratch = Scratch::new();
    scratch.link_minilm("model.onnx");
    let mut before: ProfileReport =
        serde_json::from_value(scratch.report("accelrig profile model.onnx --dim sequence_length=8 -n 2"))
            .unwrap();
    let set = |report: &mut ProfileReport, time: &dyn Fn(usize, &str) -> u64| {
        for row in &mut report.operators {
            row.time_ns = time(row.order, &row.name);
            row.quartiles_ns = [row.time_ns; 2];
        }
        report.total_ns = report.operators.iter().map(|it| it.time_ns).sum();
        (report.total_quartiles_ns, report.removed_ns) = ([report.total_ns; 2], 0);
    };
    let usual = |name: &str| if name.ends_with("MatMul") { 100_000 } else { 2_000 };
    set(&mut before, &|_, name| usual(name));
    let judged = |time: &dyn Fn(usize, &str) -> u64| {
        let mut after = before.clone();
        set(&mut after, time);
        let verdict = after.against(&before, "before.json".as_ref(), 0.15);
        (
            verdict.regressed,
            Vec::from_iter(verdict.groups.into_iter().filter(|it| it.regressed).map(|it| it.name)),
        )
    };
    let slow = "/encoder/layer.2/output/dense/MatMul";
    assert_eq!(judged(&|order, name| usual(name) * (108 + order as u64 % 3) / 100), (false, vec![]));
    assert_eq!(
        judged(&|_, name| if name == slow { 130_000 } else { usual(name) }),
        (true, vec![slow.into()])
    );
    assert_eq!(judged(&|_, name| 2 * usual(name)), (true, vec![]));

    // No run is as fast as this one, whatever the host is doing.
    scratch.python(
        "
        report = json.load(open('report.json'))
        json.dump(report | dict(total_ns=1, total_quartiles_ns=[1, 1]), open('before.json', 'w'))
        ",
    );
    let line =
        "accelrig profile model.onnx --dim sequence_length=8 -n 2 --device openvino --baseline before.json";
    scratch.run(line).exits(1).prints("they differ in device");
}

#[test]
fn names_stay_text_in_every_view_and_bad_input_is_refused() {
    let scratch = Scratch::with_model(
        "g (float[4,8] x) => (float[4,8] y) { a = Sin(x) y = Erf(a) }",
        "
        model = onnx.load('m.onnx')
        model.graph.node[0].name, model.graph.node[1].name = '=cmd|<b>/x', 'a \"quoted\" \\\\ name\\x1b'
        onnx.save(model, 'm.onnx')
        ",
    );
    let run =
        scratch.run("accelrig profile m.onnx --csv p.csv --html p.html --trace t.json --json report.json");
    assert!(!run.succeeds().stdout.contains('\x1b') && !warns(&scratch.json("report.json"), "not known"));
    scratch.python(
        "
        import csv
        names = {it.name for it in onnx.load('m.onnx').graph.node}
        assert {it['name'] for it in json.load(open('t.json'))['traceEvents'] if it['ph'] == 'X'} == names
        assert \"'=cmd|<b>/x\" in [it['name'] for it in csv.DictReader(open('p.csv'))]
        assert '|<b>' not in open('p.html').read()
        ",
    );
    scratch.run("bench-queues m.onnx --json bench.json").succeeds();
    for (flags, phrase) in [
        ("--baseline bench.json", "of kind 'bench'"),
        ("--baseline p.csv", "is no profile"),
        ("--trace m.onnx", "is an input"),
        ("--device null", "computes nothing"),
        ("-n 0", "at least 1"),
    ] {
        scratch.run(&format!("accelrig profile m.onnx {flags}")).refuses(&[phrase]);
    }
}

#[test]
fn a_benchmarks_trace_has_each_request_on_a_stream_up_to_a_bound() {
    let scratch = Scratch::new();
    for (command, count) in [
        ("bench-callbacks -n 30 --device null:service=1ms", 30),
        ("bench-queues -n 12000 --device null", 10_000),
    ] {
        scratch.run(&format!("{command} examples/digits.popef --streams 2 --trace t.json")).succeeds();
        scratch.python(&format!(
            "
            events = [it for it in json.load(open('t.json'))['traceEvents'] if it['ph'] == 'X']
            served, waited = ({{it['args']['request']: it for it in events if it['name'] == name}} for name in ['service', 'waiting'])
            assert sorted(served) == sorted(waited) == list(range({count})) and len({{it['tid'] for it in served.values()}}) <= 2
            assert all(abs(it['ts'] + it['dur'] - served[key]['ts']) < 1e-2 for key, it in waited.items())
            "
        ));
    }
}
