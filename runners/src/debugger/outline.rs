//! A model of any format, as nodes and tensors that can be listed.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use accelrig_feeds::TensorSpec;
use indexmap::IndexMap;

use super::Source;

#[derive(Default)]
pub struct Outline {
    pub path: PathBuf,
    pub metadata: Vec<(&'static str, String)>,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    /// Such as the number of parameters.
    pub totals: Vec<(&'static str, String)>,
    /// One for each node, those in bodies included.
    pub operator_types: Vec<String>,
    pub nodes: Vec<NodeInfo>,
    pub tensors: IndexMap<String, TensorInfo>,
    /// Where the values of weights come from.
    pub source: Option<Source>,
}

#[derive(Default)]
pub struct NodeInfo {
    pub name: String,
    pub op: String,
    /// By slot; an omitted one is `""`.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, String)>,
}

#[derive(Clone, Default)]
pub struct TensorInfo {
    pub name: String,
    /// Each is `None` where the model does not state it.
    pub dtype: Option<String>,
    pub shape: Option<String>,
    pub is_weight: bool,
}

impl Outline {
    /// The position of the node that computes each tensor.
    pub fn producers(&self) -> HashMap<&str, usize> {
        let outputs =
            self.nodes.iter().zip(0..).flat_map(|(it, at)| it.outputs.iter().map(move |it| (&**it, at)));
        outputs.filter(|(name, _)| !name.is_empty()).collect()
    }

    pub fn tensor(&self, name: &str) -> TensorInfo {
        self.tensors
            .get(name)
            .cloned()
            .unwrap_or_else(|| TensorInfo { name: name.into(), ..Default::default() })
    }
}

impl From<&TensorSpec> for TensorInfo {
    fn from(spec: &TensorSpec) -> Self {
        let shape = spec.dims.is_some().then(|| spec.shape_text());
        Self { name: spec.name.clone(), dtype: Some(spec.dtype.to_string()), shape, is_weight: false }
    }
}

impl Display for TensorInfo {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.dtype.iter().chain(&self.shape).try_for_each(|fact| write!(f, " {fact}"))
    }
}
