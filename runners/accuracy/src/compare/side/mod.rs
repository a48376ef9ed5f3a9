//! What stands on one side of a comparison: a model to run, or tensors on disk.

mod feed;
mod filter;
mod flat_file;
mod folder;
mod msprobe;
mod npu;
mod open;
mod qnn;
mod rknn;
mod tree;
mod value;

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_core::document::Execution;
use accelrig_core::names::quoted_list;
use accelrig_feeds::{DType, Error, Result};
use accelrig_ffi::{Model, Precision, Site};
use accelrig_graph::{AscendModel, Network};

use super::aliases::Aliases;
use super::{SideInfo, layout};
use accelrig_core::layers::{Executor, Named};
pub use feed::{Column, Columns};
use filter::Filter;
pub use msprobe::file_key;

pub use value::Value;

pub enum Side {
    Model(Box<LiveModel>),
    Stored(Box<Stored>),
}

pub struct LiveModel {
    pub path: PathBuf,
    pub graph: Arc<dyn Network>,
    pub runnable: Model,
    pub executor: Executor,
    pub aliases: Aliases,
}

impl LiveModel {
    /// Its inputs, under its own names and in its own types, from those `offered` under the shared names.
    pub fn own_inputs(&self, offered: &Named, layouts_differ: bool) -> Result<Named> {
        let mut inputs = Named::new();
        for spec in &self.runnable.inputs {
            let Some((_, tensor)) = offered.iter().find(|(name, _)| name == self.aliases.shared(&spec.name))
            else {
                let others = quoted_list(offered.iter().map(|(name, _)| name));
                return Err(Error::input(format!(
                    "there is no data for input '{}' (the other side has {others}); pass --input_data, or \
                     --mark_io_mapping if the names differ",
                    spec.name
                )));
            };
            let converted =
                tensor.cast(spec.dtype).map_err(|error| error.context(format!("input '{}'", spec.name)))?;
            inputs.push((spec.name.clone(), Arc::new(layout::fitted(converted, spec, layouts_differ)?)));
        }
        Ok(inputs)
    }

    pub fn output_names(&self) -> Vec<String> {
        self.graph.output_names().into_iter().map(|name| self.aliases.shared(name).into()).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    TensorFile,
    FeedFile,
    Folder,
    /// A folder that another tool filled with a network's layers.
    Layers,
    Tree,
    NpuDump,
}

pub struct Stored {
    pub path: PathBuf,
    pub kind: Kind,
    pub content: StoredData,
    /// The model that a tree was dumped from.
    pub model: Option<Arc<dyn Network>>,
    /// That model's own outputs, if they are recorded.
    pub outputs: Option<Vec<String>>,
    pub device: Option<String>,
    pub precision: Option<Precision>,
    pub execution: Execution,
    /// Samples that a manifest lists, but whose folders are gone.
    pub lost_samples: Vec<String>,
    pub filter: Filter,
}

/// What is known from elsewhere, for files that do not describe themselves.
#[derive(Clone, Copy, Default)]
pub struct StoredOptions<'a> {
    pub graph: Option<&'a dyn Network>,
    pub compiled: Option<&'a AscendModel>,
    pub raw_dtype: Option<DType>,
}

pub enum StoredData {
    Samples(Vec<Sample>),
    /// Arrays that may each hold many samples.
    Columns(Columns),
}

#[derive(Clone, Default)]
pub struct Sample {
    /// `None` for the only sample of a side.
    pub name: Option<String>,
    pub items: Vec<Item>,
    /// Outputs of the untouched model, where exposing every layer changed them.
    pub whole_model: Vec<Item>,
    /// Tensors of which it is not known what they stand for.
    pub strays: Vec<String>,
}

#[derive(Clone)]
pub struct Item {
    pub name: String,
    pub node: Option<String>,
    pub op: Option<String>,
    pub slot: usize,
    pub is_input: bool,
    pub value: Value,
    /// Only for a tensor that the device did not compute.
    pub site: Option<Site>,
}

impl Item {
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        Self { name: name.into(), node: None, op: None, slot: 0, is_input: false, value, site: None }
    }
}

