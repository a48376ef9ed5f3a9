//! Property tests that try the same cases in every run.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

pub fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// `bytes` with a few of the first `within` replaced.
pub fn corrupted(bytes: &[u8], within: usize) -> impl Strategy<Value = Vec<u8>> {
    vec((any::<Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()]), 1..5).prop_map(move |changes| {
        let mut bytes = bytes.to_vec();
        changes.into_iter().for_each(|(at, byte)| bytes[at.index(within)] = byte);
        bytes
    })
}
