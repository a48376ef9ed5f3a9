//! A frozen TensorFlow graph as a [`Network`].

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use accelrig_feeds::{DType, Result, Tensor, TensorSpec};

use super::{Network, NetworkFormat};
use crate::onnx::{Outline, OutlineNode, OutlineWeight};
use crate::{Node, OnnxModel, TfGraph, TfNode};

/// The inside of a branch or loop has no one value for each tensor, so it counts as part of the `Merge` or
/// `Exit` that ends it. Constants are weights, not nodes.
pub struct TfNetwork {
    graph: TfGraph,
    /// Kept for its index of nodes and weights alone.
    wiring: OnnxModel,
}

impl TfNetwork {
    pub fn new(graph: TfGraph) -> Result<Self> {
        Ok(Self { wiring: graph.outline()?, graph })
    }
}

impl Network for TfNetwork {
    fn format(&self) -> NetworkFormat<'_> {
        NetworkFormat::TensorFlow(&self.graph)
    }

    fn nodes(&self) -> &[Node] {
        self.wiring.nodes()
    }

    fn producer(&self, tensor: &str) -> Option<usize> {
        self.wiring.producer(tensor)
    }

    fn nodes_between(&self, outputs: &[String], available: &dyn Fn(&str) -> bool) -> Vec<usize> {
        self.wiring.nodes_between(outputs, available)
    }

    fn inputs(&self) -> Result<Vec<TensorSpec>> {
        self.wiring.inputs()
    }

    fn outputs(&self) -> Result<Vec<TensorSpec>> {
        self.wiring.outputs()
    }

    fn output_names(&self) -> Vec<&str> {
        self.wiring.output_names()
    }

    fn weight_names(&self) -> Vec<&str> {
        self.wiring.weight_names()
    }

    fn is_weight(&self, name: &str) -> bool {
        self.wiring.is_weight(name)
    }

    fn weight(&self, name: &str) -> Result<Option<Tensor>> {
        self.wiring.weight(name)
    }

    fn float_type(&self) -> Option<DType> {
        self.wiring.float_type()
    }

    fn is_quantised(&self) -> bool {
        self.wiring.is_quantised()
    }

    fn folder(&self) -> &Path {
        self.wiring.folder()
    }

    fn sha256(&self) -> String {
        self.wiring.sha256()
    }
}

impl TfGraph {
    /// The nodes, tensors and weights under their own names, with no attributes. Use [`TfNetwork`] instead.
    #[doc(hidden)]
    pub fn outline(&self) -> Result<OnnxModel> {
        let mut outline =
            Outline { inputs: self.inputs()?, outputs: self.output_names(), ..Outline::default() };
        let mut weights = HashMap::<String, OutlineWeight>::new();
        for (index, node) in self.nodes().iter().enumerate().filter(|(index, _)| !self.is_nested(*index)) {
            let outputs: Vec<_> = self.outputs_of(index).collect();
            if let Some(spec) = node.constant_spec() {
                let values = node.constant().map_err(|error| error.context(self.origin.display()))?;
                weights.insert(spec.name, OutlineWeight::new(values));
            } else if let ("Identity", [source], [name]) = (node.op(), node.inputs(), &outputs[..])
                && let Some(weight) = weights.get(source).filter(|_| !outline.outputs.contains(name))
            {
                // Freezing leaves such a `read` behind each variable. The operator that uses it answers for it.
                weights.insert(name.clone(), weight.clone());
            } else if !node.is_placeholder() && node.op() != "Const" && !outputs.is_empty() {
                let (name, op) = (node.name().into(), node.op().into());
                outline.nodes.push(OutlineNode { name, op, inputs: self.outer_reads(node), outputs });
            }
        }
        let reads = outline.nodes.iter().flat_map(|node| &node.inputs);
        outline.weights = reads.filter_map(|name| weights.remove_entry(name)).collect();
        outline.into_model(Arc::new(self.clone()), &self.origin)
    }

    /// A constant that no [`Tensor`](accelrig_feeds::Tensor) can hold, such as a string.
    fn is_opaque_constant(&self, tensor: &str) -> bool {
        let node = self.producer(tensor).map(|node| &self.nodes()[node]);
        node.is_some_and(|node| node.op() == "Const" && node.constant_spec().is_none())
    }

    fn outer_reads(&self, node: &TfNode) -> Vec<String> {
        let (mut reads, mut entered) = (Vec::new(), HashSet::new());
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            for name in node.inputs().iter().chain(self.guards(node)) {
                match self.producer(name).filter(|&source| self.is_nested(source)) {
                    Some(source) => pending.extend(entered.insert(source).then(|| &self.nodes()[source])),
                    None if self.is_opaque_constant(name) => {}
                    None => reads.push(name.clone()),
                }
            }
        }
        reads
    }
}
