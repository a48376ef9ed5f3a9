//! For a failure that no operator is to blame for: where the error grows most.

use std::collections::HashMap;

use accelrig_core::layers::MOST_NODES;
use accelrig_graph::Network;

use crate::compare::{NodeRemark, Row, Status};

/// `remedy` says what to do with that node.
pub fn find(tensors: &[Row], graph: &dyn Network, remedy: &str) -> Option<NodeRemark> {
    let measured = tensors
        .iter()
        .filter(|row| matches!(row.status, Status::Pass | Status::Fail) || row.distance() < 1.0);
    let errors: HashMap<_, _> = measured.map(|row| (row.name.as_str(), row.distance())).collect();
    // Only what leads to a failure matters, and to a failed output most.
    let failed = |only_outputs: bool| {
        let rows =
            tensors.iter().filter(|row| row.status == Status::Fail && (row.is_output || !only_outputs));
        Some(Vec::from_iter(rows.map(|row| row.name.clone()))).filter(|it| !it.is_empty())
    };
    let growth = |node: usize| {
        let after =
            graph.nodes()[node].outputs().iter().filter_map(|name| errors.get(name.as_str()).copied());
        let after = after.filter(|it| it.is_finite()).reduce(f64::max)?;
        let group = graph.nodes_between(graph.nodes()[node].outputs(), &|name| errors.contains_key(name));
        let reads = group.iter().flat_map(|&it| graph.nodes()[it].reads());
        let before = reads.filter_map(|name| errors.get(name.as_str()).copied()).fold(0.0, f64::max);
        (group.len() <= MOST_NODES && after > before).then_some((node, before, after))
    };
    let upstream = graph.nodes_between(&failed(true).or_else(|| failed(false))?, &|_| false);
    let (node, before, after) =
        upstream.into_iter().filter_map(growth).max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)))?;
    let node = &graph.nodes()[node];
    let reason =
        format!("{} takes the relative L2 error from {before:.2e} to {after:.2e}; {remedy}", node.op());
    Some(NodeRemark { node: node.name().into(), reason })
}
