//! ONNX models: parsed, described, sorted, cut and written again.

use std::path::Path;

use accelrig_graph::{Node, OnnxModel};

use crate::accepted;

/// A sparse weight may rightly be far larger than its file, and loading it would only slow the search.
const MOST_LOADED_ELEMENTS: u64 = 1 << 16;
const MOST_CUTS: usize = 6;

pub fn check(path: &Path) {
    let Some(model) = accepted(OnnxModel::open(path)) else { return };
    let parse = |model: &OnnxModel| OnnxModel::from_bytes(model.to_bytes(), path);
    let _ = (model.metadata(), model.operator_types(), model.float_type(), model.is_quantised());
    accepted(model.outputs());
    let inputs = accepted(model.inputs()).unwrap_or_default();
    for input in &inputs {
        let _ = (model.index_limit(&input.name), model.is_divisor(&input.name), model.stated(&input.name));
    }
    if model.weight_sizes().iter().all(|&elements| elements <= MOST_LOADED_ELEMENTS) {
        for name in model.weight_names() {
            accepted(model.weight(name));
            accepted(model.same_weight_bytes(name, &model, name));
        }
    }

    // An edit that changes nothing, after which the model is encoded and not copied.
    let written = parse(&model.sorted().exposing(&[])).unwrap();
    assert_eq!(written.nodes().len(), model.nodes().len());
    for (position, (node, again)) in model.nodes().iter().zip(written.nodes()).enumerate() {
        assert_eq!(
            (node.name(), node.reads(), node.outputs()),
            (again.name(), again.reads(), again.outputs())
        );
        assert_eq!((node.attributes(), node.differences(again)), (again.attributes(), Vec::new()));
        assert!(node.reads().iter().filter_map(|name| model.producer(name)).all(|source| source < position));
    }
    if let Some(sorted) = accepted(model.sorted_throughout()) {
        parse(&sorted).unwrap();
    }

    for outputs in model.nodes().iter().rev().take(MOST_CUTS).map(Node::outputs) {
        let nodes = model.nodes_between(outputs, |_| false);
        let cuts = [
            model.cut(&nodes, &inputs, outputs),
            model.extract(&model.inputs_needed(outputs, &[]), outputs, &[]),
            model.skeleton(outputs, &[]),
        ];
        for cut in cuts.into_iter().filter_map(accepted) {
            assert_eq!(cut.output_names(), outputs);
            accepted(parse(&cut));
        }
    }
}