impl Stored {
    fn new(path: &Path, kind: Kind, content: StoredData) -> Self {
        Self {
            path: path.into(),
            kind,
            content,
            model: None,
            outputs: None,
            device: None,
            precision: None,
            execution: Execution::default(),
            lost_samples: Vec::new(),
            filter: Filter::default(),
        }
    }

    pub fn columns(&self) -> Option<&Columns> {
        if let StoredData::Columns(columns) = &self.content { Some(columns) } else { None }
    }

    /// A side that has no such sample gives an empty one.
    pub fn sample(&self, index: usize) -> Cow<'_, Sample> {
        match &self.content {
            StoredData::Samples(samples) => samples.get(index).map(Cow::Borrowed).unwrap_or_default(),
            StoredData::Columns(columns) => Cow::Owned(columns.sample(index)),
        }
    }

    /// Whether this is a dump of a network's layers, rather than a set of results that are all expected.
    pub fn is_dump(&self) -> bool {
        matches!(self.kind, Kind::Layers | Kind::Tree | Kind::NpuDump)
    }

    /// Whether this is a tree of ours that has no graph, and so only the outputs.
    pub fn is_of_compiled_model(&self) -> bool {
        self.kind == Kind::Tree && self.outputs.is_some() && self.model.is_none()
    }
}

impl Side {
    pub fn graph(&self) -> Option<&dyn Network> {
        match self {
            Self::Model(model) => Some(&*model.graph),
            Self::Stored(stored) => stored.model.as_deref(),
        }
    }

    pub fn stored(&self) -> Option<&Stored> {
        if let Self::Stored(stored) = self { Some(stored) } else { None }
    }

    /// `required` are the tensors that both sides must have. A filtered dump is judged on what it holds.
    pub fn filtered(&self, mut required: HashSet<String>) -> HashSet<String> {
        self.stored().inspect(|stored| stored.filter.apply(&mut required));
        required
    }

    /// What the user should know of how it was read. `role` is "reference" or "target".
    pub fn warnings(&self, role: &str) -> Vec<String> {
        let Some(stored) = self.stored() else { return Vec::new() };
        let lists = [
            ("dump was filtered, so these outputs are not checked", Vec::from_iter(&stored.filter.outputs)),
            ("raw files were read with the channels last, where that order fits", stored.channels_last()),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        lists.map(|(fact, names)| format!("the {role}'s {fact}: {}", quoted_list(names))).collect()
    }

    /// The names of the tensors that it has, or can compute, inputs aside.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Model(model) => {
                let outputs = model.graph.nodes().iter().flat_map(|node| node.outputs());
                outputs
                    .filter(|name| !name.is_empty())
                    .map(|name| model.aliases.shared(name).into())
                    .collect()
            }
            Self::Stored(stored) => stored
                .sample(0)
                .items
                .iter()
                .filter(|item| !item.is_input)
                .map(|item| item.name.clone())
                .collect(),
        }
    }

    /// Of a model that has run, or as a dump records it.
    pub fn precision(&self) -> Option<Precision> {
        match self {
            Self::Model(model) => model.executor.info().map(|info| info.precision),
            Self::Stored(stored) => stored.precision,
        }
    }

    pub fn execution(&self) -> Execution {
        match self {
            Self::Model(model) => model.executor.info().as_ref().map(Execution::of).unwrap_or_default(),
            Self::Stored(stored) => stored.execution.clone(),
        }
    }

    pub fn info(&self) -> SideInfo {
        match self {
            Self::Model(model) => {
                let info = model.executor.info();
                let info = info.as_ref();
                SideInfo {
                    path: model.path.display().to_string(),
                    kind: "model".into(),
                    device: info.map(|it| it.name.clone()),
                    runtime: info.map(|it| it.runtime.clone()),
                    precision: info.map(|it| it.precision.to_string()),
                }
            }
            Self::Stored(stored) => SideInfo {
                path: stored.path.display().to_string(),
                kind: match stored.kind {
                    Kind::TensorFile => "tensor file",
                    Kind::FeedFile => "feed file",
                    Kind::Folder | Kind::Layers => "folder",
                    Kind::Tree => "dump tree",
                    Kind::NpuDump => "NPU dump",
                }
                .into(),
                device: stored.device.clone(),
                runtime: None,
                precision: stored.precision.map(|it| it.to_string()),
            },
        }
    }
}
