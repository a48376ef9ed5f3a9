use std::path::{Path, PathBuf};

use accelrig_feeds::{DType, FeedFile, FeedWriter, Result, StoredTensor, Tensor};
use accelrig_testkit::python;

const IMPORTS: &str = "
import json, struct, zipfile
import ml_dtypes, numpy as np, onnx, safetensors.numpy
from onnx import helper, numpy_helper
def ramp(name):
    values = np.arange(24).reshape(2, 3, 4)
    return (values % 2 if name == 'bool' else values).astype(name)
";

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file_count(&self) -> usize {
        std::fs::read_dir(self.0.path()).unwrap().count()
    }

    /// Runs `script` in this folder, with `TYPES` naming every element type.
    pub fn python(&self, script: &str) {
        let types: Vec<String> = DType::ALL.iter().map(DType::to_string).collect();
        python::run(self.0.path(), &format!("{IMPORTS}TYPES = {types:?}\n{script}"));
    }
}

/// The same values as `ramp` in Python.
pub fn ramp(dtype: DType) -> Tensor {
    let values = (0..24).map(|value| f64::from(if dtype == DType::Bool { value % 2 } else { value }));
    Tensor::from_f64(dtype, &[2, 3, 4], values).unwrap()
}

pub fn ints(shape: &[usize], values: &[i32]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

pub fn single(path: &Path) -> StoredTensor {
    match FeedFile::open(path).unwrap() {
        FeedFile::Single(mut entry) => entry.parts.remove(0),
        other => panic!("{other:?}"),
    }
}

pub fn read_all(path: &Path) -> Result<Vec<(String, Vec<Tensor>)>> {
    let entries = match FeedFile::open(path)? {
        FeedFile::Named(entries) => entries,
        FeedFile::Single(entry) => vec![entry],
        FeedFile::Raw { .. } => Vec::new(),
    };
    let read = |parts: &[StoredTensor]| parts.iter().map(StoredTensor::read).collect::<Result<_>>();
    entries.into_iter().map(|entry| Ok((entry.name, read(&entry.parts)?))).collect()
}

pub fn write_feed(path: &Path, entries: &[(&str, Vec<Tensor>)]) {
    let names: Vec<String> = entries.iter().map(|(name, _)| name.to_string()).collect();
    let mut writer = FeedWriter::create(path, &names).unwrap();
    for (index, (_, requests)) in entries.iter().enumerate() {
        requests.iter().for_each(|request| writer.append(index, request).unwrap());
    }
    writer.finish().unwrap();
}
