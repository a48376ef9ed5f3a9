//! The tensors that nodes further down a graph still need.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use accelrig_feeds::Tensor;
use accelrig_graph::Network;

use super::Named;

/// Where a tensor is missing, its producer's inputs are kept instead, so that it can be computed again.
pub struct Live<'a> {
    model: &'a dyn Network,
    held: HashMap<&'a str, Arc<Tensor>>,
    /// For each tensor, the nodes that may still need it.
    readers: HashMap<&'a str, usize>,
    /// For each node that has been passed, its missing outputs that still have readers.
    missing: HashMap<usize, usize>,
}

impl<'a> Live<'a> {
    pub fn new(model: &'a dyn Network, inputs: &Named) -> Self {
        let mut readers = HashMap::<&str, usize>::new();
        for name in model.nodes().iter().flat_map(|node| node.reads()) {
            *readers.entry(name).or_default() += 1;
        }
        let read = inputs
            .iter()
            .filter_map(|(name, tensor)| Some((*readers.get_key_value(name.as_str())?.0, tensor.clone())));
        Self { model, held: read.collect(), readers, missing: HashMap::new() }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Tensor>> {
        self.held.get(name)
    }

    /// Changes the value of a tensor that is held.
    pub fn replace(&mut self, name: &str, tensor: Arc<Tensor>) {
        self.held.get_mut(name).into_iter().for_each(|held| *held = tensor.clone());
    }

    /// Moves past `node`, whose outputs these are by slot.
    pub fn advance(&mut self, node: usize, outputs: &[Option<Arc<Tensor>>]) {
        let model = self.model;
        for (name, tensor) in model.nodes()[node].outputs().iter().zip(outputs) {
            match tensor {
                _ if !self.readers.contains_key(name.as_str()) => {}
                Some(tensor) => drop(self.held.insert(name, tensor.clone())),
                None => *self.missing.entry(node).or_default() += 1,
            }
        }
        let mut finished = if self.missing.contains_key(&node) { vec![] } else { vec![node] };
        while let Some(node) = finished.pop() {
            for name in model.nodes()[node].reads() {
                let readers = self.readers.entry(name).or_default();
                *readers -= 1;
                if *readers > 0 || self.held.remove(name.as_str()).is_some() {
                    continue;
                }
                if let Some((producer, left)) =
                    model.producer(name).and_then(|it| Some((it, self.missing.get_mut(&it)?)))
                {
                    *left -= 1;
                    finished.extend((*left == 0).then_some(producer));
                }
            }
        }
    }

    /// The fewest nodes that compute `outputs` from what is held, and the held tensors that they read.
    /// The values of Constant nodes are left to the model.
    pub fn subgraph(&self, outputs: &[String]) -> (Vec<usize>, Named) {
        let nodes = self.model.nodes_between(outputs, &|name| self.held.contains_key(name));
        let mut seen = HashSet::new();
        let reads = nodes.iter().flat_map(|&node| self.model.nodes()[node].reads());
        let reads = reads.filter(|name| !self.model.is_weight(name) && seen.insert(*name));
        let inputs = reads.filter_map(|name| Some((name.clone(), self.get(name)?.clone()))).collect();
        (nodes, inputs)
    }
}
