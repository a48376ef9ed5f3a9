//! Sorting the nodes of any graph.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

/// Always takes the earliest node that is ready, so a sorted file keeps its order. Fails with a node on a cycle.
pub fn topological_order(dependencies: &[Vec<usize>]) -> Result<Vec<usize>, usize> {
    let mut waiting_for: Vec<usize> = dependencies.iter().map(Vec::len).collect();
    let mut readers = vec![Vec::new(); dependencies.len()];
    for (reader, sources) in dependencies.iter().enumerate() {
        sources.iter().for_each(|&source| readers[source].push(reader));
    }
    let mut ready: BinaryHeap<_> =
        (0..dependencies.len()).filter(|&node| waiting_for[node] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(dependencies.len());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &reader in &readers[node] {
            waiting_for[reader] -= 1;
            if waiting_for[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    // A stuck node may only be downstream of the cycle; going back until a node repeats ends on it.
    let is_stuck = |node: &usize| waiting_for[*node] > 0;
    let first_stuck = (0..dependencies.len()).find(is_stuck);
    let mut upstream =
        std::iter::successors(first_stuck, |&node| dependencies[node].iter().copied().find(is_stuck));
    let mut seen = HashSet::new();
    upstream.find(|&node| !seen.insert(node)).map_or(Ok(order), Err)
}
