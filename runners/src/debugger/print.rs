//! A model as text, under the headings of PopRT's model debugger.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use accelrig_core::names::nearest;
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result};

use super::{NodeInfo, Outline, Page, Pattern, TensorInfo, write_values};
use crate::cli::Level;

pub fn print_whole(outline: &Outline, level: Level) -> Page {
    let mut page = Page::default();
    page.line(0, "Model metadata:");
    outline.metadata.iter().for_each(|(title, value)| page.line(1, format!("{title}: {value}")));
    for (title, tensors) in [("Model inputs:", &outline.inputs), ("Model outputs:", &outline.outputs)] {
        page.line(0, title);
        tensors.iter().for_each(|tensor| write_tensor(&mut page, 1, "Name", tensor));
    }
    page.line(0, "Model counts:");
    outline.totals.iter().for_each(|(title, value)| page.line(1, format!("{title}: {value}")));
    let mut counts = BTreeMap::<&str, usize>::new();
    outline.operator_types.iter().for_each(|op| *counts.entry(op).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| Reverse(count));
    if !counts.is_empty() {
        page.line(1, format!("Operators: {}", outline.operator_types.len()));
    }
    counts.iter().for_each(|(op, count)| page.line(2, format!("{op}: {count}")));
    if level >= Level::Graph {
        page.line(0, "Model graph:");
        outline.nodes.iter().for_each(|node| write_node(&mut page, 1, outline, node, level));
    }
    if level == Level::Tensor {
        let used = outline.nodes.iter().flat_map(|node| node.inputs.iter().chain(&node.outputs));
        let used: std::collections::HashSet<_> = used.collect();
        let rest = outline.tensors.values().filter(|it| it.is_weight && !used.contains(&it.name));
        rest.for_each(|weight| write_tensor(&mut page, 1, "Weight", weight));
    }
    page
}

/// The nodes, then the tensors, that `name` finds.
pub fn print_named(outline: &Outline, name: &str, level: Level) -> Result<Page> {
    let (pattern, mut page) = (Pattern::new(name), Page::default());
    let nodes = Vec::from_iter(outline.nodes.iter().filter(|node| pattern.finds(&node.name)));
    let tensors = Vec::from_iter(outline.tensors.values().filter(|tensor| pattern.finds(&tensor.name)));
    if nodes.is_empty() && tensors.is_empty() {
        let near = nearest(name, outline.nodes.iter().map(|node| &node.name).chain(outline.tensors.keys()));
        let cause = format!("no node or tensor matches '{}'; the nearest are {near}", printable(name));
        return Err(Error::in_file(&outline.path, cause));
    }
    let level = if level == Level::Tensor { level } else { Level::Node };
    nodes.iter().for_each(|node| write_node(&mut page, 0, outline, node, level));
    for tensor in tensors {
        write_tensor(&mut page, 0, role(tensor), tensor);
        // In TensorFlow and Ascend graphs, a node's name stands for its first output.
        let is_exact = tensor.name == name || tensor.name.strip_suffix(":0") == Some(name);
        let Some(source) = outline.source.as_ref().filter(|_| tensor.is_weight && is_exact) else { continue };
        match source.weight(&tensor.name)? {
            Some(values) => write_values(&mut page, 1, &values),
            None => page.line(1, "Value: not readable from this format"),
        }
    }
    Ok(page)
}

fn role(tensor: &TensorInfo) -> &'static str {
    if tensor.is_weight { "Weight" } else { "Tensor" }
}

fn write_tensor(page: &mut Page, depth: usize, role: &str, tensor: &TensorInfo) {
    page.line(depth, format!("{role}: {}", tensor.name));
    page.line(depth + 1, format!("Shape: {}", tensor.shape.as_deref().unwrap_or("not stated")));
    page.line(depth + 1, format!("Data type: {}", tensor.dtype.as_deref().unwrap_or("not stated")));
}

fn write_node(page: &mut Page, depth: usize, outline: &Outline, node: &NodeInfo, level: Level) {
    page.line(depth, format!("Node: {}", node.name));
    if level < Level::Node {
        return;
    }
    for (title, names) in [("Inputs", &node.inputs), ("Outputs", &node.outputs)] {
        let listed = names.iter().map(|name| if name.is_empty() { "(omitted)" } else { name });
        page.line(depth + 1, format!("{title}: {}", Vec::from_iter(listed).join(", ")));
        for name in names.iter().filter(|name| level == Level::Tensor && !name.is_empty()) {
            let tensor = outline.tensor(name);
            write_tensor(page, depth + 2, role(&tensor), &tensor);
        }
    }
    page.line(depth + 1, format!("Op type: {}", node.op));
    page.line(depth + 1, if node.attributes.is_empty() { "Attributes: none" } else { "Attributes:" });
    node.attributes.iter().for_each(|(name, value)| page.line(depth + 2, format!("{name}: {value}")));
}
