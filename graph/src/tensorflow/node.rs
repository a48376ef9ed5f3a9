//! One operation of a graph.

use std::fmt;

use accelrig_feeds::{Error, Result, Tensor, TensorSpec};
use bytes::Bytes;
use prost::Message;

use super::attribute::{TfAttribute, dtype_of};
use super::messages::{AttrValue, NodeDef, TensorProto, Value};

#[derive(Clone)]
pub struct TfNode {
    pub(super) def: NodeDef,
    inputs: Vec<String>,
    control_inputs: Vec<String>,
}

impl TfNode {
    pub(super) fn decode(encoded: Bytes) -> std::result::Result<Self, prost::DecodeError> {
        let def = NodeDef::decode(encoded)?;
        for value in def.attributes.values() {
            AttrValue::decode(value.clone())?;
        }
        let data = def.inputs.iter().filter(|input| !input.starts_with('^'));
        let inputs = data.map(|input| full_name(input)).collect();
        let control_inputs = def.inputs.iter().filter_map(|input| input.strip_prefix('^'));
        Ok(Self { inputs, control_inputs: control_inputs.map(String::from).collect(), def })
    }

    /// Unique in the graph.
    pub fn name(&self) -> &str {
        &self.def.name
    }

    pub fn op(&self) -> &str {
        &self.def.op
    }

    /// The tensors that it reads, each as `node:index`.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// The nodes that only have to run before it.
    pub fn control_inputs(&self) -> &[String] {
        &self.control_inputs
    }

    /// The nodes behind both kinds of input.
    pub(super) fn sources(&self) -> impl Iterator<Item = &str> {
        let data = self.inputs.iter().map(|input| split_name(input).0);
        data.chain(self.control_inputs.iter().map(String::as_str))
    }

    /// Sorted by name.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, TfAttribute)> {
        let names = self.def.attributes.keys();
        names.filter_map(|name| Some((name.as_str(), TfAttribute::new(self.attribute(name)?))))
    }

    pub(super) fn attribute(&self, name: &str) -> Option<Value> {
        AttrValue::decode(self.def.attributes.get(name)?.clone()).ok()?.value
    }

    pub fn is_placeholder(&self) -> bool {
        matches!(self.op(), "Placeholder" | "PlaceholderV2")
    }

    /// The type and shape of a `Const`, without decoding it. `None` for other nodes and for strings.
    pub fn constant_spec(&self) -> Option<TensorSpec> {
        let tensor = self.stored_tensor()?;
        Some(TensorSpec {
            name: format!("{}:0", self.name()),
            dtype: dtype_of(tensor.dtype)?,
            dims: tensor.dims(),
        })
    }

    /// The values of a `Const`.
    pub fn constant(&self) -> Result<Tensor> {
        let stored = self.stored_tensor().ok_or_else(|| Error::input("it holds no constant"));
        stored
            .and_then(|tensor| tensor.to_tensor())
            .map_err(|error| error.context(format!("node {:?}", self.name())))
    }

    fn stored_tensor(&self) -> Option<Box<TensorProto>> {
        match self.attribute("value")? {
            Value::Tensor(tensor) if self.op() == "Const" => Some(tensor),
            _ => None,
        }
    }
}

impl fmt::Debug for TfNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}{:?}", self.name(), self.op(), self.def.inputs)
    }
}

/// The node and the output index of `x:1`, or of `x`, which means `x:0`.
pub fn split_name(tensor: &str) -> (&str, usize) {
    let split = tensor.rsplit_once(':').filter(|(_, index)| index.bytes().all(|byte| byte.is_ascii_digit()));
    split.and_then(|(node, index)| Some((node, index.parse().ok()?))).unwrap_or((tensor, 0))
}

pub fn full_name(tensor: &str) -> String {
    let (node, index) = split_name(tensor);
    format!("{node}:{index}")
}
