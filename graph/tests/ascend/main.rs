//! Compiled Ascend models, checked on files that atc wrote.

mod mapping;
mod models;
#[path = "../../../feeds/tests/npu/support.rs"]
mod support;

#[path = "../../../fuzz/src/om.rs"]
mod fuzzed;
#[path = "../../../fuzz/src/refusal.rs"]
mod refusal;
