//! What the benchmarks count and report.

use std::time::Duration;

use accelrig_testkit::with_growing_limit;
use serde_json::{Value, json};

use crate::support::{BENCHMARKS, OPEN_BATCH, Scratch, warns};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[test]
fn the_last_three_lines_count_items_and_agree_with_each_other() {
    let scratch = Scratch::with_model(OPEN_BATCH, "");
    for bench in BENCHMARKS {
        let run = scratch.run(&format!("NUM=25 {bench} m.onnx --dim N=8"));
        run.succeeds().prints("Input  'x' Shape: [8, 4]").prints("Output 'y' Shape: [8, 4]");
        for title in
            ["Device: cpu", "Precision: f32", "Load time", "First request", "Peak memory", "overhead"]
        {
            run.prints(title);
        }
        let [.., elapsed, processed, rate] = run.stdout.lines().collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!(processed, "Processed batch(8) * iterations(25) = 200");
        let seconds = elapsed.strip_prefix("Total elapsed time in seconds: ").unwrap().strip_suffix(" sec");
        let seconds: f64 = seconds.unwrap().parse().unwrap();
        let rate: f64 = rate.strip_suffix(" items / sec").unwrap().parse().unwrap();
        assert!((rate * seconds / 200.0 - 1.0).abs() < 1e-4, "{}", run.stdout);
    }
}

#[test]
fn a_flag_beats_num_and_warm_up_is_not_counted() {
    let scratch = Scratch::new();
    for bench in BENCHMARKS {
        for (variable, flags, requests) in [
            ("", "", 10),
            ("NUM=7", "", 7),
            ("NUM=7", "-n 3", 3),
            ("NUM=many", "-n 3", 3),
            ("", "-n 1 --warmup 50", 1),
            ("", "-n 5 --warmup 0 --streams 2 --inflight 16", 5),
        ] {
            let report = scratch.report(&format!("{variable} {bench} examples/digits.popef {flags}"));
            assert_eq!(report["requests"], requests, "{variable} {bench} {flags}");
        }
        for value in ["many", "0", "-1", "1.5"] {
            scratch.run(&format!("NUM={value} {bench} examples/digits.popef")).refuses(&["NUM", value]);
        }
    }
}

#[test]
fn a_duration_beats_num() {
    let scratch = Scratch::new();
    for bench in BENCHMARKS {
        with_growing_limit(Duration::from_millis(125), |duration| {
            let flags = format!("--device null --duration {duration:?}");
            let report = scratch.report(&format!("NUM=1 {bench} examples/digits.popef {flags}"));
            assert_eq!(report["complete"], true);
            (number(&report["requests"]) > 1.0).then_some(()).ok_or(report.to_string())
        });
    }
}

#[test]
fn the_json_has_every_promised_key() {
    let scratch = Scratch::new();
    let hash = scratch.python(
        "import hashlib; print(hashlib.sha256(Path('examples/digits.onnx').read_bytes()).hexdigest())",
    );
    for (command, feeding) in [
        ("bench-callbacks examples/digits.popef", "callbacks"),
        ("accelrig bench-queues examples/digits.onnx", "queues"),
        ("real-data -o out.npz examples/digits.popef examples/feed.popef", "queues"),
    ] {
        let report = scratch.report(&format!("{command} -n 40 --seed 9 --streams 2 --threads 1"));
        let expected = json!({
            "schema": 1, "kind": "bench", "device": "cpu", "precision": "f32", "feeding": feeding,
            "fed_by": "adapter", "batch": 1, "requests": 40, "items": 40, "failed": 0, "complete": true,
            "seed": 9, "streams": 2, "threads": 1, "inflight": 4, "warmup": 6,
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&report[key], value, "{command}: {key}");
        }
        assert_eq!(report["model"]["sha256"], *hash);
        assert_eq!(report["command"][0], command.split(' ').next().unwrap());
        assert_eq!(report["versions"]["accelrig"], env!("CARGO_PKG_VERSION"));
        assert!(report["versions"]["runtime"].as_str().unwrap().starts_with("ONNX Runtime 1."));
        assert!(report["host"]["name"].is_string() && report["warnings"].is_array());

        let latency = |key: &str| number(&report["latency_ns"][key]);
        let ladder = ["min", "p50", "p90", "p99", "p999", "max"].map(latency);
        assert!(ladder[0] > 0.0 && ladder.is_sorted(), "{ladder:?}");
        assert!((latency("min")..=latency("max")).contains(&latency("mean")));
        assert!(latency("max") <= number(&report["elapsed_s"]) * 1e9 + 1.0);
        assert!((number(&report["items_per_sec"]) * number(&report["elapsed_s"]) - 40.0).abs() < 1e-6);
    }
}

/// Only lower bounds, which hold however busy the machine is.
#[test]
fn no_figure_beats_the_service_time() {
    let scratch = Scratch::new();
    for bench in BENCHMARKS {
        let report =
            scratch.report(&format!("{bench} examples/digits.popef --device null:service=5ms -n 20"));
        assert!(number(&report["service_ns"]["min"]) >= 5e6 && number(&report["latency_ns"]["min"]) >= 5e6);
        assert!(number(&report["items_per_sec"]) <= 200.0, "{report}");
        assert!(warns(&report, "computes nothing"));
    }
}

