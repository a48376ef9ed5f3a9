//! Open-loop load and `--verify` against a device that misbehaves.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use accelrig_bench::load::{Arrivals, Batching, Load};
use accelrig_bench::measure::{Ending, Feeding, Harness, Limit, Measurement, Plan, Samples};
use accelrig_bench::verify::{Check, Pool, Reference, Verifier};
use accelrig_core::Context;
use accelrig_core::inputs::{InputOptions, MissingInput, Requests};
use accelrig_core::metrics::RuleOptions;
use accelrig_core::model::ModelFile;
use accelrig_ffi::{Precision, Slot};
use accelrig_testkit::faulty::{Faulty, Flaw};

const BOTH: [Feeding; 2] = [Feeding::Callbacks, Feeding::Queues];
const SLOTS: usize = 4;

/// Ends a script that has set `x`, with the model that `Faulty` imitates and a feed of those requests.
const SAVE: &str = r#"
graph = f"g (float[1,{x.shape[-1]}] x) => (float[1,{x.shape[-1]}] y) {{ y = Add(x, x) }}"
onnx.save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]>' + graph), "m.onnx")
np.save("x.npy", np.float32(x))
"#;

/// Half of ResNet-18's outputs on 17 random images, so that `Faulty` replays those outputs exactly.
const RESNET: &str = concat!(
    "sys.path.append(r'",
    env!("CARGO_MANIFEST_DIR"),
    "/../../benches')
import onnxruntime, resnet
session = onnxruntime.InferenceSession(resnet.resnet18().SerializeToString())
x = session.run(None, {'image': random.random((17, 3, 224, 224), 'float32')})[0][:, None] / 2"
);

/// 32 requests that differ by about `variety` of their size.
fn doubling(variety: f64) -> (Arc<Samples>, Arc<Pool>) {
    doubling_of(&format!("x = random.normal(size=100) + {variety} * random.normal(size=(32, 1, 100))"))
}

fn doubling_of(requests: &str) -> (Arc<Samples>, Arc<Pool>) {
    let folder = tempfile::tempdir().unwrap();
    let python = std::env::var("ACCELRIG_TEST_PYTHON").unwrap_or_else(|_| "python3".into());
    let script =
        format!("import sys, numpy as np, onnx\nrandom = np.random.default_rng(0)\n{requests}{SAVE}");
    let made = Command::new(python)
        .args(["-Bc", &script])
        .env("ORT_DISABLE_TELEMETRY", "1")
        .current_dir(&folder)
        .status();
    assert!(made.unwrap().success(), "run the tests through scripts/test");
    let (model, feed) = (
        ModelFile::open(&folder.path().join("m.onnx"), &Context::default()).unwrap(),
        folder.path().join("x.npy"),
    );
    let mut requests = Requests::new(
        &model,
        &InputOptions::default(),
        &[feed.into()],
        MissingInput::Refuse,
        &Context::default(),
    )
    .unwrap();
    let pool = Pool::compute(
        Reference::new(&model, None, &Context::default()).unwrap(),
        &mut requests,
        SLOTS,
        u64::MAX,
        &Context::default(),
    )
    .unwrap();
    (Arc::new(Samples::pooled(requests, 0, &pool.requests).unwrap()), Arc::new(pool))
}

fn plan(feeding: Feeding, requests: u64, load: Option<Load>) -> Plan {
    Plan { load, ..Plan::new(feeding, Limit::Requests(requests), 0, SLOTS, Duration::from_secs(60)) }
}

fn measure(flaw: Flaw, samples: &Arc<Samples>, plan: &Plan) -> Measurement {
    Harness::warm_up(Arc::new(Faulty::new(flaw)), samples.clone(), plan, &Context::default())
        .unwrap()
        .measure(plan, None)
}

#[test]
fn a_stall_of_one_second_shows_in_p99_only_when_latency_runs_from_the_due_time() {
    let (samples, stall) = (doubling(1.0).0, Flaw::Stalls(100, Duration::from_secs(1)));
    for feeding in BOTH {
        let load = Load::new(Arrivals::Poisson, 1000.0, 0);
        let open = measure(stall, &samples, &plan(feeding, 1000, Some(load))).figures;
        assert_eq!(open.requests(), 1000);
        assert!(open.latency.quantile(0.99) > 950_000_000);
        assert_eq!(open.latency.sum, open.waiting.sum + open.service.sum);
        let closed = measure(stall, &samples, &plan(feeding, 1000, None)).figures;
        assert!(closed.latency.histogram.count_between(950_000_000, closed.latency.max) <= SLOTS as u64);
    }
}

