//! Some nodes of a model, with the values that they read.

use std::collections::HashMap;
use std::sync::Arc;

use accelrig_feeds::{Error, Result, Tensor};
use accelrig_graph::{Network, Node};

use super::{Executor, Named};

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub graph: &'a dyn Network,
    pub executor: &'a Executor,
    /// In graph order.
    pub nodes: &'a [usize],
    pub inputs: &'a Named,
    pub outputs: &'a [String],
}

impl<'a> Part<'a> {
    pub fn operators(self) -> impl Iterator<Item = &'a Node> + Clone {
        self.nodes.iter().map(|&node| &self.graph.nodes()[node])
    }

    /// The operator that gives the outputs.
    pub fn last(self) -> &'a Node {
        &self.graph.nodes()[self.nodes[self.nodes.len() - 1]]
    }

    pub fn reads(self) -> impl Iterator<Item = &'a String> + Clone {
        self.operators().flat_map(Node::reads)
    }

    pub fn run(&self) -> Result<Named> {
        self.executor.run(self.graph, self.nodes, self.inputs, self.outputs)
    }

    /// An input or a weight.
    pub fn operand(&self, name: &str) -> Option<Arc<Tensor>> {
        let input = self.inputs.iter().find(|it| it.0 == name).map(|it| it.1.clone());
        input.or_else(|| self.graph.weight(name).ok()?.map(Arc::new))
    }

    /// The inputs and the float weights, which the caller may then change.
    pub fn float_operands(&self) -> Named {
        let mut operands = self.inputs.clone();
        for name in self.reads() {
            if operands.iter().all(|it| it.0 != *name) {
                let weight = self.operand(name).filter(|it| it.dtype().is_float());
                operands.extend(weight.map(|it| (name.clone(), it)));
            }
        }
        operands
    }

    /// Computes the outputs by calling `step` on one node at a time. A node whose result is no tensor, such as a
    /// sequence, joins the step of its reader.
    pub fn trace(&self, mut step: impl FnMut(Part) -> Result<Named>) -> Result<Named> {
        let (graph, mut failure) = (self.graph, None);
        let reads = |node: usize| graph.nodes()[node].reads().iter();
        let last_readers: HashMap<_, _> =
            self.nodes.iter().flat_map(|&node| reads(node).map(move |name| (name, node))).collect();
        let mut held: HashMap<_, _> = self.inputs.iter().cloned().collect();
        for &node in self.nodes {
            let is_needed = |name: &&String| last_readers.contains_key(name) || self.outputs.contains(name);
            let outputs = graph.nodes()[node].outputs().iter().filter(is_needed);
            let outputs =
                Vec::from_iter(outputs.filter(|it| !graph.is_weight(it) && !held.contains_key(*it)).cloned());
            let nodes = graph.nodes_between(&outputs, &|name| held.contains_key(name));
            let mut inputs = Named::new();
            for name in nodes.iter().flat_map(|&node| reads(node)) {
                let tensor = held.get(name).filter(|_| inputs.iter().all(|it| it.0 != *name));
                inputs.extend(tensor.map(|it| (name.clone(), it.clone())));
            }
            if !nodes.is_empty() {
                match step(Part { nodes: &nodes, inputs: &inputs, outputs: &outputs, ..*self }) {
                    Ok(results) => held.extend(results),
                    Err(error) => {
                        let unsupported = self.executor.unsupported_outputs(graph, &nodes, &inputs, &outputs);
                        if unsupported.is_ok_and(|it| !it.is_empty()) {
                            failure = Some(error)
                        } else {
                            return Err(error);
                        }
                    }
                }
            }
            let is_done = |name: &&String| last_readers[name] == node && !self.outputs.contains(name);
            reads(node).filter(|it| failure.is_none() && is_done(it)).for_each(|it| drop(held.remove(it)));
        }
        let result =
            |name: &String| Some((name.clone(), held.get(name).cloned().or_else(|| self.operand(name))?));
        let outputs = self.outputs.iter().map(result).collect::<Option<_>>();
        outputs.ok_or_else(|| failure.unwrap_or_else(|| Error::input("an input is missing")))
    }
}
