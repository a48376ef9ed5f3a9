//! What a model does with an input's values, which decides what random data it can take.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use accelrig_feeds::Dim;

use super::OnnxModel;
use super::proto::{GraphProto, NodeProto, ValueInfoProto, domain, nested_nodes, text};
use super::weight::{Weight, weights_of};

/// How far an axis of a table reaches.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Extent {
    Fixed(usize),
    /// As far as this axis of this input, which the model leaves open.
    OfInput(String, usize),
    Unknown,
}

impl Extent {
    fn fixed(&self) -> Option<usize> {
        if let Self::Fixed(size) = self { Some(*size) } else { None }
    }
}

impl OnnxModel {
    /// The size of the smallest table, of those whose size is known, that the input's values index.
    pub fn index_limit(&self, input: &str) -> Option<usize> {
        self.indexed_axes(input).iter().filter_map(Extent::fixed).filter(|&limit| limit > 0).min()
    }

    /// Every axis that the input's values index.
    pub fn indexed_axes(&self, input: &str) -> Vec<Extent> {
        let tables = Tables::new(self.graph(), self.folder());
        uses(self.graph(), input, preserves_values)
            .into_iter()
            .flat_map(|(node, slot)| tables.limits(node, slot))
            .collect()
    }

    /// An operator whose amount of work, or the size of whose result, depends on the input's values.
    pub fn steered_by<'a>(&'a self, input: &'a str) -> Option<&'a str> {
        let depends = |node: &NodeProto, slot| {
            !matches!((node.op(), slot), ("Shape" | "Size" | "EyeLike", _) | ("CastLike", 1))
        };
        let mut readers = uses(self.graph(), input, depends).into_iter();
        readers.find(|&(node, slot)| steers(node, slot)).map(|(node, _)| node.op())
    }

    /// Whether the input's values are the divisor of a Div or a Mod, so that zero must be avoided.
    pub fn is_divisor(&self, input: &str) -> bool {
        uses(self.graph(), input, preserves_values)
            .iter()
            .any(|(node, slot)| matches!((node.op(), slot), ("Div" | "Mod", 1)))
    }
}

/// Every node, with its input slot, that `tensor` reaches through the nodes that `pass` it on, in bodies too.
fn uses<'a>(
    graph: &'a GraphProto,
    tensor: &'a str,
    pass: fn(&NodeProto, usize) -> bool,
) -> Vec<(&'a NodeProto, usize)> {
    let mut readers: HashMap<&str, Vec<(&NodeProto, usize)>> = HashMap::new();
    for node in nested_nodes(&graph.nodes) {
        for (slot, name) in node.inputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            readers.entry(name).or_default().push((node, slot));
        }
    }
    let mut found = Vec::new();
    let mut carriers = vec![tensor];
    while let Some(carrier) = carriers.pop() {
        for (node, slot) in readers.remove(carrier).unwrap_or_default() {
            found.push((node, slot));
            if pass(node, slot) {
                carriers.extend(node.outputs.iter().map(String::as_str));
            }
        }
    }
    found
}

fn preserves_values(node: &NodeProto, slot: usize) -> bool {
    match node.op() {
        "Cast" | "CastLike" | "Identity" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Transpose"
        | "Expand" | "Tile" | "Pad" | "Slice" | "Split" | "Compress" | "Gather" | "GatherElements"
        | "GatherND" => slot == 0,
        "Where" => slot > 0,
        "Concat" => true,
        _ => false,
    }
}

fn steers(node: &NodeProto, slot: usize) -> bool {
    match node.op() {
        "NonZero" | "NonMaxSuppression" | "Unique" | "Range" | "ConstantOfShape" | "If" => true,
        "BeamSearch" | "GreedySearch" | "Sampling" | "WhisperBeamSearch" => true,
        "Loop" => slot < 2,
        "Compress" | "TopK" | "Tile" | "Expand" | "Pad" => slot == 1,
        "Slice" | "Resize" => slot > 0,
        "RNN" | "GRU" | "LSTM" => slot == 4,
        _ => false,
    }
}

/// What is known about shapes without running the model.
struct Tables<'a> {
    folder: &'a Path,
    weights: HashMap<&'a str, Weight>,
    /// Of the inputs, and of the other tensors whose shapes the model states.
    stated: HashMap<&'a str, Vec<Extent>>,
    /// From a tensor to the one that it is an element-wise conversion of.
    converted_from: HashMap<&'a str, &'a str>,
}

