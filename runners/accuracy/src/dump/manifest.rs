//! `manifest.json`: what a tree holds, under true names and in graph order.

use std::path::{Component, Path, PathBuf};

use accelrig_core::document::{Execution, ModelId, SCHEMA, Versions};
use accelrig_feeds::{DType, Error, Result, text};
use accelrig_ffi::Site;
use serde::{Deserialize, Serialize};

pub const FILE: &str = "manifest.json";
/// Made first and removed last, so that an unfinished tree cannot pass for another tool's.
pub const INCOMPLETE: &str = "INCOMPLETE";
pub const KIND: &str = "dump";
pub const FORMAT_VERSION: u32 = 1;
/// The start of the warning that names sequences and strings. Trees are read by it, so it must not change.
pub const NOT_PLAIN: &str = "not dumped, since they are not plain tensors";

/// The result of a dump, which is also its tree's `manifest.json`.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct DumpReport {
    /// The tree's folder.
    #[serde(skip)]
    pub path: PathBuf,
    pub versions: Versions,
    pub model: ModelId,
    #[serde(flatten)]
    pub manifest: Manifest,
}

/// Paths are relative to the manifest's folder.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    pub format_version: u32,
    pub seed: u64,
    pub device: String,
    pub precision: String,
    #[serde(flatten)]
    pub execution: Execution,
    /// The model with every node output exposed.
    pub model_file: PathBuf,
    /// The model's own outputs.
    pub outputs: Vec<String>,
    pub samples: Vec<Sample>,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// Empty for the only sample of a tree.
    pub folder: String,
    pub inputs: Vec<Entry>,
    pub tensors: Vec<Entry>,
    /// Outputs of the untouched model, where exposing every layer changed them, or the CPU took their last step.
    pub whole_model_outputs: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    pub name: String,
    pub file: PathBuf,
    /// The true type: a `.npy` holds bfloat16 as float32.
    pub dtype: String,
    pub shape: Vec<usize>,
    #[serde(flatten)]
    pub origin: Option<Origin>,
    /// Only for a tensor that the device did not compute.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<Site>,
}

#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct Origin {
    pub node: String,
    pub op: String,
    pub slot: usize,
}

impl Entry {
    pub fn dtype(&self) -> Option<DType> {
        DType::from_name(&self.dtype)
    }
}

impl Manifest {
    /// Whether a tensor was asked for, but is of a type that no dump holds.
    pub(crate) fn could_not_dump(&self, tensor: &str) -> bool {
        let mut lists = self.warnings.iter().filter_map(|warning| warning.strip_prefix(NOT_PLAIN));
        lists.any(|list| list.contains(&format!("'{}'", text::printable(tensor))))
    }

    /// `None` if the folder has no manifest of a dump.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        if !path.is_file() {
            return Ok(None);
        }
        let damaged = |cause: &dyn std::fmt::Display| Error::in_file(&path, format!("is damaged: {cause}"));
        let text = text::read(&path)?;
        let json: serde_json::Value = serde_json::from_str(&text).map_err(|cause| damaged(&cause))?;
        if json["kind"] != KIND {
            return Ok(None);
        }
        let versions = [("schema", SCHEMA), ("format_version", FORMAT_VERSION.into())];
        for (key, known) in versions {
            if let Some(newer) = json[key].as_u64().filter(|&found| found > known) {
                return Err(Error::too_new(&key.replace('_', " "), newer, known).context(path.display()));
            }
        }
        let manifest: Self = serde_json::from_value(json).map_err(|cause| damaged(&cause))?;
        let entries =
            manifest.samples.iter().flat_map(|it| [&it.inputs, &it.tensors, &it.whole_model_outputs]);
        let files =
            entries.flatten().map(|entry| entry.file.as_path()).chain([manifest.model_file.as_path()]);
        let mut paths = files.chain(manifest.samples.iter().map(|sample| Path::new(&sample.folder)));
        let outside = paths
            .find(|path| !path.components().all(|part| matches!(part, Component::Normal(_))))
            .map(Path::to_owned);
        drop(paths);
        outside.map_or(Ok(Some(manifest)), |path| {
            Err(damaged(&format!("{} is outside the tree", path.display())))
        })
    }
}
