//! A runtime may show GELU's inner tensors, and yet compute its result in one step from its input.
//! The last operator then never read the operands that it is replayed on, whose rounding `1 + erf` amplifies.

use std::collections::VecDeque;
use std::sync::Arc;

use accelrig_core::layers::Live;
use accelrig_feeds::Tensor;
use accelrig_graph::Network;

/// Several branches may be under way at once. Beyond the first two, forks are kept only while they are small.
const MOST_FORKS: usize = 12;
const MOST_BYTES: usize = 24 << 20;

/// The target's latest float tensors with several readers, as GELU's input has. They outlive those readers.
#[derive(Default)]
pub struct Forks(pub(super) VecDeque<(String, Arc<Tensor>)>);

impl Forks {
    /// `live` has just moved past `node`, so those of its operands that are still held have another reader.
    pub fn note(&mut self, graph: &dyn Network, node: usize, live: &Live) {
        for name in graph.nodes()[node].reads().iter().filter(|name| !graph.is_weight(name)) {
            let Some(tensor) = live.get(name).filter(|it| it.dtype().is_float()) else { continue };
            self.0.retain(|(known, _)| known != name);
            self.0.push_front((name.clone(), tensor.clone()));
            while self.0.len() > MOST_FORKS
                || self.0.len() > 2 && self.0.iter().map(|it| it.1.bytes().len()).sum::<usize>() > MOST_BYTES
            {
                self.0.pop_back();
            }
        }
    }
}
