//! Checking a graph's edges and sorting its nodes.

use std::collections::HashMap;

use accelrig_feeds::{Error, Result};

use super::TfNode;
use crate::order::topological_order;

pub fn sorted(nodes: Vec<TfNode>) -> Result<Vec<TfNode>> {
    let mut positions = HashMap::new();
    for (position, node) in nodes.iter().enumerate() {
        if positions.insert(node.name(), position).is_some() {
            return Err(Error::input(format!("node {:?} is defined twice", node.name())));
        }
    }
    let mut dependencies = vec![Vec::new(); nodes.len()];
    for (reader, node) in nodes.iter().enumerate() {
        for name in node.sources() {
            let source = *positions.get(name).ok_or_else(|| {
                Error::input(format!("node {:?} reads {name:?}, which is no node", node.name()))
            })?;
            // This edge closes a while loop, the one cycle that TensorFlow allows.
            if !nodes[source].op().ends_with("NextIteration") {
                dependencies[reader].push(source);
            }
        }
    }
    let order = topological_order(&dependencies).map_err(|node| {
        Error::input(format!("the graph has a cycle through node {:?}", nodes[node].name()))
    })?;
    let mut unplaced: Vec<Option<TfNode>> = nodes.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|position| unplaced[position].take()).collect())
}
