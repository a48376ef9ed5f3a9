//! Open-loop load and `--verify` against a device that misbehaves.

use std::process::Command;

use super::faults::faulty::{Faulty, Flaw};
use super::*;
use crate::cli::{InputArgs, RuleArgs};
use crate::inputs::{Requests, Unfed};
use crate::load::{Arrivals, Batching};
use crate::model::ModelFile;
use crate::verify::{Pool, Reference};

const BOTH: [Feeding; 2] = [Feeding::Callbacks, Feeding::Queues];
const SLOTS: usize = 4;

/// The model that `Faulty` imitates, and a feed of 32 requests that differ by about `sys.argv[1]` of their size.
const SCRIPT: &str = r#"
import sys, numpy as np, onnx
graph = "g (float[1,100] x) => (float[1,100] y) { y = Add(x, x) }"
onnx.save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 18]>' + graph), "m.onnx")
random = np.random.default_rng(0)
np.save("x.npy", np.float32(random.normal(size=100) + float(sys.argv[1]) * random.normal(size=(32, 1, 100))))
"#;

fn doubling(variety: f64) -> (Arc<Samples>, Arc<Pool>) {
    let folder = tempfile::tempdir().unwrap();
    let python = std::env::var("ACCELRIG_TEST_PYTHON").unwrap_or_else(|_| "python3".into());
    let made = Command::new(python).args(["-c", SCRIPT, &variety.to_string()]).current_dir(&folder).status();
    assert!(made.unwrap().success(), "run the tests through scripts/test");
    let (model, feed) =
        (ModelFile::open(&[folder.path().join("m.onnx")]).unwrap(), folder.path().join("x.npy"));
    let mut requests = Requests::new(&model, &InputArgs::default(), &[feed.into()], Unfed::Refuse).unwrap();
    let pool = Pool::compute(Reference::new(&model, None).unwrap(), &mut requests, SLOTS).unwrap();
    (Arc::new(Samples::pooled(requests, 0, pool.samples as u64).unwrap()), Arc::new(pool))
}

fn plan(feeding: Feeding, requests: u64, load: Option<Load>) -> Plan {
    Plan { load, ..Plan::new(feeding, Limit::Requests(requests), 0, SLOTS, Duration::from_secs(60)) }
}

fn measure(flaw: Flaw, samples: &Arc<Samples>, plan: &Plan) -> Measurement {
    Rig::warm_up(Arc::new(Faulty::new(flaw)), samples.clone(), plan).unwrap().measure(plan, None)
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

#[test]
fn verify_catches_one_swap_in_10_000_however_alike_the_outputs() {
    // ResNet-18's outputs on random inputs differ by a few percent. The last case passes even float32's rule.
    let loose = RuleArgs { max_rel_l2: Some(0.05), ..RuleArgs::default() };
    for (variety, rule, reason) in [
        (1.0, &RuleArgs::default(), "cosine"),
        (0.02, &loose, "swapped"),
        (0.0002, &RuleArgs::default(), "swapped"),
    ] {
        let (samples, pool) = doubling(variety);
        let check = |flaw, feeding| {
            let verifier = Arc::new(Verifier::new(pool.clone(), accelrig_ffi::Precision::F32, false, rule));
            assert_eq!(verifier.warnings(SLOTS), [""; 0]);
            measure(
                flaw,
                &samples,
                &Plan { verifier: Some(verifier.clone()), ..plan(feeding, 10_000, None) },
            );
            verifier.result()
        };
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
