//! Building the shim, against SDKs that are missing, different or sanitized.

use std::process::Command;

use accelrig_feeds::Fault;
use accelrig_ffi::{ipu, run_once};
use accelrig_testkit::assert_fails;
use accelrig_testkit::ipu::{Edition, Sdk};

use crate::faults::{assert_breaks_down, assert_times_out};
use crate::feeds::assert_round_trip;
use crate::support::*;

#[test]
fn a_missing_sdk_shim_or_compiler_says_what_to_do() {
    let sdk = Sdk::install();
    let empty = sdk.scratch.to_str().unwrap();
    let cases: [Variables; 4] = [
        &[("POPLAR_SDK_ENABLED", "")],
        &[("POPLAR_SDK_ENABLED", empty)],
        &[("ACCELRIG_CACHE", empty), ("CXX", "no-such-compiler")],
        &[("ACCELRIG_CACHE", empty), ("CXXFLAGS", "--no-such-flag")],
    ];
    in_children(Edition::Full, &cases, |_, case| {
        let cause =
            ["is not set", "no Poplar SDK there", "cannot start no-such-compiler", "no-such-flag"][case];
        let error = ipu::set_up().unwrap_err();
        assert!(error.fault() == Fault::System && error.to_string().contains(cause), "{error}");
        assert!(!ipu::is_installed());
        assert_fails(load("ipu", &digits(1), &options(true)), Fault::System, "`accelrig setup ipu`");
    });
}

#[test]
fn concurrent_starts_build_once() {
    let sdk = Sdk::install();
    // Notes each call. Any whole ELF file will do for the output, since nothing loads it.
    let script = r#"echo "$*" >>"$0.calls"; while [ "$1" != -o ]; do shift; done; cat /bin/sh >"$2""#;
    std::fs::write(sdk.scratch.join("cxx"), script).unwrap();
    let start = [("ACCELRIG_CACHE", sdk.scratch.to_str().unwrap()), ("CXX", "sh ../../../cxx")];
    let builds_after = |cases: &[Variables]| {
        in_children(Edition::Full, cases, |_, _| {
            assert!(ipu::set_up().unwrap().is_file() && ipu::is_installed())
        });
        let calls = std::fs::read_to_string(sdk.scratch.join("cxx.calls")).unwrap_or_default();
        calls.matches("session.cpp").count()
    };
    let builds = builds_after(&[&start, &start, &start]);
    if !is_child() {
        assert_eq!(builds, 1);
        assert_eq!(builds_after(&[&[start[0], start[1], ("CXXFLAGS", "-O1")]]), 2);
    }
}

#[test]
fn the_queues_work_without_the_inferred_calls() {
    in_children(Edition::ConfirmedOnly, &[&[]], |sdk, _| {
        let shim = ipu::set_up().unwrap();
        let model = pair(sdk, 4, 2);
        examine(&model, 2, true);
        assert_fails(load("ipu", &model, &options(false)), Fault::System, "'callbacks' part did not compile");
        assert_fails(
            load("ipu:1", &model, &options(true)),
            Fault::System,
            "'device_id' part did not compile",
        );
        let feed = sdk.scratch.join("feed.popef");
        assert_fails(ipu::write_feeds(&feed, &[]), Fault::System, "'feeds' part did not compile");
        assert!(!feed.exists());
        std::fs::write(&feed, "a feed").unwrap();
        assert_fails(ipu::read_feeds(&feed), Fault::System, "'feeds' part did not compile");
        assert!(
            std::fs::read_to_string(shim.with_file_name("callbacks.log"))
                .unwrap()
                .contains("setUserInputHandler")
        );
    });
}

#[test]
fn sdk_3_2_is_enough() {
    in_children(Edition::Release(32), &[&[]], |sdk, _| {
        ipu::set_up().unwrap();
        let mut options = options(true);
        options.inflight = 1;
        let device = load("ipu", &pair(sdk, 4, 1), &options).unwrap();
        assert!(device.info().warnings[1].contains("takes 4 requests"));
        assert_eq!(run_once(&*device, sample(1, 7.0)).unwrap(), answer(1, 7.0));
    });
}

#[test]
fn an_older_sdk_is_refused_in_one_line() {
    let before_popef = Sdk::install();
    std::fs::create_dir(before_popef.scratch.join("include")).unwrap();
    let cases: [Variables; 2] = [&[], &[("POPLAR_SDK_ENABLED", before_popef.scratch.to_str().unwrap())]];
    in_children(Edition::Release(31), &cases, |_, _| {
        assert_fails(ipu::set_up(), Fault::System, "enable Poplar SDK 3.2 or later");
        assert!(!ipu::is_installed());
    });
}

#[test]
fn address_sanitizer_finds_nothing() {
    let library = Command::new("g++").arg("-print-file-name=libasan.so").output().unwrap().stdout;
    let preload = ("LD_PRELOAD", str::from_utf8(&library).unwrap().trim());
    // The compiler and Python are kept out of the sanitizer's sight by a child that prepares everything.
    let prepare = |sdk: &Sdk| (ipu::set_up().unwrap(), executable(sdk, 4, 2), executable(sdk, 1, 1));
    let (fail, stall) = (("DOUBLE_IPU_FAIL", "main:2"), ("DOUBLE_IPU_STALL", "main"));
    let body = |sdk: &Sdk, case| {
        let (shim, ..) = prepare(sdk);
        if std::env::var_os("LD_PRELOAD").is_none_or(|it| it != preload.1) {
            let symbols = std::fs::read(shim).unwrap();
            return assert!(symbols.windows(13).any(|name| name == b"__asan_report"));
        }
        match case {
            0 => {
                BOTH_PATHS.into_iter().for_each(|use_queues| examine(&pair(sdk, 4, 2), 2, use_queues));
                assert_round_trip(sdk);
            }
            1 | 2 => {
                assert_breaks_down(&*load("ipu", &pair(sdk, 1, 1), &options(case == 1)).unwrap(), "injected")
            }
            _ => assert_times_out(sdk, true),
        }
    };
    if !is_child() {
        in_children(Edition::Sanitized, &[&[]], body);
    }
    in_children(
        Edition::Sanitized,
        &[&[preload], &[preload, fail], &[preload, fail], &[preload, stall]],
        body,
    );
}
