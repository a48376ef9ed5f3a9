//! The jobs: each takes its options and a context, and returns a result.

mod anchor;
mod assignment;
mod batching;
mod benchmark;
mod capacity;
mod merge;
mod prepared;
mod profile;
mod real_data;
mod self_test;
mod verifying;

pub use assignment::BenchOutcome;
pub use benchmark::bench;
pub use capacity::{
    Answer, Candidate, CapacityOutcome, CapacityReport, ProbeRow, Tuning, WorkloadAnswer, capacity,
};
pub use merge::{MergeOptions, merge};
pub use profile::{ProfileOptions, profile, quick_times};
pub use real_data::run;
pub use self_test::{SelfTestCheck, SelfTestOptions, SelfTestReport, self_test};
