//! Executables with the anchors that PopTorch, PopART and Graphcore's TensorFlow write.

use accelrig_feeds::Fault;
use accelrig_ffi::ipu;
use accelrig_testkit::assert_fails;

use crate::support::*;

const TENSORFLOW: (&str, &str) = ("DOUBLE_IPU_EXPORTER", "tensorflow");

#[test]
fn anchors_of_other_programs_are_left_alone() {
    with_shim(&[&[]], |sdk, _| {
        let variables = [("DOUBLE_IPU_EXPORTER", "poptorch"), ("DOUBLE_IPU_REPLICAS", "2")];
        let model = ipu::describe(&[export(sdk, 1, &variables)]).unwrap();
        assert_eq!((model.inputs.len(), model.outputs.len()), (2, 2));
        BOTH_PATHS.into_iter().for_each(|use_queues| examine(&model, 2, use_queues));
    });
}

#[test]
fn anchors_that_name_no_program_are_the_users() {
    with_shim(&[&[], &[]], |sdk, case| {
        let model = ipu::describe(&[export(sdk, [1, 20][case], &[TENSORFLOW])]).unwrap();
        BOTH_PATHS.into_iter().for_each(|use_queues| examine(&model, 1, use_queues));
    });
}

#[test]
fn a_weight_without_data_is_refused() {
    with_shim(&[&[]], |sdk, _| {
        let weightless = ("DOUBLE_IPU_WEIGHTLESS", "1");
        let file = export(sdk, 1, &[weightless]);
        assert_fails(ipu::describe(&[file]), Fault::Input, "no file holds the data of 'double/weight'");
        // Only loading can tell TensorFlow's weights from its inputs.
        let model = ipu::describe(&[export(sdk, 1, &[weightless, TENSORFLOW])]).unwrap();
        for use_queues in BOTH_PATHS {
            assert_fails(load("ipu", &model, &options(use_queues)), Fault::System, "with frozen weights");
        }
    });
}

#[test]
fn replicas_without_a_replica_axis_are_refused() {
    with_shim(&[&[]], |sdk, _| {
        let file = export(sdk, 1, &[TENSORFLOW, ("DOUBLE_IPU_REPLICAS", "2")]);
        assert_fails(ipu::describe(&[file]), Fault::Input, r#"2 replicas, but "a" has no replica axis"#);
    });
}

#[test]
fn an_output_that_skips_iterations_is_refused_before_any_request() {
    // Final and Sum return once a run, and EveryN more often.
    let cases = [
        (4, "4", "popart", "1"),
        (4, "2", "popart", "2"),
        (2, "2", "popart", "1"),
        (4, "4", "tensorflow", "1"),
    ];
    with_shim(&[&[], &[], &[], &[]], |sdk, case| {
        let (iterations, period, exporter, replicas) = cases[case];
        let variables = [
            ("DOUBLE_IPU_RETURN_PERIOD", period),
            ("DOUBLE_IPU_EXPORTER", exporter),
            ("DOUBLE_IPU_REPLICAS", replicas),
        ];
        let model = ipu::describe(&[export(sdk, iterations, &variables)]).unwrap();
        for use_queues in BOTH_PATHS {
            let mut options = options(use_queues);
            options.inflight = 1;
            assert_fails(
                load("ipu", &model, &options),
                Fault::System,
                "output 'gap' is not returned for every input",
            );
        }
    });
}
