//! The graph type, and opening one.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_feeds::{DType, Error, Result, Tensor, TensorSpec};
use bytes::Bytes;
use prost::Message;

use super::attribute::{dtype_of, type_name};
use super::messages::{GraphDef, Value, VersionDef};
use super::node::{TfNode, full_name, split_name};
use super::order::sorted;
use super::wiring::{Wiring, wiring};
use crate::floats::most_common_float;
use crate::limits::{MAX_ENTRIES, check_expansion, read_whole};

/// Up to this version of the format, a placeholder of unknown shape was written as a scalar.
const LAST_WITHOUT_SCALAR_PLACEHOLDERS: i32 = 21;

/// A checked, frozen TensorFlow graph. Clones share its weights.
#[derive(Clone)]
pub struct TfGraph {
    pub(crate) origin: PathBuf,
    source: Bytes,
    pub(super) def: Arc<GraphDef>,
    nodes: Arc<[TfNode]>,
    positions: Arc<HashMap<String, usize>>,
    wiring: Arc<[Wiring]>,
}

impl TfGraph {
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let graph = Self::from_bytes(read_whole(path, "which no TensorFlow graph can be")?.into(), path)?;
        let constants = graph.nodes.iter().filter_map(TfNode::constant_spec);
        let sizes = constants.filter_map(|spec| spec.dtype.bytes_for(&spec.fixed_shape()?));
        check_expansion(sizes.fold(0, usize::saturating_add))
            .map_err(|cause| Error::in_file(path, format!("its constants {cause}")))?;
        Ok(graph)
    }

    pub(super) fn from_bytes(source: Bytes, origin: &Path) -> Result<Self> {
        let damaged = |_| {
            Error::in_file(origin, "is truncated, or is not a frozen TensorFlow graph (a binary GraphDef)")
        };
        let def = GraphDef::decode(source.clone()).map_err(damaged)?;
        if def.nodes.len() > MAX_ENTRIES {
            return Err(Error::in_file(origin, format!("lists more nodes than the limit of {MAX_ENTRIES}")));
        }
        let nodes: std::result::Result<Vec<_>, _> = def.nodes.iter().cloned().map(TfNode::decode).collect();
        let nodes = sorted(nodes.map_err(damaged)?).map_err(|error| error.context(origin.display()))?;
        if nodes.is_empty() {
            return Err(Error::in_file(origin, "holds no nodes"));
        }
        let positions = Arc::new(nodes.iter().map(|node| node.name().to_owned()).zip(0..).collect());
        let wiring = wiring(&nodes, &positions).map_err(|error| error.context(origin.display()))?.into();
        Ok(Self {
            origin: origin.to_owned(),
            source,
            def: Arc::new(def),
            nodes: nodes.into(),
            positions,
            wiring,
        })
    }

    /// `node:index`, the name by which a tensor is listed. A node's name alone means its first output.
    pub fn tensor_name(name: &str) -> String {
        full_name(name)
    }

    /// The nodes, each after all that it reads from, the edges that close loops aside.
    pub fn nodes(&self) -> &[TfNode] {
        &self.nodes
    }

    /// The position in [`nodes`](Self::nodes) of the node that `x` or `x:N` names. How many outputs a node has
    /// is not in the file, so the index is not checked.
    pub fn producer(&self, tensor: &str) -> Option<usize> {
        self.positions.get(split_name(tensor).0).copied()
    }

    /// The placeholders, named `node:0`.
    pub fn inputs(&self) -> Result<Vec<TensorSpec>> {
        self.nodes.iter().filter(|node| node.is_placeholder()).map(|node| self.input(node)).collect()
    }

    fn input(&self, node: &TfNode) -> Result<TensorSpec> {
        let name = full_name(node.name());
        let code = if let Some(Value::Type(code)) = node.attribute("dtype") { code } else { 0 };
        let dtype = dtype_of(code).ok_or_else(|| {
            let cause = format!("input {name:?}: its element type, {}, is not supported", type_name(code));
            Error::in_file(&self.origin, cause)
        })?;
        let dims =
            if let Some(Value::Shape(shape)) = node.attribute("shape") { shape.known_dims() } else { None };
        Tensor::check_rank(dims.as_ref().map_or(0, Vec::len))
            .map_err(|cause| Error::in_file(&self.origin, format!("input {name:?}: {cause}")))?;
        let is_meant =
            |dims: &Vec<_>| !dims.is_empty() || self.producer_version() > LAST_WITHOUT_SCALAR_PLACEHOLDERS;
        Ok(TensorSpec { name, dtype, dims: dims.filter(is_meant) })
    }

    /// The outputs of the nodes that compute something which no node reads.
    pub fn output_names(&self) -> Vec<String> {
        let is_end = |&index: &usize| {
            let node = &self.nodes[index];
            !(self.wiring[index].is_read
                || self.is_nested(index)
                || node.is_placeholder()
                || node.op() == "Const")
        };
        (0..self.nodes.len()).filter(is_end).flat_map(|index| self.outputs_of(index)).collect()
    }

    pub(crate) fn outputs_of(&self, node: usize) -> impl Iterator<Item = String> {
        (0..self.wiring[node].outputs).map(move |slot| format!("{}:{slot}", self.nodes[node].name()))
    }

    /// Whether the node lies inside a branch or a loop.
    pub(crate) fn is_nested(&self, node: usize) -> bool {
        self.wiring[node].depth > 0
    }

    /// The version of the format that the file was written in; 0 where it does not say.
    pub fn producer_version(&self) -> i32 {
        let versions = self.def.versions.clone().and_then(|bytes| VersionDef::decode(bytes).ok());
        versions.map_or(0, |versions| versions.producer)
    }

    /// The float type of most weight elements or, with no float weights, of most inputs.
    pub fn float_type(&self) -> Option<DType> {
        let elements = |spec: TensorSpec| {
            Some((spec.dtype, spec.fixed_shape()?.iter().map(|&size| size as f64).product()))
        };
        let weights = self.nodes.iter().filter_map(TfNode::constant_spec).filter_map(elements);
        let inputs = self.inputs().unwrap_or_default().into_iter().map(|input| (input.dtype, 1.0));
        most_common_float(weights.collect()).or_else(|| most_common_float(inputs.collect()))
    }

    /// The encoded `GraphDef`.
    pub fn bytes(&self) -> &[u8] {
        &self.source
    }

    /// The hash of [`bytes`](Self::bytes) in hexadecimal.
    pub fn sha256(&self) -> String {
        accelrig_feeds::sha256(&self.source)
    }
}

impl fmt::Debug for TfGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} nodes from {}", self.nodes.len(), self.origin.display())
    }
}
