//! Compiled Ascend models, as `.om` and as atc's JSON.

use std::path::Path;

use accelrig_graph::AscendModel;

use crate::accepted;

pub fn check(path: &Path) {
    let Some(model) = accepted(AscendModel::open(path)) else { return };
    let file_bytes = path.metadata().unwrap().len();
    assert!(model.partitions().iter().all(|partition| partition.offset + partition.size <= file_bytes));
    assert!(!model.operators().is_empty() && !model.to_string().contains('\x1b'));
}