#[test]
fn percentiles_of_few_requests_are_marked() {
    let scratch = Scratch::new();
    let bench = "bench-callbacks examples/digits.popef --device null";
    scratch.run(&format!("{bench} --json few.json")).succeeds().prints("p99*").remarks("unsupported by 10");
    assert!(scratch.json("few.json")["unsupported_percentiles"].as_array().unwrap().contains(&json!("p99")));
    assert_eq!(scratch.report(&format!("{bench} -n 20000"))["unsupported_percentiles"], json!([]));
}

#[test]
fn python_reads_the_interval_log() {
    let scratch = Scratch::new();
    let flags = "--device null:service=5ms -n 250 --hlog run.hlog";
    scratch.report(&format!("bench-queues examples/digits.popef {flags}"));
    scratch.python(
        "from hdrh.histogram import HdrHistogram
from hdrh.log import HistogramLogReader
total = HdrHistogram(1, 3600 * 10**9, 3)
reader, intervals = HistogramLogReader('run.hlog', total), 0
while (interval := reader.get_next_interval_histogram()) is not None:
    total.add(interval)
    intervals += 1
assert total.get_total_count() == 250 and intervals >= 1, (total.get_total_count(), intervals)
latency = json.loads(Path('report.json').read_text())['latency_ns']
assert_allclose([total.get_value_at_percentile(50), total.get_max_value()], [latency['p50'], latency['max']], rtol=2e-3)",
    );
}

#[test]
fn feeds_are_cycled_and_outputs_of_nan_are_warned_of() {
    let scratch = Scratch::with_model(
        "g (float[N,4] x) => (float[N,4] y) { y = Sqrt(x) }",
        "np.save('negative.npy', -1 - ramp(2, 4))
np.savez('ragged.npz', **{'x/0': ramp(1, 4), 'x/1': ramp(2, 4), 'x/2': ramp(4, 4)})",
    );
    for bench in BENCHMARKS {
        let report = scratch.report(&format!("{bench} m.onnx --feed ragged.npz -n 8"));
        assert_eq!(report["items"], 2 * (1 + 2 + 4) + 1 + 2, "{bench}");
        assert!(!warns(&report, "NaN"));
        assert!(warns(&scratch.report(&format!("{bench} m.onnx --feed negative.npy")), "'y' is all NaN"));
    }
    scratch.run("real-data -o out.npz m.onnx negative.npy").succeeds().remarks("'y' is all NaN in 1 of 1");
}

#[test]
fn a_request_that_never_completes_times_out_with_a_report() {
    let scratch = Scratch::new();
    scratch.write("out.npz", "earlier");
    for (command, feed) in
        [("bench-callbacks", ""), ("bench-queues", ""), ("real-data -o out.npz", "examples/feed.popef")]
    {
        let flags = "--device null:service=1h --timeout 100ms --json late.json";
        let run = scratch.run(&format!("rm -f late.json; {command} examples/digits.popef {feed} {flags}"));
        run.fails(3, &["timed out", "--timeout"]).prints("INCOMPLETE");
        let report = scratch.json("late.json");
        assert_eq!((&report["complete"], &report["requests"]), (&json!(false), &json!(0)));
        assert_eq!((&report["items_per_sec"], &report["latency_ns"]["p50"]), (&Value::Null, &Value::Null));
    }
    assert_eq!(scratch.read("out.npz"), b"earlier");
}

#[test]
fn bad_flags_are_named() {
    let scratch = Scratch::new();
    for (flags, phrase) in [
        ("-n 0", "--requests"),
        ("-n 5 --duration 1s", "--duration"),
        ("--duration 10", "unit"),
        ("--input_data ''", "empty"),
        ("--streams 0", "--streams"),
        ("--inflight 0", "--inflight"),
        ("--device gpu", "openvino"),
        ("--precision int8", "bf16"),
        ("--warmupp 3", "--warmup"),
        ("--anchor nothing", "'image'"),
        ("examples/feed.popef examples/labels.txt", "--feed"),
    ] {
        scratch.run(&format!("bench-callbacks examples/digits.popef {flags}")).refuses(&[phrase]);
    }
    scratch.run("real-data --help").succeeds().prints("Usage: real-data");
    scratch.run("bench-queues --version").succeeds().prints(env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_feed_in_the_place_of_a_model_part_is_not_silently_ignored() {
    let run = Scratch::new().run("bench-callbacks examples/digits.popef examples/feed.popef");
    run.refuses(&["examples/feed.popef", "--feed"]);
}

#[test]
fn default_threads_stay_within_the_affinity_mask() {
    let scratch = Scratch::new();
    scratch.python(
        "
        cpu = min(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cpu})
        for device in ['cpu', 'openvino']:
            line = f'bench-callbacks examples/digits.onnx --device {device} --json {device}.json'
            assert affinities(line) == {frozenset([cpu])}, device
        ",
    );
    for name in ["cpu.json", "openvino.json"] {
        assert_eq!(scratch.json(name)["threads"], 1);
    }
}