#[test]
fn batches_charge_every_item_and_a_hopeless_backlog_is_given_up() {
    let samples = doubling(1.0).0;
    let batching = Some(Batching { size: 8, delay_ns: 1_000_000 });
    let load = Load { batching, ..Load::new(Arrivals::Constant, 1e5, 0) };
    let batched = Plan { keep_latencies: true, ..plan(Feeding::Callbacks, 1003, Some(load.clone())) };
    let Measurement { figures, pacing, .. } = measure(Flaw::Reorders, &samples, &batched);
    assert_eq!((figures.items, pacing.unwrap().latencies.iter().sum()), (1003, figures.latency.sum));

    let impatient = Load { patience: Some(Duration::from_millis(50)), ..load };
    for feeding in BOTH {
        let stall = Flaw::Stalls(5, Duration::from_millis(100));
        let measurement = measure(stall, &samples, &plan(feeding, u64::MAX, Some(impatient.clone())));
        assert!(measurement.pacing.unwrap().gave_up);
    }
}

#[test]
fn failures_end_an_open_loop_too() {
    let samples = doubling(1.0).0;
    for feeding in BOTH {
        let plan = plan(feeding, 200, Some(Load::new(Arrivals::Poisson, 1e5, 0)));
        assert!(matches!(measure(Flaw::Fails(50), &samples, &plan).ending, Ending::RequestFailed(_)));
        assert!(matches!(measure(Flaw::Drops(50), &samples, &plan).ending, Ending::Aborted(_)));
    }
}

fn verify(flaw: Flaw, (samples, pool): &(Arc<Samples>, Arc<Pool>), rule: &RuleOptions, plan: Plan) -> Check {
    let verifier = Arc::new(Verifier::new(pool.clone(), Precision::F32, false, rule));
    assert_eq!(verifier.warnings(SLOTS), [""; 0]);
    measure(flaw, samples, &Plan { verifier: Some(verifier.clone()), ..plan });
    verifier.result()
}

#[test]
fn verify_catches_one_swap_in_10_000_however_alike_the_outputs() {
    // The second case passes even float32's rule.
    for (variety, reason) in [(1.0, "cosine"), (0.0002, "swapped")] {
        let inputs = doubling(variety);
        let check =
            |flaw, feeding| verify(flaw, &inputs, &RuleOptions::default(), plan(feeding, 10_000, None));
        for feeding in BOTH {
            let swapped = check(Flaw::Swaps(7777), feeding);
            assert_eq!((swapped.compared, swapped.failed, swapped.passed()), (10_000, 2, false));
            assert!(swapped.failures.iter().any(|it| it.request == 7777 && it.reason.contains(reason)));
        }
        let stale = check(Flaw::Skips(7777), Feeding::Callbacks);
        assert_eq!((stale.failed, stale.failures[0].request), (1, 7777));
        assert!(check(Flaw::Reorders, Feeding::Callbacks).passed());
    }
}

#[test]
fn verify_catches_swaps_of_resnet_18s_outputs_that_the_rule_lets_pass() {
    let (inputs, mut rule) = (doubling_of(RESNET), RuleOptions::default());
    rule.max_rel_l2 = Some(0.1);
    let swapped = verify(Flaw::Swaps(7777), &inputs, &rule, plan(Feeding::Callbacks, 10_000, None));
    assert_eq!((swapped.compared, swapped.failed), (10_000, 2));
    assert!(swapped.failures.iter().all(|it| it.reason.contains("swapped")));

    // Every other pair too, also with the tolerances of half precision.
    let (samples, pool) = inputs;
    for precision in [Precision::F32, Precision::F16, Precision::BF16] {
        let verifier = Verifier::new(pool.clone(), precision, false, &RuleOptions::default());
        for (own, other) in (0..17).flat_map(|own| (0..17).map(move |other| (own, other))) {
            let mut slot = Slot::new(0, Vec::new());
            (slot.id, slot.outputs) = (own, samples.inputs(other).unwrap());
            slot.outputs[0].as_slice_mut::<f32>().unwrap().iter_mut().for_each(|value| *value *= 2.0);
            verifier.check(&slot);
        }
        assert_eq!(verifier.result().failed, 17 * 16, "{precision}");
    }
}
