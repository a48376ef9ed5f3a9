//! A runtime may show GELU's inner tensors, and yet compute its result in one step from its input.
//! The last operator then never read the operands that it is replayed on, whose rounding `1 + erf` amplifies.

use std::collections::VecDeque;
use std::sync::Arc;

use accelrig_core::metrics::local_error;
use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;
use accelrig_graph::Network;

use super::Replayer;
use super::limits::Limits;
use super::probe::Probe;
use crate::layers::Live;

const KEPT_FORKS: usize = 2;
const MOST_SHRINKAGE: f64 = 100.0;
const CURVES: [&str; 2] = ["Erf", "Tanh"];
const ARITHMETIC: [&str; 7] = ["Add", "AddV2", "Cast", "Div", "Mul", "Pow", "RealDiv"];

/// The target's latest float tensors with several readers, as GELU's input has. They outlive those readers.
#[derive(Default)]
pub struct Forks(VecDeque<(String, Arc<Tensor>)>);

impl Forks {
    /// `live` has just moved past `node`, so those of its operands that are still held have another reader.
    pub fn note(&mut self, graph: &dyn Network, node: usize, live: &Live) {
        for name in graph.nodes()[node].reads().iter().filter(|name| !graph.is_weight(name)) {
            let Some(tensor) = live.get(name).filter(|it| it.dtype().is_float()) else { continue };
            self.0.retain(|(known, _)| known != name);
            self.0.push_front((name.clone(), tensor.clone()));
            self.0.truncate(KEPT_FORKS);
        }
    }
}

impl Replayer<'_> {
    /// Whether the suspect ends an activation of one of the forks, and has that activation's right result.
    pub(super) fn is_fused_activation(&self, suspect: &Probe, forks: &Forks, precision: Precision) -> bool {
        let (outputs, actual) = (std::slice::from_ref(&suspect.expected().0), suspect.actual());
        let is_right = |fork: &(String, Arc<Tensor>)| {
            let nodes = self.graph.nodes_between(outputs, &|name| name == fork.0);
            let replay = || self.executor.run(self.graph, &nodes, &vec![fork.clone()], outputs).ok()?.pop();
            let is_fusable = nodes.len() > suspect.nodes.len() && self.gates_its_input(&nodes, &fork.0);
            let expected = is_fusable.then(replay).flatten().filter(|it| it.1.shape() == actual.shape());
            expected.is_some_and(|(_, expected)| {
                let error = local_error(&expected, actual);
                // An approximation's error goes with the size of its input, however little of that gets through.
                let shrinkage = local_error(&fork.1, &fork.1).reference_rms / error.reference_rms;
                let approximated = Limits::of(Precision::F32).times(shrinkage.min(MOST_SHRINKAGE));
                Limits::of(precision).max(&approximated).times(self.tolerance).admit(&error, expected.dtype())
            })
        };
        // Masks would swamp the error of the other elements.
        suspect.masks.is_none() && forks.0.iter().any(is_right)
    }

    /// The form `x * f(x)`, with a curve in `f`.
    fn gates_its_input(&self, nodes: &[usize], input: &String) -> bool {
        let nodes = || nodes.iter().map(|&node| &self.graph.nodes()[node]);
        nodes().all(|it| CURVES.contains(&it.op()) || ARITHMETIC.contains(&it.op()))
            && nodes().any(|it| CURVES.contains(&it.op()))
            && nodes().filter(|it| it.reads().contains(input)).count() > 1
    }
}
