//! A runtime may show an activation's inner tensors, and yet compute its result in one step from its input.
//! The last operator then never read the operands that it is replayed on, whose rounding GELU's `1 + erf` amplifies.

use std::collections::VecDeque;
use std::sync::Arc;

use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;

use super::Replayer;
use super::limits::Limits;
use super::probe::Probe;
use crate::layers::Live;
use crate::metrics::local_error;

const KEPT_FORKS: usize = 2;
const LONGEST_ACTIVATION: usize = 16;
const MOST_SHRINKAGE: f64 = 100.0;

/// The target's latest float tensors with several readers, as an activation's input has. They outlive those readers.
#[derive(Default)]
pub struct Forks(VecDeque<(String, Arc<Tensor>)>);

impl Forks {
    /// `live` has just moved past a node that `reads` these, so what it still holds has another reader.
    pub fn note(&mut self, reads: &[String], live: &Live) {
        for name in reads {
            let Some(tensor) = live.get(name).filter(|it| it.dtype().is_float()) else { continue };
            self.0.retain(|(known, _)| known != name);
            self.0.push_front((name.clone(), tensor.clone()));
            self.0.truncate(KEPT_FORKS);
        }
    }
}

impl Replayer<'_> {
    /// Whether the suspect's output is what the graph makes of one of the forks and of scalar constants.
    pub(super) fn is_fused_activation(&self, suspect: &Probe, forks: &Forks, precision: Precision) -> bool {
        let (outputs, actual) = (std::slice::from_ref(&suspect.expected().0), suspect.actual());
        forks.0.iter().filter(|(_, input)| input.shape() == actual.shape()).any(|fork| {
            let nodes = self.graph.nodes_between(outputs, |name| name == fork.0);
            let is_activation = (suspect.nodes.len() + 1..=LONGEST_ACTIVATION).contains(&nodes.len())
                && nodes.iter().all(|&node| self.has_only_scalar_weights(node));
            let replay = || self.executor.run(self.graph, &nodes, &vec![fork.clone()], outputs).ok()?.pop();
            let expected = is_activation.then(replay).flatten().filter(|it| it.1.shape() == actual.shape());
            expected.is_some_and(|(_, expected)| {
                let error = local_error(&expected, actual);
                // An approximation's error goes with the size of its input, however little of that gets through.
                let shrinkage = local_error(&fork.1, &fork.1).reference_rms / error.reference_rms;
                let approximated = Limits::of(Precision::F32).times(shrinkage.min(MOST_SHRINKAGE));
                Limits::of(precision).max(&approximated).times(self.tolerance).admit(&error, expected.dtype())
            })
        })
    }

    fn has_only_scalar_weights(&self, node: usize) -> bool {
        let mut weights = self.graph.nodes()[node].reads().iter().filter(|it| self.graph.is_weight(it));
        weights.all(|name| matches!(self.graph.weight(name), Ok(Some(weight)) if weight.len() == 1))
    }
}
