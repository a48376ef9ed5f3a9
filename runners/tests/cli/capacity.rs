//! accelrig capacity. The search itself is tested beside its code, on a virtual clock.

use std::time::Duration;

use accelrig_testkit::repository;
use accelrig_testkit::with_growing_limit;
use serde_json::{Value, json};

use crate::support::{Run, Scratch};

const CAPACITY: &str = "accelrig capacity examples/digits.onnx";

/// Searches until a rate over `least` is confirmed. A machine that stalls needs a larger budget for that.
fn confirmed(scratch: &Scratch, flags: &str, least: f64) -> (Run, Value) {
    with_growing_limit(Duration::from_secs(3), |budget| {
        let run = scratch.run(&format!("{CAPACITY} {flags} --budget {budget:?} --json r.json"));
        let report = scratch.json("r.json");
        let rate = report["max_rate"].as_f64();
        run.exits(if rate.is_some() { 0 } else { 1 });
        if rate > Some(least) { Ok((run, report)) } else { Err(run.stdout) }
    })
}

#[test]
fn a_sweep_picks_the_best_setting_and_plans_for_the_demand() {
    let scratch = Scratch::new();
    let plan = "--demand 100000 --headroom 20% --price-per-hour 3.6";
    let flags = format!("--device null:service=2ms --slo p50=2s --dim batch=1,16 --streams 1 {plan}");
    // A batch of 1 cannot reach 500 items a second, nor one of 16 reach 8000.
    let (_, report) = confirmed(&scratch, &flags, 500.0);
    let rate = report["max_rate"].as_f64().unwrap();
    assert!(rate < 8000.0, "{report}");
    assert_eq!(
        json!([report["kind"], report["best"]["batch"], report["model_loads"]]),
        json!(["capacity", 16, 2])
    );
    let devices = (100_000.0 / (0.8 * rate)).ceil();
    assert_eq!(report["devices_needed"], devices as u64);
    assert!((report["cost_per_million_items"].as_f64().unwrap() - devices / 100.0).abs() < 1e-9);
    assert!(
        report["fleet"]["shared_queue"].as_f64() <= Some(devices)
            && report["fleet"]["random_spread"] == devices as u64
    );
    assert!(report["predicted_rate"].as_f64().unwrap() < 8000.0);
    let probes = report["probes"].as_array().unwrap();
    assert!(probes.iter().any(|it| it["stage"] == "confirm" && it["rate"] == rate && it["held"] == true));
    let frontier = report["frontier"].as_array().unwrap();
    assert!(frontier.iter().map(|it| it["rate"].as_f64()).is_sorted() && !frontier.is_empty());
    assert!(frontier.iter().map(|it| it["latency_ns"].as_u64()).is_sorted());

    let guide = std::fs::read_to_string(repository().join("docs/capacity.md")).unwrap();
    for key in report.as_object().unwrap().keys().skip(7) {
        assert!(guide.contains(&format!("`{key}`")), "docs/capacity.md lacks `{key}`");
    }
}

#[test]
fn single_arrivals_are_batched_and_verified() {
    let flags = "--slo p50=2s --dim batch=4 --max-batch-delay 1ms --threads 1 --verify";
    let (_, report) = confirmed(&Scratch::new(), flags, 0.0);
    assert_eq!(
        json!([report["max_batch_delay_ns"], report["verify"]["verdict"]]),
        json!([1_000_000, "pass"])
    );
    assert!(report["max_rate"].as_f64().unwrap() < report["settings"][0]["peak_rate"].as_f64().unwrap());
}

#[test]
fn no_rate_is_reported_for_an_impossible_limit_a_short_budget_or_wrong_answers() {
    let scratch = Scratch::new();
    for (flags, phrase) in [
        ("--device null:service=5ms --slo p99=4ms --budget 1s", "no rate can hold"),
        ("--device null:service=5ms --slo p99=1h --budget 1s", "too short to tell"),
        ("--device null --slo p99=1h --budget 1s --verify", "wrong outputs"),
    ] {
        scratch.run(&format!("{CAPACITY} {flags} --demand 5 --json r.json")).exits(1).prints(phrase);
        let report = scratch.json("r.json");
        assert!(report["max_rate"].is_null() && report["devices_needed"].is_null());
        assert_eq!(report["predicted_rate"].as_f64() > Some(0.0), phrase.contains("too short"));
        assert_eq!(report["budget_needed_s"].as_f64() > Some(1.0), phrase.contains("too short"));
    }
}

#[test]
fn a_sweep_without_hope_names_the_setting_that_it_speaks_of() {
    let flags = "--device null:service=5ms --slo p99=4ms --budget 1s --dim batch=1,2";
    let run = Scratch::new().run(&format!("{CAPACITY} {flags}"));
    run.exits(1).prints("No rate: with batch ").prints("no rate can hold");
}

#[test]
fn a_burst_anywhere_in_a_trace_caps_the_rate() {
    let scratch = Scratch::new();
    // A tenth of the arrivals come a hundred times as fast as the rest.
    scratch.python("np.savetxt('t.txt', np.cumsum([1.0] * 36000 + [0.01] * 4000), fmt='%.2f')");
    let flags = "--device null:service=2ms --slo p95=1s --arrivals t.txt --html r.html";
    let (run, report) = confirmed(&scratch, flags, 0.0);
    run.prints("its bursts cap the rate").prints("95% confidence");
    // The middle of the burst waits 1 s when its gaps are 1.5 ms, which makes the mean gap 135 ms.
    assert!(report["max_rate"].as_f64().unwrap() < 7.5 && report["capped_by_trace"] == true, "{report}");
    assert!((1e-4..0.2).contains(&report["trace_replayed"].as_f64().unwrap()));
    assert!(String::from_utf8(scratch.read("r.html")).unwrap().contains("its bursts cap the rate"));
}

#[test]
fn bad_flags_are_refused_before_any_search() {
    let scratch = Scratch::new();
    for (flags, phrase) in [
        ("", "--slo"),
        ("--slo fast", "--slo"),
        ("--slo p99=1s --demand 0", "--demand"),
        ("--slo p99=1s --headroom 100%", "--headroom"),
        ("--slo p99=1s --max-batch-delay 2s", "--max-batch-delay"),
        ("--slo p99=1s --dim batch=1,x", "--dim"),
        ("--slo p99=1s --dim batch=0", "--dim"),
        ("--slo p99=1s --threads 1,0", "--threads"),
    ] {
        scratch.run(&format!("{CAPACITY} {flags}")).refuses(&[phrase]);
    }
}

#[test]
fn a_launcher_is_refused() {
    let rank = "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=0";
    Scratch::new()
        .run(&format!("{rank} accelrig capacity examples/digits.onnx --slo p90=1s"))
        .refuses(&["one device"]);
}
