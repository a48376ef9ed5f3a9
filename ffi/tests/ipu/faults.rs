//! Each error and hang of the SDK ends in one message.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use accelrig_feeds::{Fault, Result};
use accelrig_ffi::{Device, Feeder, Model, Slot, ipu, run_once};
use accelrig_testkit::ipu::Sdk;
use accelrig_testkit::{assert_fails, with_growing_limit};

use crate::support::*;

/// Hands all its slots over at once, and keeps them as they return.
struct Burst(Mutex<Vec<Box<Slot>>>, Mutex<Vec<Box<Slot>>>);

impl Feeder for Burst {
    fn pull(&self) -> Option<Box<Slot>> {
        self.0.lock().unwrap().pop()
    }

    fn try_pull(&self) -> Option<Box<Slot>> {
        None
    }

    fn complete(&self, slot: Box<Slot>) {
        self.1.lock().unwrap().push(slot);
    }
}

/// Five requests, of which at most two succeed, rightly, and the others fail with `words`.
pub fn assert_breaks_down(device: &dyn Device, words: &str) {
    let mut slots: Vec<_> = (0..5).map(|index| Slot::new(index, sample(1, index as f32))).collect();
    slots.iter_mut().for_each(|slot| device.bind(slot).unwrap());
    let burst = Burst(Mutex::new(slots), Mutex::default());
    device.serve(&burst);
    let slots = burst.1.into_inner().unwrap();
    assert_eq!(slots.len(), 5);
    for (order, slot) in slots.into_iter().enumerate() {
        match slot.error {
            None if order < 2 => assert_eq!(slot.outputs, answer(1, slot.index as f32)),
            error => drop(assert_fails(error.map_or(Ok(()), Err), Fault::System, words)),
        }
    }
    assert_fails(run_once(device, sample(1, 0.0)), Fault::System, words);
}

/// Loads with a short time-out, which is returned too. It grows where a stall made a step of loading miss it.
pub fn load_impatiently(
    device: &str,
    model: &Model,
    use_queues: bool,
    timeout: Duration,
) -> (Result<Arc<dyn Device>>, Duration) {
    with_growing_limit(timeout, |timeout| {
        let mut options = options(use_queues);
        options.timeout = timeout;
        match load(device, model, &options) {
            Err(error) if error.to_string().contains("no answer") => Err(error.to_string()),
            loaded => Ok((loaded, timeout)),
        }
    })
}

/// For a double that is told to hang at its first request.
pub fn assert_times_out(sdk: &Sdk, use_queues: bool) {
    let (device, timeout) = load_impatiently("ipu", &pair(sdk, 1, 1), use_queues, Duration::from_secs(1));
    assert_breaks_down(&*device.unwrap(), &format!("no answer within {} ms", timeout.as_millis()));
}

#[test]
fn a_failure_while_loading_is_one_line() {
    let cases = [
        ("DOUBLE_IPU_FAIL", "acquire", "cannot acquire an IPU: injected failure in acquire"),
        ("DOUBLE_IPU_FAIL", "session", "cannot load the model on the IPU: injected failure in session"),
        ("DOUBLE_IPU_FAIL", "connect", "injected failure in connect"),
        ("DOUBLE_IPU_FAIL", "load", "injected failure in load"),
        ("DOUBLE_IPU_THROW_INT", "load", "an exception of an unknown type"),
        ("DOUBLE_IPU_BUSY", "1", "cannot acquire an IPU: timed out waiting for a free device"),
    ];
    let variables = cases.map(|(name, value, _)| [(name, value)]);
    with_shim(&variables.each_ref().map(|case| &case[..]), |sdk, case| {
        for use_queues in BOTH_PATHS {
            let (loaded, _) =
                load_impatiently("ipu", &pair(sdk, 1, 1), use_queues, Duration::from_millis(100));
            assert_fails(loaded, Fault::System, cases[case].2);
        }
    });
}

#[test]
fn a_file_that_the_sdk_refuses_is_bad_input() {
    with_shim(&[&[("DOUBLE_IPU_FAIL", "parse")]], |sdk, _| {
        assert_fails(ipu::describe(&[executable(sdk, 1, 1)]), Fault::Input, "injected failure in parse");
    });
}

#[test]
fn a_device_error_fails_every_later_request() {
    let (main, enqueue) = (&[("DOUBLE_IPU_FAIL", "main:2")], &[("DOUBLE_IPU_FAIL", "enqueue:9")]);
    with_shim(&[main, main, enqueue], |sdk, case| {
        let device = load("ipu", &pair(sdk, 1, 1), &options(case > 0)).unwrap();
        assert_breaks_down(&*device, "the IPU failed: injected failure in");
    });
}

#[test]
fn a_hang_ends_in_an_error_and_the_device_can_be_dropped() {
    let at = |point| [("DOUBLE_IPU_HANG", point)];
    let stall = [("DOUBLE_IPU_STALL", "main")];
    with_shim(
        &[&at("main"), &at("main"), &stall, &at("acquire"), &at("load"), &at("release")],
        |sdk, case| {
            match case {
                0..=2 => assert_times_out(sdk, case > 0),
                3 | 4 => {
                    let mut options = options(true);
                    options.timeout = Duration::from_secs(1);
                    let loaded = load("ipu", &pair(sdk, 1, 1), &options);
                    assert_fails(loaded, Fault::System, "IPU: no answer within 6s");
                }
                _ => examine(&pair(sdk, 1, 1), 1, true),
            }
            if case == 2 {
                // A forced stop has freed the device.
                assert!(load("ipu:0", &pair(sdk, 1, 1), &options(true)).is_ok());
            }
        },
    );
}
