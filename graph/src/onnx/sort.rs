//! Sorting the bodies of If, Loop and Scan, and local functions, as well as the main graph.

use std::collections::HashMap;
use std::sync::Arc;

use accelrig_feeds::Result;

use super::OnnxModel;
use super::node::reads_of;
use super::proto::{ModelProto, NodeProto};
use crate::order::topological_order;

impl OnnxModel {
    /// Like [`sorted`](Self::sorted), at every depth, which is what onnx's checker demands.
    pub fn sorted_throughout(&self) -> Result<Self> {
        let sorted = self.sorted();
        if self.proto.functions.is_empty() && self.graph().with_bodies().count() == 1 {
            return Ok(sorted);
        }
        let mut proto = ModelProto::clone(&sorted.proto);
        let main = proto.graph.iter_mut().map(|graph| &mut Arc::make_mut(graph).nodes);
        let functions = proto.functions.iter_mut().map(|function| &mut Arc::make_mut(function).nodes);
        main.chain(functions).try_for_each(sort).map_err(|op| {
            self.error(format!("a body or function has a cycle through a node of type {op:?}"))
        })?;
        Self::from_proto(proto, &self.origin)
    }
}

/// Fails with the type of a node on a cycle.
fn sort(nodes: &mut Vec<Arc<NodeProto>>) -> std::result::Result<(), String> {
    for node in nodes.iter_mut().filter(|node| node.bodies().next().is_some()) {
        for attribute in Arc::make_mut(node).attributes.iter_mut().map(Arc::make_mut) {
            let mut bodies = attribute.graph.iter_mut().chain(&mut attribute.graphs);
            bodies.try_for_each(|body| sort(&mut Arc::make_mut(body).nodes))?;
        }
    }
    let outputs =
        nodes.iter().zip(0..).flat_map(|(node, at)| node.outputs.iter().map(move |name| (&**name, at)));
    let producers: HashMap<&str, usize> = outputs.collect();
    let sources = |node| reads_of(node).iter().filter_map(|name| producers.get(name).copied()).collect();
    let dependencies: Vec<_> = nodes.iter().map(Arc::as_ref).map(sources).collect();
    let order = topological_order(&dependencies).map_err(|node| nodes[node].op().to_owned())?;
    *nodes = order.into_iter().map(|node| Arc::clone(&nodes[node])).collect();
    Ok(())
}
