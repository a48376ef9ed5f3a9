//! Checking a graph's edges and sorting its nodes.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use accelrig_feeds::{Error, Result};

use super::TfNode;

/// Always takes the earliest node that is ready, so a sorted file keeps its order.
pub fn sorted(nodes: Vec<TfNode>) -> Result<Vec<TfNode>> {
    let mut positions = HashMap::new();
    for (position, node) in nodes.iter().enumerate() {
        if positions.insert(node.name(), position).is_some() {
            return Err(Error::input(format!("node {:?} is defined twice", node.name())));
        }
    }
    let mut waiting_for = vec![0_usize; nodes.len()];
    let mut readers = vec![Vec::new(); nodes.len()];
    for (reader, node) in nodes.iter().enumerate() {
        for name in node.sources() {
            let source = *positions.get(name).ok_or_else(|| {
                Error::input(format!("node {:?} reads {name:?}, which is no node", node.name()))
            })?;
            // This edge closes a while loop, the one cycle that TensorFlow allows.
            if !nodes[source].op().ends_with("NextIteration") {
                waiting_for[reader] += 1;
                readers[source].push(reader);
            }
        }
    }
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&node| waiting_for[node] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &reader in &readers[node] {
            waiting_for[reader] -= 1;
            if waiting_for[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    if let Some(stuck) = waiting_for.iter().position(|&count| count > 0) {
        return Err(Error::input(format!(
            "the graph has a cycle at or before node {:?}",
            nodes[stuck].name()
        )));
    }
    let mut unplaced: Vec<Option<TfNode>> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|position| unplaced[position].take()).collect())
}
