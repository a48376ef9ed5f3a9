//! --rate, --arrivals, --until-stable, --slo and --baseline.

use serde_json::json;

use crate::support::{BENCHMARKS, Scratch, warns};

const NULL: &str = "examples/digits.popef --device null";

#[test]
fn an_overloaded_device_is_saturated_and_latency_runs_from_the_due_time() {
    let scratch = Scratch::new();
    for bench in BENCHMARKS {
        let report =
            scratch.report(&format!("{bench} {NULL}:service=15ms --rate 100 --arrivals constant -n 40"));
        // The last request is due at 400 ms, and cannot be done before 610.
        assert!(report["latency_ns"]["max"].as_u64().unwrap() >= 210_000_000);
        assert_eq!((&report["requests"], &report["open_loop"]["offered_rate"]), (&json!(40), &json!(100.0)));
        assert!(report["open_loop"]["achieved_rate"].as_f64().unwrap() < 66.7);
        assert!(report["open_loop"]["saturated"] == true && warns(&report, "saturated"));
    }
}

#[test]
fn a_timed_overload_ends_in_bounded_memory_and_misses_any_limit() {
    let scratch = Scratch::new();
    let line =
        format!("bench-queues {NULL}:service=1ms --rate 1e9 --duration 200ms --slo p99=1h --json r.json");
    scratch.run(&line).exits(1).prints("MISSED").remarks("backlog");
    let report = scratch.json("r.json");
    assert!(report["peak_memory_bytes"].as_u64().unwrap() < 100 << 20);
    assert!(report["latency_ns"]["max"].as_u64().unwrap() > 1_000_000_000);
}

#[test]
fn every_device_and_feeding_keeps_to_the_schedule() {
    let scratch = Scratch::new();
    for bench in BENCHMARKS {
        for flags in
            ["--device cpu --streams 2 --inflight 1", "--device cpu --streams 2", "--device openvino"]
        {
            let load = "--rate 500 --arrivals constant --duration 200ms";
            let report = scratch.report(&format!("{bench} examples/digits.popef {flags} {load}"));
            assert!(report["requests"] == 100 && report["elapsed_s"].as_f64().unwrap() >= 0.2, "{report}");
        }
    }
}

#[test]
fn a_trace_is_replayed_whole_and_can_be_sped_up() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "id;Time (ms)\r\n1;1000\r\n2;1010,5\r\n3;1020\r\n4;1030\r\n5;1200\r\n");
    let report = scratch.report(&format!("bench-callbacks {NULL} --arrivals t.csv"));
    assert!(report["requests"] == 5 && report["elapsed_s"].as_f64().unwrap() >= 0.199);
    assert_eq!(report["open_loop"]["offered_rate"].as_f64().unwrap().round(), 20.0);
    let report = scratch.report(&format!("bench-queues {NULL} --arrivals t.csv --rate 2000 -n 500"));
    assert!(report["requests"] == 500 && report["elapsed_s"].as_f64().unwrap() >= 0.249);
}

#[test]
fn a_partly_used_trace_is_reported_at_the_rate_of_that_part() {
    let scratch = Scratch::new();
    scratch.write("t.txt", "0\n0.01\n0.02\n0.03\n100");
    let report = scratch.report(&format!("bench-callbacks {NULL}:service=20ms --arrivals t.txt -n 4"));
    // At the whole trace's rate, the device would seem idle.
    assert_eq!(report["open_loop"]["offered_rate"].as_f64().unwrap().round(), 100.0);
    assert_eq!(report["open_loop"]["saturated"], true);
}

