//! Finding an ONNX model's nodes and tensors by the names that the compiler recorded.

use std::collections::{BTreeSet, HashSet};

use accelrig_feeds::{Result, TensorSpec};

use super::node_names::NodeNames;
use crate::{Network, Node};

/// Operators that keep their input's values and order, which the compiler removes or merges into a Cast.
const VIEWS: [&str; 7] = ["Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity", "Dropout", "Cast"];

pub struct OnnxNames<'a> {
    pub model: &'a dyn Network,
    inputs: Vec<TensorSpec>,
    pub nodes: NodeNames,
}

impl<'a> OnnxNames<'a> {
    /// `recorded` are the names of nodes and operators in the dump and in the compiled model.
    pub fn new(model: &'a dyn Network, recorded: &[&str]) -> Result<Self> {
        Ok(Self { model, inputs: model.inputs()?, nodes: NodeNames::fitting(model, recorded) })
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.nodes.position(name)
    }

    /// For a name that never went through a file name.
    pub fn recorded_position(&self, name: &str) -> Option<usize> {
        self.nodes.recorded_position(name)
    }

    pub fn node(&self, position: usize) -> &'a Node {
        &self.model.nodes()[position]
    }

    pub fn input(&self, name: &str) -> Option<&TensorSpec> {
        self.inputs.iter().find(|input| input.name == name)
    }

    pub fn output_of(&self, node: usize, slot: usize) -> Option<&'a str> {
        self.node(node).outputs().get(slot).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn producer(&self, tensor: &str) -> Option<&'a Node> {
        Some(self.node(self.model.producer(tensor)?))
    }

    /// `tensor`, then each tensor that it is a view of.
    pub fn views<'b>(&'b self, tensor: &'b str) -> impl Iterator<Item = &'b str> {
        std::iter::successors(Some(tensor), |&tensor| {
            let node = self.producer(tensor).filter(|node| VIEWS.contains(&node.op()))?;
            (node.outputs().first()? == tensor).then_some(node.inputs().first()?.as_str())
        })
    }

    /// The nodes among `names` that compute something, in graph order.
    pub fn computing(&self, names: &[String]) -> BTreeSet<usize> {
        let positions = names.iter().filter_map(|name| self.recorded_position(name));
        positions.filter(|&at| self.node(at).op() != "Constant").collect()
    }

    /// The last of `nodes`, if all the others lead to it.
    pub fn only_end(&self, nodes: &BTreeSet<usize>) -> Option<usize> {
        let reads = nodes.iter().flat_map(|&at| self.node(at).reads()).flat_map(|tensor| self.views(tensor));
        let feeding: HashSet<usize> = reads.filter_map(|tensor| self.model.producer(tensor)).collect();
        let last = *nodes.last()?;
        nodes.iter().all(|at| *at == last || feeding.contains(at)).then_some(last)
    }
}