impl<'a> Tables<'a> {
    fn new(graph: &'a GraphProto, folder: &'a Path) -> Self {
        let dims = |value: &'a Arc<ValueInfoProto>| Some((text(&value.name), value.tensor_type()?.dims()?));
        let inputs = Vec::from_iter(graph.inputs.iter().filter_map(dims));
        let extent = |tensor: &str, axis: usize, dim: &Dim| {
            let is_that_axis = |input: &str, at: usize, other: &Dim| match dim {
                Dim::Named(_) => other == dim,
                _ => (input, at) == (tensor, axis),
            };
            let in_input = |(input, dims): &(&str, Vec<Dim>)| {
                (0..dims.len())
                    .find(|&at| is_that_axis(input, at, &dims[at]))
                    .map(|at| Extent::OfInput((*input).into(), at))
            };
            dim.fixed()
                .map(Extent::Fixed)
                .or_else(|| inputs.iter().find_map(in_input))
                .unwrap_or(Extent::Unknown)
        };
        let extents = |(name, dims): (&'a str, Vec<Dim>)| {
            (name, dims.iter().enumerate().map(|(axis, dim)| extent(name, axis, dim)).collect())
        };
        let conversions = nested_nodes(&graph.nodes).into_iter().filter(|node| {
            matches!(node.op(), "Cast" | "CastLike" | "Identity" | "QuantizeLinear" | "DequantizeLinear")
        });
        Self {
            folder,
            weights: graph.with_bodies().flat_map(weights_of).collect(),
            stated: graph.intermediates.iter().chain(&graph.inputs).filter_map(dims).map(extents).collect(),
            converted_from: conversions
                .filter_map(|node| Some((node.outputs.first()?.as_str(), node.input(0)?)))
                .collect(),
        }
    }

    /// The tensor that the node's input at `slot` is, before any conversions.
    fn source(&self, node: &'a NodeProto, slot: usize) -> Option<&'a str> {
        // Bodies are not checked for cycles.
        let mut seen = HashSet::new();
        let chain = std::iter::successors(node.input(slot), |name| self.converted_from.get(name).copied());
        chain.take_while(|name| seen.insert(*name)).last()
    }

    fn shape(&self, node: &'a NodeProto, slot: usize) -> Option<Vec<Extent>> {
        let source = self.source(node, slot)?;
        let extent = |&size: &i64| size.try_into().map_or(Extent::Unknown, Extent::Fixed);
        let of_weight = self.weights.get(source).map(|weight| weight.dims().iter().map(extent).collect());
        of_weight.or_else(|| self.stated.get(source).cloned())
    }

    fn size(&self, node: &'a NodeProto, slot: usize, axis: i64) -> Extent {
        let shape = self.shape(node, slot).unwrap_or_default();
        let axis = if axis < 0 { axis + shape.len() as i64 } else { axis };
        usize::try_from(axis).ok().and_then(|axis| shape.get(axis)).cloned().unwrap_or(Extent::Unknown)
    }

    /// The axes that the node's input at `slot` indexes.
    fn limits(&self, node: &'a NodeProto, slot: usize) -> Vec<Extent> {
        let attribute = |name| node.int_attribute(name).unwrap_or(0);
        let is_standard = domain(&node.domain).is_empty();
        vec![match (node.op(), slot) {
            ("Gather" | "GatherElements" | "Scatter" | "ScatterElements", 1) => {
                self.size(node, 0, attribute("axis"))
            }
            ("GatherBlockQuantized", 1) => self.size(node, 0, attribute("gather_axis")),
            ("GatherND" | "ScatterND", 1) => {
                let indexed_axes = self.size(node, 1, -1).fixed().unwrap_or(usize::MAX);
                let axes =
                    self.shape(node, 0).map(|shape| shape.into_iter().skip(attribute("batch_dims") as usize));
                return axes.map_or(vec![Extent::Unknown], |axes| axes.take(indexed_axes).collect());
            }
            ("OneHot", 0) => {
                let depth = self.source(node, 1).and_then(|name| self.weights.get(name)?.scalar(self.folder));
                depth.map_or(Extent::Unknown, |depth| Extent::Fixed(depth as usize))
            }
            ("EmbedLayerNormalization" | "QEmbedLayerNormalization", 0) => self.size(node, 2, 0),
            ("EmbedLayerNormalization" | "QEmbedLayerNormalization", 1) => self.size(node, 4, 0),
            ("EmbedLayerNormalization", 8) => self.size(node, 3, 0),
            ("RotaryEmbedding", 3) if is_standard => self.size(node, 1, 0),
            ("RotaryEmbedding", 1) if !is_standard => self.size(node, 2, 0),
            ("NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss", 1) => self.size(node, 0, 1),
            ("RoiAlign", 2) => self.size(node, 0, 0),
            ("ArrayFeatureExtractor", 1) => self.size(node, 0, -1),
            _ => return Vec::new(),
        }]
    }
}