#[test]
fn bad_rates_limits_traces_and_baselines_are_refused() {
    let scratch = Scratch::new();
    scratch.write("t.txt", "0\n1\nlater\n");
    scratch.write("other.json", r#"{"schema": 1, "kind": "compare"}"#);
    scratch.write("cut.json", r#"{"schema": 1, "kind": "bench", "complete": false, "items_per_sec": 5}"#);
    for (flags, phrase) in [
        ("--rate 0", "--rate"),
        ("--rate -5", "--rate"),
        ("--rate nan", "--rate"),
        ("--arrivals constant", "--rate"),
        ("--rate 5 --arrivals poison", "--arrivals"),
        ("--arrivals t.txt", "t.txt: line 3"),
        ("--slo p99=20", "--slo"),
        ("--slo p100=1s", "--slo"),
        ("--slo 20ms", "--slo"),
        ("--slo p99=0ms", "--slo"),
        ("--baseline t.txt", "not JSON"),
        ("--baseline other.json", "compare"),
        ("--baseline cut.json", "finished"),
        ("--baseline cut.json --tolerance 5", "--tolerance"),
        ("--max_rel_l2 0.1", "--verify"),
    ] {
        scratch.run(&format!("bench-callbacks {NULL} {flags}")).refuses(&[phrase]);
    }
}

#[test]
fn a_limit_decides_the_exit_code_and_percentiles_have_bounds() {
    let scratch = Scratch::new();
    let report = scratch.report(&format!("bench-queues {NULL}:service=1ms -n 1000 --slo p999=1h,p90=1h"));
    let [p999, p90] = [0, 1].map(|at| &report["slo"][at]);
    assert_eq!(json!([p999["percentile"], p999["confident"], p90["confident"]]), json!([99.9, false, true]));
    let [low, high] = ["low", "high"].map(|side| report["latency_bounds_ns"]["p90"][side].as_u64().unwrap());
    assert!((low..=high).contains(&report["latency_ns"]["p90"].as_u64().unwrap()) && low >= 1_000_000);
    assert!(report["latency_bounds_ns"]["p999"].is_null());
    scratch.run(&format!("bench-callbacks {NULL}:service=2ms --slo p50=1ms")).exits(1).prints("MISSED");
}

#[test]
fn a_baseline_fails_only_a_slow_down_beyond_noise_and_tolerance() {
    let scratch = Scratch::new();
    let compared = |rate: f64, windows: &[f64], flags: &str| {
        let earlier = json!({"schema": 1, "kind": "bench", "items_per_sec": rate, "device": "cpu",
            "window_requests_per_sec": windows});
        scratch.write("earlier.json", format!("\u{feff}{earlier}"));
        scratch.run(&format!("bench-callbacks {NULL}:service=5ms -n 1 --baseline earlier.json {flags}"))
    };
    compared(1e-9, &[], "").succeeds().prints("no slow-down").remarks("baseline differs in device");
    compared(400.0, &[], "").exits(1).prints("SLOWER");
    compared(400.0, &[], "--tolerance 100000000%").succeeds();
    scratch.run(&format!("bench-callbacks {NULL} --json ok.json")).succeeds();
    scratch
        .run(&format!("bench-callbacks {NULL} --baseline ok.json --json ok.json"))
        .refuses(&["is an input"]);

    compared(400.0, &[200.0, 400.0, 600.0], "--json r.json").prints("noise");
    let change = &scratch.json("r.json")["baseline"]["changes"][0];
    let [noise, slowdown] = ["noise", "slowdown"].map(|key| change[key].as_f64().unwrap());
    assert!((2.0..2.02).contains(&noise) && slowdown > 1.0 && change["regressed"] == true, "{change}");

    let unstable = [1.0, 1.0, 1000.0];
    compared(1200.0, &unstable, "").exits(1).prints("SLOWER");
    compared(1e-9, &unstable, "").succeeds();
    // Windows that give a noise of over 400%, about a rate of at most 200 a second.
    compared(200.0, &unstable, "--tolerance 300% --json r.json").exits(1);
    let gate = &scratch.json("r.json")["baseline"];
    assert!(gate["regressed"] == true && gate["inconclusive"] != gate["changes"][0]["regressed"], "{gate}");
}

#[test]
fn until_stable_reports_the_windows_that_it_covers() {
    let report = Scratch::new().report(&format!("bench-callbacks {NULL}:service=2ms --until-stable -n 20"));
    let (windows, stable) =
        (report["until_stable"]["windows"].as_array().unwrap(), &report["until_stable"]["stable"]);
    assert_eq!(report["requests"], if stable == true { 60 } else { 200 });
    assert!((3..=10).contains(&windows.len()) && report["unstable"] != *stable);
    assert_eq!(warns(&report, "unstable"), stable == false);
}
