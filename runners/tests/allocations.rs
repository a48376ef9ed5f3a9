//! The harness allocates nothing per request. This is a program of its own, because it counts every thread.

use std::alloc::System;

use accelrig_testkit::example;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn allocations(command: &str, requests: u64, flags: &[&str]) -> usize {
    let model = example("digits.popef").display().to_string();
    let arguments = ["accelrig", command, &model, "--device=null", "--inflight=16", &format!("-n{requests}")];
    let region = Region::new(ALLOCATOR);
    assert_eq!(accelrig::run(arguments.iter().chain(flags)), 0);
    region.change().allocations + region.change().reallocations
}

#[test]
fn more_requests_take_no_more_allocations() {
    let feed = format!("--feed={}", example("feed.popef").display());
    for command in ["bench-callbacks", "bench-queues"] {
        for flags in [&[][..], &[feed.as_str()], &["--rate=1e7"]] {
            let (few, many) = (allocations(command, 5_000, flags), allocations(command, 205_000, flags));
            // A run that takes longer keeps more blocks of latencies. Allocating per request would add 200,000.
            assert!(many < few + 10_000, "{command} {flags:?}: {few} allocations, then {many}");
        }
    }
}
