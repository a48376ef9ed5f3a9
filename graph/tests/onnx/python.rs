//! Running Python, with `oracle.py` and the usual names imported.

use std::path::{Path, PathBuf};

use accelrig_graph::OnnxModel;
use accelrig_testkit::python;
use tempfile::TempDir;

const PRELUDE: &str = "import sys, pathlib, numpy as np, onnx, oracle
from onnx import helper, numpy_helper, TensorProto
";

/// A temporary folder that Python runs in.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns what the script prints. It is run as a block, so its lines must be indented.
    pub fn python(&self, script: &str) -> String {
        let mut command = python::command(&format!("{PRELUDE}if True:\n{script}"));
        command.env("PYTHONPATH", Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/onnx"));
        let printed = python::output(command.current_dir(self.0.path()));
        String::from_utf8(printed).unwrap().trim_end().to_owned()
    }

    /// One model for each text, or the error that opening it gives.
    pub fn open_all<const N: usize>(&self, texts: [&str; N]) -> [accelrig_feeds::Result<OnnxModel>; N] {
        self.python(&format!(
            " for n, text in enumerate({texts:?}): onnx.save(oracle.parse(text), f'{{n}}.onnx')"
        ));
        std::array::from_fn(|number| OnnxModel::open(self.path(&format!("{number}.onnx"))))
    }

    /// A model from ONNX's text syntax, after the script `edit` has run on the variable `model`.
    pub fn edited(&self, text: &str, edit: &str) -> OnnxModel {
        let script =
            format!(" model = oracle.parse({text:?})\nif True:\n{edit}\nonnx.save(model, 'model.onnx')");
        self.python(&script);
        OnnxModel::open(self.path("model.onnx")).unwrap()
    }
}

pub fn model(text: &str) -> OnnxModel {
    let [model] = Scratch::new().open_all([text]);
    model.unwrap()
}

pub fn minilm(file: &str) -> OnnxModel {
    OnnxModel::open(Scratch::new().python(&format!(" print(oracle.minilm({file:?}))"))).unwrap()
}

pub fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}
