//! What a model does with an input's values, which decides what random data it can take.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use accelrig_feeds::Dim;

use super::OnnxModel;
use super::proto::{GraphProto, NodeProto, domain, nested_nodes, text};
use super::weight::{Weight, weights_of};

impl OnnxModel {
    /// The size of the smallest table, of those whose size is known, that the input's values index.
    pub fn index_limit(&self, input: &str) -> Option<usize> {
        let tables = Tables::new(self.graph(), self.folder());
        let limits =
            uses(self.graph(), input).into_iter().filter_map(|(node, slot)| tables.limit(node, slot));
        limits.filter(|&limit| limit > 0).min()
    }

    /// Whether the input's values are the divisor of a Div or a Mod, so that zero must be avoided.
    pub fn is_divisor(&self, input: &str) -> bool {
        uses(self.graph(), input).iter().any(|(node, slot)| matches!((node.op(), slot), ("Div" | "Mod", 1)))
    }
}

/// Every node, with its input slot, that the values of `tensor` reach unchanged, in bodies too.
fn uses<'a>(graph: &'a GraphProto, tensor: &'a str) -> Vec<(&'a NodeProto, usize)> {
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
            if preserves_values(node, slot) {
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

/// What is known about shapes without running the model.
struct Tables<'a> {
    folder: &'a Path,
    weights: HashMap<&'a str, Weight>,
    input_shapes: HashMap<&'a str, Vec<Dim>>,
    /// From a tensor to the one that it is an element-wise conversion of.
    converted_from: HashMap<&'a str, &'a str>,
}

impl<'a> Tables<'a> {
    fn new(graph: &'a GraphProto, folder: &'a Path) -> Self {
        let inputs = graph.inputs.iter();
        let conversions = nested_nodes(&graph.nodes).into_iter().filter(|node| {
            matches!(node.op(), "Cast" | "CastLike" | "Identity" | "QuantizeLinear" | "DequantizeLinear")
        });
        Self {
            folder,
            weights: graph.with_bodies().flat_map(weights_of).collect(),
            input_shapes: inputs
                .filter_map(|input| Some((text(&input.name), input.tensor_type()?.dims()?)))
                .collect(),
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

    fn shape(&self, node: &'a NodeProto, slot: usize) -> Option<Vec<Option<usize>>> {
        let source = self.source(node, slot)?;
        Some(match self.weights.get(source) {
            Some(weight) => weight.dims().iter().map(|&size| size.try_into().ok()).collect(),
            None => self.input_shapes.get(source)?.iter().map(Dim::fixed).collect(),
        })
    }

    fn size(&self, node: &'a NodeProto, slot: usize, axis: i64) -> Option<usize> {
        let shape = self.shape(node, slot)?;
        let axis = if axis < 0 { axis + shape.len() as i64 } else { axis };
        *shape.get(usize::try_from(axis).ok()?)?
    }

    /// The size of what the node's input at `slot` indexes.
    fn limit(&self, node: &'a NodeProto, slot: usize) -> Option<usize> {
        let attribute = |name| node.int_attribute(name).unwrap_or(0);
        let is_standard = domain(&node.domain).is_empty();
        match (node.op(), slot) {
            ("Gather" | "GatherElements" | "Scatter" | "ScatterElements", 1) => {
                self.size(node, 0, attribute("axis"))
            }
            ("GatherBlockQuantized", 1) => self.size(node, 0, attribute("gather_axis")),
            ("GatherND" | "ScatterND", 1) => {
                let indexed_axes = self.size(node, 1, -1).unwrap_or(usize::MAX);
                let batch_axes = attribute("batch_dims").try_into().ok()?;
                self.shape(node, 0)?.into_iter().skip(batch_axes).take(indexed_axes).flatten().min()
            }
            ("OneHot", 0) => Some(self.weights.get(self.source(node, 1)?)?.scalar(self.folder)? as usize),
            ("EmbedLayerNormalization" | "QEmbedLayerNormalization", 0) => self.size(node, 2, 0),
            ("EmbedLayerNormalization" | "QEmbedLayerNormalization", 1) => self.size(node, 4, 0),
            ("EmbedLayerNormalization", 8) => self.size(node, 3, 0),
            ("RotaryEmbedding", 3) if is_standard => self.size(node, 1, 0),
            ("RotaryEmbedding", 1) if !is_standard => self.size(node, 2, 0),
            ("NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss", 1) => self.size(node, 0, 1),
            ("RoiAlign", 2) => self.size(node, 0, 0),
            ("ArrayFeatureExtractor", 1) => self.size(node, 0, -1),
            _ => None,
        }
    }
}
