//! The units of a QDQ model: an operator between its DequantizeLinear and QuantizeLinear nodes.
//! An NPU runs each as one integer kernel, but in floats once a tensor inside it is exposed.

use std::collections::{HashMap, HashSet};

use accelrig_graph::{Network, Node};

/// The float tensors that exist only inside units.
pub fn inner_tensors(model: &dyn Network) -> HashSet<&str> {
    let mut readers = HashMap::<&str, Vec<&Node>>::new();
    for node in model.nodes() {
        node.reads().iter().for_each(|name| readers.entry(name).or_default().push(node));
    }
    let (outputs, mut inner) = (model.output_names(), HashSet::new());
    // Backwards, since an activation before the quantiser belongs to the unit too.
    for node in model.nodes().iter().rev() {
        for name in node.outputs().iter().map(String::as_str).filter(|name| !outputs.contains(name)) {
            let quantises = |reader: &&Node| match reader.op() {
                "QuantizeLinear" => reader.inputs().first().is_some_and(|input| input == name),
                "Relu" | "Clip" => reader.outputs().iter().all(|output| inner.contains(output.as_str())),
                _ => false,
            };
            let is_quantised = readers.get(name).is_some_and(|all| all.iter().all(quantises));
            if node.op() == "DequantizeLinear" || is_quantised && !model.is_weight(name) {
                inner.insert(name);
            }
        }
    }
    inner
}
