//! What goes wrong with the SDK, the device and the model's file.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use accelrig_feeds::{Fault, Result};
use accelrig_ffi::{Device, DeviceSpec, LoadOptions, Model, ascend, conformance, run_once};
use accelrig_testkit::ascend::{DEVICES, FAIL, HANG, NO_FAILURE_MODE, Toolkit};
use accelrig_testkit::{PATIENCE, assert_fails, ramp, with_growing_limit};

use crate::lab::*;

const FIXED: &str = "--input_shape=x:2,4";

/// Loads and runs twice. Whatever succeeds must be right.
fn run_twice(om: &Path, options: &LoadOptions) -> Result<()> {
    let device = load(&ascend::describe(om, 0, PATIENCE)?, options)?;
    for first in [1.0, 5.0] {
        assert_eq!(run_once(&*device, vec![ramp(&[2, 4], first, 1.0)])?, [ramp(&[2, 4], 2.0 * first, 2.0)]);
    }
    Ok(())
}

/// Loads with a short time-out. It grows while the error says `too_early`, since only a stall causes that.
fn load_impatiently(model: &Model, mut options: LoadOptions, too_early: &str) -> Result<Arc<dyn Device>> {
    with_growing_limit(Duration::from_secs(2), |timeout| {
        options.timeout = timeout;
        match load(model, &options) {
            Err(error) if error.to_string().contains(too_early) => Err(error.to_string()),
            loaded => Ok(loaded),
        }
    })
}

fn ascend_rows() -> Vec<accelrig_ffi::Availability> {
    accelrig_ffi::survey().into_iter().filter(|row| row.device.starts_with("ascend")).collect()
}

#[test]
fn an_error_in_any_function_is_reported_and_everything_is_released() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("twice", TWICE);
    let sized = lab.onnx("sized", &TWICE.replace(",4]", ",columns]"));
    let ranged = lab.om(&onnx, "ranged", &["--input_shape=x:-1,4"]);
    let batch = lab.om(&onnx, "batch", &["--input_shape=x:-1,4", "--dynamic_batch_size=1,2"]);
    let image = lab.om(&sized, "image", &["--input_shape=x:-1,-1", "--dynamic_image_size=1,1;2,4"]);
    let dims = lab.om(&onnx, "dims", &["--input_shape=x:-1,4", "--dynamic_dims=1;2"]);
    let has = |name: &str, parts: &[&str]| parts.iter().any(|part| name.contains(part));
    // These return a fact, and have no way to fail.
    let facts = ["ErrMsg", "SocName", "GetNum", "NumDims", "SizeByIndex", "DataType"];
    for function in Toolkit::functions().into_iter().filter(|name| !has(name, &facts)) {
        let om = match function {
            _ if has(function, &["TensorDesc"]) || function == "aclrtMemcpy" => &ranged,
            _ if has(function, &["DynamicDims", "GearCount"]) => &dims,
            "aclmdlSetDynamicHWSize" => &image,
            _ => &batch,
        };
        lab.inside(&[(FAIL, function)], || {
            let mut options = options(2, false);
            if has(function, &["Dump", "SynchronizeStream"]) {
                (options.streams, options.dump_folder) = (1, Some(lab.folder.join("dump")));
            }
            match run_twice(om, &options) {
                result if has(function, &["Destroy", "Free", "Unload", "Reset", "Finalize"]) => {
                    result.unwrap()
                }
                result if has(function, &["NameByIndex"]) => {
                    drop(assert_fails(result, Fault::System, "no name"))
                }
                result => drop(assert_fails(result, Fault::System, function)),
            }
        });
    }
}

