//! How a node or a weight differs from its counterpart in another model.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use accelrig_feeds::Result;
use bytes::Bytes;

use super::external::ExternalRange;
use super::proto::{AttributeProto, TensorProto, text};
use super::weight::Weight;
use super::wire::Message;
use super::write::CHUNK_BYTES;
use super::{Node, OnnxModel};

impl Node {
    /// What `other` does differently, such as `attribute axis is 1, not -1` where `other` has the 1.
    ///
    /// An attribute left to its default differs from one that spells the default out. Values in
    /// external data are not looked at; [`OnnxModel::same_weight_bytes`] does that.
    pub fn differences(&self, other: &Node) -> Vec<String> {
        if (self.domain(), self.op()) != (other.domain(), other.op()) {
            return vec![format!("the operator is {}, not {}", full_op(other), full_op(self))];
        }
        let attributes = self.proto.attributes.iter().chain(&other.proto.attributes);
        let names: BTreeSet<&str> = attributes.map(|attribute| text(&attribute.name)).collect();
        let difference = |name| {
            let (ours, theirs) = (self.proto.attribute(name), other.proto.attribute(name));
            if ours.map(comparable_bytes) == theirs.map(comparable_bytes) {
                return None;
            }
            Some(match (describe(theirs), describe(ours)) {
                (Some(theirs), Some(ours)) if theirs != ours => {
                    format!("attribute {name} is {theirs}, not {ours}")
                }
                _ => format!("attribute {name} differs"),
            })
        };
        names.into_iter().filter_map(difference).collect()
    }
}

fn full_op(node: &Node) -> String {
    match node.domain() {
        "" => node.op().into(),
        domain => format!("{domain}.{}", node.op()),
    }
}

/// The attribute's value, encoded so that NaN equals NaN, without what cannot affect a result.
fn comparable_bytes(attribute: &AttributeProto) -> Vec<u8> {
    AttributeProto {
        float: attribute.float.filter(|value| value.to_bits() != 0),
        int: attribute.int.filter(|&value| value != 0),
        string: attribute.string.clone().filter(|value| !value.is_empty()),
        tensor: attribute.tensor.as_deref().map(comparable_tensor),
        kind: None,
        undeclared: Vec::new(),
        ..attribute.clone()
    }
    .encode()
}

fn comparable_tensor(tensor: &TensorProto) -> Arc<TensorProto> {
    let mut plain =
        TensorProto { dims: tensor.dims.clone(), element_type: tensor.element_type, ..Default::default() };
    if !tensor.is_external() {
        plain.raw_data = tensor.raw_data.clone();
        if plain.raw_data.is_none() {
            match tensor.load(Path::new("")) {
                Ok(values) => plain.raw_data = Some(Bytes::copy_from_slice(values.bytes())),
                Err(_) => plain.undeclared = tensor.undeclared.clone(),
            }
        }
    }
    Arc::new(plain)
}

/// `None` for a value that does not fit in a line.
fn describe(attribute: Option<&AttributeProto>) -> Option<String> {
    const MAX_CHARACTERS: usize = 60;
    let quoted = |bytes: &Bytes| format!("{:?}", String::from_utf8_lossy(bytes));
    let words = match attribute {
        None => "unset".into(),
        Some(AttributeProto { ints, .. }) if !ints.is_empty() => format!("{ints:?}"),
        Some(AttributeProto { floats, .. }) if !floats.is_empty() => format!("{floats:?}"),
        Some(AttributeProto { strings, .. }) if !strings.is_empty() => {
            format!("[{}]", strings.iter().map(quoted).collect::<Vec<_>>().join(", "))
        }
        Some(AttributeProto { int: Some(value), .. }) => value.to_string(),
        Some(AttributeProto { float: Some(value), .. }) => format!("{value:?}"),
        Some(AttributeProto { string: Some(value), .. }) => quoted(value),
        Some(_) => return None,
    };
    (words.len() <= MAX_CHARACTERS).then_some(words)
}

/// A weight's values as raw bytes, wherever they are.
enum RawValues {
    Memory(Bytes),
    File(ExternalRange),
}

impl RawValues {
    fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File(range) => range.length,
        }
    }

    fn chunk<'a>(&'a self, start: u64, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let length = (self.len() - start).min(CHUNK_BYTES as u64) as usize;
        match self {
            Self::Memory(bytes) => Ok(&bytes[start as usize..][..length]),
            Self::File(range) => {
                buffer.resize(length, 0);
                range.read_at(start, buffer)?;
                Ok(buffer)
            }
        }
    }
}

impl OnnxModel {
    /// Whether two weights have the same type, shape and bits, however each is stored.
    pub fn same_weight_bytes(&self, name: &str, other: &OnnxModel, other_name: &str) -> Result<bool> {
        let (ours, theirs) = (self.stored_weight(name)?, other.stored_weight(other_name)?);
        if ours.element_type() != theirs.element_type() || ours.dims() != theirs.dims() {
            return Ok(false);
        }
        let (ours, theirs) = (self.raw_values(name)?, other.raw_values(other_name)?);
        if ours.len() != theirs.len() {
            return Ok(false);
        }
        let (mut our_buffer, mut their_buffer) = (Vec::new(), Vec::new());
        for start in (0..ours.len()).step_by(CHUNK_BYTES) {
            if ours.chunk(start, &mut our_buffer)? != theirs.chunk(start, &mut their_buffer)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn stored_weight(&self, name: &str) -> Result<&Weight> {
        self.index.weights.get(name).ok_or_else(|| self.error(format!("has no weight {name:?}")))
    }

    fn raw_values(&self, name: &str) -> Result<RawValues> {
        if let Weight::Dense(tensor) = self.stored_weight(name)? {
            if tensor.is_external() {
                return self.external_range(tensor).map(RawValues::File);
            }
            if let Some(raw) = tensor.raw_data.as_ref().filter(|raw| !raw.is_empty()) {
                return Ok(RawValues::Memory(raw.clone()));
            }
            // Strings and other types that we cannot decode are compared as they are stored.
            if tensor.layout().is_err() {
                return Ok(RawValues::Memory(tensor.undeclared.concat().into()));
            }
        }
        let values = self.weight(name)?.map(|tensor| Bytes::copy_from_slice(tensor.bytes()));
        Ok(RawValues::Memory(values.unwrap_or_default()))
    }
}
