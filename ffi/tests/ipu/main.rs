//! The IPU back end and the real shim, against the stand-in SDK.

mod compiling;
mod exports;
mod faults;
mod feeds;
mod installing;
mod rules;
mod support;

use accelrig_feeds::popef::Popef;
use accelrig_feeds::{DType, Fault, TensorSpec};
use accelrig_ffi::{FedBy, Precision, ipu, run_once};
use accelrig_testkit::assert_fails;
use support::*;

#[test]
fn both_paths_conform_and_compute() {
    with_shim(&[&[], &[], &[], &[]], |sdk, case| {
        let (iterations, replicas) = [(1, 1), (4, 1), (1, 2), (4, 2)][case];
        let model = pair(sdk, iterations, replicas);
        assert_eq!(model.inputs, ["a", "b"].map(|name| TensorSpec::fixed(name, DType::F32, &[replicas, 2])));
        for use_queues in BOTH_PATHS {
            examine(&model, replicas, use_queues);
        }
    });
}

#[test]
fn one_slot_is_enough_for_a_long_run() {
    with_shim(&[&[]], |sdk, _| {
        for use_queues in BOTH_PATHS {
            let mut options = options(use_queues);
            options.inflight = 1;
            let device = load("ipu", &pair(sdk, 4, 1), &options).unwrap();
            for first in [1.0, 2.0, 3.0] {
                assert_eq!(run_once(&*device, sample(1, first)).unwrap(), answer(1, first));
            }
            let info = device.info();
            assert_eq!((info.fed_by, info.precision), (FedBy::Runtime, Precision::F32));
            assert!(info.warnings[0].contains("f32 is a guess") && info.warnings[1].contains("--inflight 8"));
        }
    });
}

#[test]
fn anchors_are_matched_by_name_and_checked() {
    with_shim(&[&[]], |sdk, _| {
        let mut model = pair(sdk, 1, 1);
        model.inputs.reverse();
        model.outputs.remove(0);
        let device = load("ipu:2", &model, &options(true)).unwrap();
        assert_eq!(run_once(&*device, sample(1, 5.0)).unwrap(), [ramp(1, -4.0, -2.0)]);
        assert_fails(
            run_once(&*device, sample(3, 5.0)),
            Fault::Input,
            "is [3, 2], but the IPU runs only [1, 2]",
        );
        assert_fails(run_once(&*device, Vec::new()), Fault::Input, "takes 2 inputs");

        let (taken, _) = faults::load_impatiently("ipu:2", &model, true, std::time::Duration::ZERO);
        assert_fails(taken, Fault::System, "cannot acquire an IPU: timed out");
        let mut options = options(true);
        assert_fails(load("ipu:9", &model, &options), Fault::System, "there is no device 9");
        model.outputs[0].name = "gpa".into();
        assert_fails(
            load("ipu", &model, &options),
            Fault::Input,
            r#"no output "gpa"; it has ["sum", "gap"]"#,
        );
        model.inputs.pop();
        assert_fails(load("ipu", &model, &options), Fault::Input, r#"input "a" has no data"#);
        options.streams = 2;
        assert_fails(load("ipu", &model, &options), Fault::Input, "--streams");
    });
}

#[test]
fn a_model_never_depends_on_our_reading_of_its_file() {
    with_shim(&[&[]], |sdk, _| {
        let listed = Popef::open(&executable(sdk, 4, 2)).unwrap();
        assert_eq!((listed.metadata[0].device_iterations, listed.metadata[0].anchors.len()), (4, 8));

        let source = onnx(sdk, "negate (float[1,2] x) => (float[1,2] y) { y = Neg(x) }");
        let foreign = [sdk.compile(&source, "foreign.popef", &[], &[("DOUBLE_IPU_FRAMING", "foreign")])];
        assert!(Popef::open(&foreign[0]).is_err());
        let device = load("poprt", &ipu::describe(&foreign).unwrap(), &options(false)).unwrap();
        assert_eq!(run_once(&*device, vec![ramp(1, 1.0, 1.0)]).unwrap(), [ramp(1, -1.0, -1.0)]);
        assert_fails(ipu::describe(&[source]), Fault::Input, "a model.onnx: the Poplar SDK cannot read");
    });
}
