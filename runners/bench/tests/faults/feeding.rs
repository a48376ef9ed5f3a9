//! Both feeding paths against a device that misbehaves.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use accelrig_bench::measure::{Ending, Feeding, Harness, Limit, Measurement, Plan, Samples, Sink};
use accelrig_core::Context;
use accelrig_core::inputs::{InputOptions, MissingInput, Requests};
use accelrig_core::model::ModelFile;
use accelrig_feeds::{Error, Tensor, save_tensor};
use accelrig_ffi::{Device, Slot};
use accelrig_testkit::faulty::{Faulty, Flaw};

const BOTH: [Feeding; 2] = [Feeding::Callbacks, Feeding::Queues];
const REQUESTS: u64 = 200;

/// Every element of request `n` is `n`.
fn measure(flaw: Flaw, feeding: Feeding, timeout: Duration, sink: Option<Sink>) -> Measurement {
    let folder = tempfile::tempdir().unwrap();
    let feed = folder.path().join("feed.npy");
    let values: Vec<_> = (0..REQUESTS * 784).map(|index| (index / 784) as f32).collect();
    save_tensor(&feed, "", &Tensor::from_slice(&[REQUESTS as usize, 1, 28, 28], &values).unwrap()).unwrap();
    let model = ModelFile::open(&accelrig_testkit::example("digits.popef"), &Context::default()).unwrap();
    let requests = Requests::new(
        &model,
        &InputOptions::default(),
        &[feed.into()],
        MissingInput::Refuse,
        &Context::default(),
    )
    .unwrap();

    let device: Arc<dyn Device> = Arc::new(Faulty::new(flaw));
    let limit = Limit::Requests(REQUESTS);
    let plan = Plan::new(feeding, limit, 3, 4, timeout);
    Harness::warm_up(device, Arc::new(Samples::streamed(requests, 0, 0)), &plan, &Context::default())
        .unwrap()
        .measure(&plan, sink)
}

fn collect(flaw: Flaw, refuse: Option<u64>) -> (Measurement, Vec<f32>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let shared = seen.clone();
    let sink = Box::new(move |slot: &Slot| {
        if refuse == Some(slot.id) {
            return Err(Error::system("the disk is full"));
        }
        shared.lock().unwrap().push(slot.outputs[0].as_slice::<f32>().unwrap()[0] / 2.0);
        Ok(())
    });
    let measurement = measure(flaw, Feeding::Queues, Duration::from_secs(60), Some(sink));
    (measurement, seen.lock().unwrap().clone())
}

fn first(count: u64) -> Vec<f32> {
    (0..count).map(|request| request as f32).collect()
}

fn complaint(measurement: &Measurement) -> String {
    match &measurement.ending {
        Ending::RequestFailed(error) | Ending::Aborted(error) => error.to_string(),
        other => panic!("the run ended as {other:?}"),
    }
}

#[test]
fn warm_up_is_not_counted_and_latency_is_waiting_plus_service() {
    for feeding in BOTH {
        let Measurement { ending, figures, .. } =
            measure(Flaw::Reorders, feeding, Duration::from_secs(60), None);
        assert!(matches!(ending, Ending::Complete));
        assert_eq!((figures.requests(), figures.items, figures.failed), (REQUESTS, REQUESTS, 0));
        assert_eq!(figures.latency.sum, figures.waiting.sum + figures.service.sum);
    }
}

#[test]
fn a_stall_is_in_the_latency() {
    let stall = Duration::from_millis(100);
    for feeding in BOTH {
        let figures = measure(Flaw::Stalls(50, stall), feeding, Duration::from_secs(60), None).figures;
        assert_eq!(figures.requests(), REQUESTS);
        assert!(
            figures.service.max.min(figures.latency.max).min(figures.elapsed_ns) >= stall.as_nanos() as u64
        );
    }
}

#[test]
fn a_failure_ends_the_run_and_is_not_counted() {
    for feeding in BOTH {
        let measurement = measure(Flaw::Fails(50), feeding, Duration::from_secs(60), None);
        assert_eq!(complaint(&measurement), "request 50 failed: planted failure");
        assert_eq!(measurement.figures.failed, 1);
        assert!((50..60).contains(&measurement.figures.requests()));
    }
}

#[test]
fn a_hang_times_out_and_keeps_the_figures() {
    for feeding in BOTH {
        let measurement = measure(Flaw::Stalls(50, Duration::MAX), feeding, Duration::from_secs(2), None);
        assert!(complaint(&measurement).contains("within 2s"));
        assert!((47..=50).contains(&measurement.figures.requests()));
    }
}

#[test]
fn a_dropped_request_is_noticed() {
    for feeding in BOTH {
        let measurement = measure(Flaw::Drops(50), feeding, Duration::from_secs(60), None);
        assert!(complaint(&measurement).contains("lost a request"));
        assert_eq!(measurement.figures.requests(), REQUESTS - 1);
    }
}

#[test]
fn outputs_arrive_in_input_order_and_stop_at_the_first_gap() {
    assert_eq!(collect(Flaw::Reorders, None).1, first(REQUESTS));
    assert_eq!(collect(Flaw::Fails(50), None).1, first(50));
    let (measurement, seen) = collect(Flaw::Reorders, Some(70));
    assert_eq!((complaint(&measurement).as_str(), seen), ("the disk is full", first(70)));
}
