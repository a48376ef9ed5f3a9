//! What a model says about itself, for listings.

use std::fmt::Debug;
use std::sync::Arc;

use accelrig_feeds::{DType, Dim};
use bytes::Bytes;

use super::proto::{AttributeProto, GraphProto, TypeProto, domain, nested_nodes, text};
use super::types::type_name;
use super::weight::{Weight, weights_of};
use super::{Node, OnnxModel};

/// What a model states about one value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stated {
    /// Such as `float32`, `string` or `sequence`.
    pub type_name: String,
    /// `None` for a type that a tensor of ours cannot hold.
    pub dtype: Option<DType>,
    /// `None` where the rank is not stated, or the value is no tensor.
    pub dims: Option<Vec<Dim>>,
    pub is_tensor: bool,
}

impl OnnxModel {
    /// The header's fields, each with a title.
    pub fn metadata(&self) -> Vec<(&'static str, String)> {
        let proto = &self.proto;
        let opsets = proto.opsets.iter().map(|opset| {
            let name = Some(domain(&opset.domain)).filter(|name| !name.is_empty()).unwrap_or("ai.onnx");
            format!("{name} {}", opset.version.unwrap_or_default())
        });
        let lossy =
            |bytes: &Option<Bytes>| String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()).into();
        vec![
            ("ONNX version", format!("opset {}", Vec::from_iter(opsets).join(", "))),
            ("IR version", proto.ir_version.unwrap_or_default().to_string()),
            ("Producer name", lossy(&proto.producer_name)),
            ("Producer version", lossy(&proto.producer_version)),
            ("Model version", proto.model_version.unwrap_or_default().to_string()),
            ("Graph name", text(&self.graph().name).into()),
        ]
    }

    /// The type of every node, those in the bodies of If, Loop and Scan included, after any domain.
    pub fn operator_types(&self) -> Vec<String> {
        let nodes = nested_nodes(&self.graph().nodes).into_iter();
        nodes
            .map(|node| format!("{}.{}", domain(&node.domain), node.op()).trim_start_matches('.').into())
            .collect()
    }

    /// The number of elements in each initializer and Constant node, those in bodies included.
    pub fn weight_sizes(&self) -> Vec<u64> {
        self.graph().with_bodies().flat_map(weights_of).map(|(_, weight)| weight.element_count()).collect()
    }

    /// `None` if the model does not state the value's type.
    pub fn stated(&self, name: &str) -> Option<Stated> {
        let stated = self.stated_type(name)?;
        let kind = match &*stated {
            TypeProto { tensor: Some(tensor), .. } => {
                let code = tensor.element_type.filter(|&code| code != 0)?;
                let (dtype, dims) = (DType::from_onnx_code(code), tensor.dims());
                return Some(Stated { type_name: type_name(code), dtype, dims, is_tensor: true });
            }
            TypeProto { sequence: Some(_), .. } => "sequence",
            TypeProto { map: Some(_), .. } => "map",
            TypeProto { optional: Some(_), .. } => "optional",
            TypeProto { sparse_tensor: Some(_), .. } => "sparse tensor",
            _ => return None,
        };
        Some(Stated { type_name: kind.into(), dtype: None, dims: None, is_tensor: false })
    }

    pub(super) fn stated_type(&self, name: &str) -> Option<Arc<TypeProto>> {
        self.index.weights.get(name).map(Weight::value_type).or_else(|| self.index.types.get(name).cloned())
    }
}

impl Node {
    /// Each attribute's name, and its value as short text.
    pub fn attributes(&self) -> Vec<(String, String)> {
        self.proto
            .attributes
            .iter()
            .map(|attribute| (text(&attribute.name).into(), attribute_text(attribute)))
            .collect()
    }
}

fn attribute_text(attribute: &AttributeProto) -> String {
    let string = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
    let tensor = |weight: Weight| {
        format!("tensor {} {:?}", type_name(weight.element_type().unwrap_or_default()), weight.dims())
    };
    let body =
        |graph: &Arc<GraphProto>| format!("graph {:?} of {} nodes", text(&graph.name), graph.nodes.len());
    let AttributeProto { floats, ints, strings, .. } = attribute;
    let others = attribute.tensors.len() + attribute.sparse_tensors.len() + attribute.graphs.len();
    let present = [
        attribute.float.map(|value| format!("{value:?}")),
        attribute.int.map(|value| value.to_string()),
        attribute.string.as_ref().map(string),
        attribute.tensor.clone().map(Weight::Dense).map(tensor),
        attribute.sparse_tensor.clone().map(Weight::Sparse).map(tensor),
        attribute.graph.as_ref().map(body),
        attribute.type_value.as_ref().map(|_| "a type".into()),
        list(floats),
        list(ints),
        list(&Vec::from_iter(strings.iter().map(string))),
        (others > 0).then(|| format!("a list of {others}")),
    ];
    // Writers that follow proto3 leave out a zero or an empty string. The kinds are float, int and string.
    let absent = || match attribute.kind {
        Some(1) => "0.0",
        Some(2) => "0",
        Some(3) => "",
        _ => "[]",
    };
    present.into_iter().flatten().next().unwrap_or_else(|| absent().into())
}

fn list(values: &[impl Debug]) -> Option<String> {
    const SHOWN: usize = 32;
    match values.len() {
        0 => None,
        1..=SHOWN => Some(format!("{values:?}")),
        count => Some(format!("{:?} and {} more", &values[..SHOWN], count - SHOWN)),
    }
}
