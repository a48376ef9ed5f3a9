//! What the edges say about each node: how many outputs it has, and whether it lies in a branch or loop.

use std::collections::HashMap;

use accelrig_feeds::{Error, Result};

use super::TfNode;
use super::messages::Value;
use super::node::split_name;

/// Outputs beyond each node's first, in the whole graph. One number in a file can claim any count of them.
const MAX_EXTRA_OUTPUTS: usize = 250_000;

#[derive(Clone, Copy, Default)]
pub struct Wiring {
    pub outputs: usize,
    pub is_read: bool,
    /// How many `Switch` and `Enter` nodes upstream are still open.
    pub depth: usize,
}

/// `nodes` are sorted, and `positions` finds each of them.
pub fn wiring(nodes: &[TfNode], positions: &HashMap<String, usize>) -> Result<Vec<Wiring>> {
    let mut wiring: Vec<_> =
        nodes.iter().map(|node| Wiring { outputs: stated_outputs(node), ..Wiring::default() }).collect();
    for (index, node) in nodes.iter().enumerate() {
        for (source, slot) in node.inputs().iter().map(|name| split_name(name)) {
            let outputs = &mut wiring[positions[source]].outputs;
            *outputs = (*outputs).max(slot.saturating_add(1));
        }
        let (mut depth, mut heads_a_loop) = (0, false);
        for source in node.sources().map(|name| positions[name]) {
            wiring[source].is_read = true;
            if nodes[source].op().ends_with("NextIteration") {
                heads_a_loop = true;
            } else {
                depth = depth.max(wiring[source].depth);
            }
        }
        wiring[index].depth = match node.op().trim_start_matches("Ref") {
            "Enter" | "Switch" => depth + 1,
            "Merge" if !heads_a_loop => depth.saturating_sub(1),
            // It closes both the loop's `Enter` and the `Switch` on its condition.
            "Exit" => depth.saturating_sub(2),
            _ => depth,
        };
    }
    let further = wiring.iter().map(|node| node.outputs.saturating_sub(1)).fold(0, usize::saturating_add);
    if further > MAX_EXTRA_OUTPUTS {
        return Err(Error::input(format!(
            "its nodes claim {further} outputs beyond their first, and the limit is {MAX_EXTRA_OUTPUTS}"
        )));
    }
    Ok(wiring)
}

/// The file does not list a node's outputs. These are the operations whose further outputs are results.
fn stated_outputs(node: &TfNode) -> usize {
    let counted_by = |name| match node.attribute(name) {
        Some(Value::Int(count)) => count.try_into().unwrap_or(0),
        Some(Value::List(list)) => list.types.len(),
        _ => 1,
    };
    match node.op() {
        "NoOp" | "Assert" | "PrintV2" | "InitializeTable" | "InitializeTableV2" | "LookupTableImportV2" => 0,
        "TopK" | "TopKV2" | "Unique" | "UniqueV2" | "MaxPoolWithArgmax" | "NonMaxSuppressionV4" | "Qr" => 2,
        "UniqueWithCounts" | "UniqueWithCountsV2" | "NonMaxSuppressionV5" => 3,
        "CombinedNonMaxSuppression" | "CTCGreedyDecoder" => 4,
        "Split" | "SplitV" => counted_by("num_split"),
        "Unpack" => counted_by("num"),
        "DynamicPartition" => counted_by("num_partitions"),
        "IdentityN" | "While" | "StatelessWhile" => counted_by("T"),
        "PartitionedCall" | "StatefulPartitionedCall" | "If" | "StatelessIf" => counted_by("Tout"),
        _ => 1,
    }
}
