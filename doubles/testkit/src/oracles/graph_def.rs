//! Frozen TensorFlow graphs: parsed, listed, outlined and cut.

use std::path::Path;

use accelrig_graph::{TfGraph, TfNode, is_graph_def};

use crate::accepted;

/// One value may rightly stand for a whole constant, and filling that in would only slow the search.
const MOST_LOADED_BYTES: usize = 1 << 18;
const MOST_CUTS: usize = 4;

pub fn check(path: &Path) {
    is_graph_def(path);
    let Some(graph) = accepted(TfGraph::open(path)) else { return };
    let _ = (graph.float_type(), graph.producer_version());
    for (position, node) in graph.nodes().iter().enumerate() {
        node.attributes().for_each(|(_, value)| drop(value.to_string()));
        assert_eq!(graph.producer(&format!("{}:0", node.name())), Some(position));
    }
    let constants = graph.nodes().iter().filter_map(TfNode::constant_spec);
    let mut sizes = constants.filter_map(|spec| spec.dtype.bytes_for(&spec.fixed_shape()?));
    let outputs = graph.output_names();
    if sizes.all(|bytes| bytes <= MOST_LOADED_BYTES) && outputs.len() < 100 {
        accepted(graph.outline());
    }
    let inputs = accepted(graph.inputs()).unwrap_or_default();
    for output in outputs.chunks(1).take(MOST_CUTS) {
        let Some(cut) = accepted(graph.cut(&inputs, output)) else { continue };
        assert!(cut.inputs.iter().chain(&cut.outputs).all(|name| cut.graph.producer(name).is_some()));
        accepted(cut.with_outputs_as_ends());
    }
}
