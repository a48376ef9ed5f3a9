//! One suite for every device, and proof that it catches devices that break the rules.

mod frozen;
mod plugins;
mod registering;
mod support;

use std::sync::Arc;
use std::time::Duration;

use accelrig_feeds::{DType, Tensor, TensorSpec};
use accelrig_ffi::{Device, Model, Slot, run_once};
use accelrig_testkit::PATIENCE;
use accelrig_testkit::faulty::{Faulty, Flaw};
use support::{doubling, failures, load, onnx, ramp, samples};

const COMPUTING: [&str; 2] = ["cpu", "openvino"];

#[test]
fn real_devices_conform_and_compute() {
    for (rows, sample_rows) in [(Some(2), [2; 5]), (None, [1, 300, 0, 2, 7])] {
        let model = doubling(rows);
        for (name, streams) in COMPUTING.into_iter().flat_map(|name| [(name, 1), (name, 2)]) {
            let device = load(name, &model, streams);
            assert_eq!(
                failures(&device, &samples(sample_rows), PATIENCE),
                [""; 0],
                "{name}, {streams} streams"
            );
            assert_eq!(run_once(&*device, vec![ramp(2, 1.0, 1.0)]).unwrap(), [ramp(2, 2.0, 2.0)], "{name}");
        }
    }
}

#[test]
fn the_null_device_conforms() {
    // It writes no output, so it is given none to be judged on.
    let mut model = doubling(Some(2));
    model.outputs.clear();
    for (name, streams) in [("null", 1), ("null:service=1ms", 3)] {
        assert_eq!(failures(&load(name, &model, streams), &samples([2; 5]), PATIENCE), [""; 0]);
    }
}

#[test]
fn a_failed_request_is_never_a_success_and_the_next_one_works() {
    let source = onnx(
        "fold (float[2,4] x, int64[2] shape) => (float[a,b] y) { folded = Reshape(x, shape) y = Neg(folded) }",
    );
    let inputs =
        vec![TensorSpec::fixed("x", DType::F32, &[2, 4]), TensorSpec::fixed("shape", DType::I64, &[2])];
    let model =
        Model::new(source, inputs, vec![TensorSpec { name: "y".into(), dtype: DType::F32, dims: None }]);
    let request = |shape: [i64; 2]| vec![ramp(2, 1.0, 1.0), Tensor::from_slice(&[2], &shape).unwrap()];
    for name in COMPUTING {
        let device = load(name, &model, 1);
        let message = run_once(&*device, request([3, 3])).unwrap_err().to_string();
        assert!(message.to_lowercase().contains("reshape") && !message.contains('\n'), "{message}");
        assert_eq!(run_once(&*device, request([2, 4])).unwrap(), [ramp(2, -1.0, -1.0)]);
    }
}

#[test]
fn an_output_may_outgrow_its_declared_shape() {
    let mut model = doubling(None);
    model.outputs = vec![TensorSpec::fixed("y", DType::F32, &[2, 4])];
    assert_eq!(failures(&load("cpu", &model, 1), &samples([2, 2, 3, 2, 1]), PATIENCE), [""; 0]);
}

#[test]
fn a_slot_with_too_few_inputs_is_refused() {
    for name in COMPUTING {
        let device = load(name, &doubling(Some(2)), 1);
        assert!(
            device.bind(&mut Slot::new(0, Vec::new())).and_then(|()| run_once(&*device, Vec::new())).is_err()
        );
    }
}

#[test]
fn the_suite_allows_reordering_and_catches_each_flaw() {
    let examine = |flaw, timeout| {
        let device: Arc<dyn Device> = Arc::new(Faulty::new(flaw));
        failures(&device, &samples([2; 5]), timeout).join("\n")
    };
    assert_eq!(examine(Flaw::Reorders, PATIENCE), "");
    assert_eq!(examine(Flaw::Stalls(20, Duration::from_millis(50)), PATIENCE), "");
    for (flaw, complaint) in [
        (Flaw::Fails(20), "request 20: planted failure"),
        (Flaw::Drops(20), "1 requests never completed"),
        (Flaw::Swaps(20), "not those that it gave alone"),
        (Flaw::Skips(20), "request 20: its outputs"),
        (Flaw::Backdates(20), "timestamps"),
    ] {
        let found = examine(flaw, PATIENCE);
        assert!(found.contains(complaint), "{flaw:?}: {found}");
    }
    assert!(
        examine(Flaw::Stalls(20, Duration::MAX), Duration::from_secs(1)).contains("did not finish within 1s")
    );
}
