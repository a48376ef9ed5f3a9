//! Compiled Ascend models, checked on files that atc wrote.

mod mapping;
mod models;