#[test]
fn an_error_halfway_through_is_as_clean() {
    let lab = Lab::new(false);
    let om = lab.om(&lab.onnx("twice", TWICE), "twice", &[FIXED]);
    for (planted, words) in [
        ("aclmdlLoadFromFile:3:245000", "error 245000 (out of memory): EE9999: planted failure"),
        ("aclrtCreateStream:2", "aclrtCreateStream"),
        ("aclrtMalloc:2:207001", "out of memory"),
        ("aclrtMemcpyAsync:2", "aclrtMemcpyAsync"),
        ("aclrtRecordEvent:3", "aclrtRecordEvent"),
        ("aclrtRecordEvent:4", "aclrtRecordEvent"),
        ("aclrtSetDevice:1:507033", "in use or not ready"),
        ("kernel:2", "error 507015 (AI Core exception)"),
    ] {
        for use_queues in [false, true] {
            lab.inside(&[(FAIL, planted)], || {
                assert_fails(run_twice(&om, &options(2, use_queues)), Fault::System, words);
            });
        }
    }
}

#[test]
fn after_an_exception_or_a_hang_under_load_every_request_comes_back_failed() {
    let lab = Lab::new(false);
    let om = lab.om(&lab.onnx("twice", TWICE), "twice", &[FIXED]);
    let hang = "timed out: the NPU did not complete a request within";
    for (planted, use_queues, words) in [
        ((FAIL, "kernel:30"), false, "AI Core exception"),
        ((FAIL, "kernel:30"), true, "AI Core exception"),
        ((HANG, "kernel:30"), false, hang),
        ((HANG, "kernel:30"), true, hang),
        ((HANG, "callback:30"), false, hang),
    ] {
        lab.inside(&[planted], || {
            let (model, options) = (ascend::describe(&om, 0, PATIENCE).unwrap(), options(2, use_queues));
            let samples = [1.0, 20.0, 40.0].map(|first| vec![ramp(&[2, 4], first, 1.0)]);
            // ONNX Runtime starts now, so that the time-out is not spent on that.
            run_twice(&om, &options).unwrap();
            let device = match planted.0 {
                HANG => load_impatiently(&model, options, "timed out"),
                _ => load(&model, &options),
            };
            let checks = conformance::check(&device.unwrap(), &samples, PATIENCE);
            let failures = checks.into_iter().map(|check| check.failure).skip_while(Option::is_none);
            let failures: Vec<_> = failures.map(Option::unwrap_or_default).collect();
            // On a machine that stalls, the time-out may come before the planted hang.
            let is_in_time = failures.len() == 3 || planted.0 == HANG && !failures.is_empty();
            assert!(is_in_time && failures.iter().all(|it| it.contains(words)), "{failures:?}");
        });
    }
}

#[test]
fn a_device_that_never_opens_or_loads_times_out() {
    let lab = Lab::new(false);
    lab.unchecked(&[(HANG, "aclrtSetDevice")], || {
        let mut options = options(1, false);
        options.timeout = Duration::from_secs(2);
        assert_fails(load(&onnx_model(&digits()), &options), Fault::System, "did not open within 2s");
        ascend::shut_down();
    });
    lab.unchecked(&[(HANG, "aclmdlLoadFromFile")], || {
        let loaded = load_impatiently(&onnx_model(&digits()), options(1, false), "did not open");
        assert_fails(loaded, Fault::System, "did not load");
        ascend::shut_down();
    });
}

#[test]
fn a_missing_device_or_sdk_says_what_to_do() {
    let lab = Lab::new(true);
    let attempt =
        |rank| accelrig_ffi::load(&DeviceSpec::Ascend(rank), &onnx_model(&digits()), &options(1, false));
    lab.inside(&[], || {
        assert_fails(attempt(2), Fault::System, "no NPU of rank 2; pass a rank below 2");
        let rows: Vec<_> = ascend_rows().into_iter().map(|row| (row.device, row.usable)).collect();
        assert_eq!(rows, [("ascend:0".into(), true), ("ascend:1".into(), true)]);
    });
    lab.inside(&[(DEVICES, "0")], || {
        drop(assert_fails(attempt(0), Fault::System, "sees no NPU; check the driver"))
    });

    let (runtime, models) =
        (lab.folder.join("cann/lib64/libacl_rt.so"), lab.folder.join("cann/lib64/libacl_mdl.so"));
    lab.outside(|_| assert!(fs::copy(&runtime, &models).unwrap() > 0));
    lab.inside(&[], || {
        drop(assert_fails(attempt(0), Fault::System, "has no aclmdlLoadFromFile; install CANN"))
    });
    lab.outside(|_| fs::write(&models, "not a library").unwrap());
    lab.inside(&[], || drop(assert_fails(attempt(0), Fault::System, "libacl_mdl.so")));
    lab.outside(|_| fs::remove_file(&models).unwrap());
    lab.inside(&[], || {
        let error = assert_fails(attempt(0), Fault::System, "cann/acllib/lib64; install CANN");
        let rows: Vec<_> = ascend_rows().into_iter().map(|row| (row.usable, row.detail)).collect();
        assert_eq!(rows, [(false, error.to_string())]);
    });
}

