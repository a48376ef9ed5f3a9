//! Compiled Ascend models, checked on files that atc wrote.

mod mapping;
mod models;
#[path = "../../../feeds/tests/npu/support.rs"]
mod support;