#[test]
fn a_missing_or_truncated_model_is_the_users_fault() {
    let lab = Lab::new(false);
    let om = lab.om(&lab.onnx("twice", TWICE), "twice", &[FIXED]);
    lab.inside(&[], || {
        assert_fails(ascend::describe(&lab.folder.join("absent.om"), 0, PATIENCE), Fault::Input, "absent.om");
        let (model, bytes) = (ascend::describe(&om, 0, PATIENCE).unwrap(), fs::read(&om).unwrap());
        for length in [0, 100, bytes.len() - 1] {
            fs::write(&om, &bytes[..length]).unwrap();
            assert_fails(ascend::describe(&om, 0, PATIENCE), Fault::Input, "twice.om: aclmdlLoadFromFile");
            assert_fails(load(&model, &options(1, false)), Fault::Input, "not a whole offline model");
        }
    });
}

#[test]
fn a_chip_without_a_failure_mode_runs_and_passes_no_stale_output() {
    let lab = Lab::new(false);
    let onnx = lab.onnx("twice", TWICE);
    let om = lab.om(&onnx, "twice", &[FIXED]);
    let samples = [1.0, 20.0, 40.0].map(|first| vec![ramp(&[2, 4], first, 1.0)]);
    let model = || ascend::describe(&om, 0, PATIENCE).unwrap();
    lab.inside(&[(NO_FAILURE_MODE, "1")], || {
        conforms(&model(), &onnx, &samples);
        let warnings = load(&model(), &options(2, false)).unwrap().info().warnings.clone();
        assert!(matches!(&warnings[..], [only] if only.contains("one request at a time")), "{warnings:?}");
    });
    for use_queues in [false, true] {
        lab.inside(&[(NO_FAILURE_MODE, "1"), (FAIL, "kernel:2")], || {
            assert_fails(run_twice(&om, &options(1, use_queues)), Fault::System, "AI Core exception");
        });
        lab.inside(&[(NO_FAILURE_MODE, "1"), (FAIL, "kernel:30")], || {
            let checks =
                conformance::check(&load(&model(), &options(2, use_queues)).unwrap(), &samples, PATIENCE);
            let failures: Vec<_> = checks.into_iter().filter_map(|check| check.failure).collect();
            let is_told = failures.iter().all(|failure| failure.contains("AI Core exception"));
            assert!(failures.len() == 3 && is_told, "{failures:?}");
        });
    }
}

#[test]
fn a_cann_that_is_too_old_is_told_which_one_is_needed() {
    let lab = Lab::new(false);
    // The headers of late 2023 lack the first, and those of 2022 the others too.
    let newer =
        ["aclrtCreateEventExWithFlag", "aclrtSynchronizeEventWithTimeout", "aclrtSetStreamFailureMode"];
    for count in [1, 3] {
        lab.outside(|toolkit| toolkit.remove_functions(&newer[..count]));
        lab.inside(&[], || {
            let attempt = load(&onnx_model(&digits()), &options(1, false));
            let error = assert_fails(attempt, Fault::System, "install CANN 8.0 or later").to_string();
            assert!(newer[..count].iter().any(|function| error.contains(function)), "{error}");
            let rows: Vec<_> = ascend_rows().into_iter().map(|row| (row.usable, row.detail)).collect();
            assert_eq!(rows, [(false, error)]);
        });
    }
}
