//! Replays an operator on the reference runtime with the target's own inputs. What then differs from the
//! target's output is that operator's own doing.

mod evidence;
mod explain;
mod fusion;
mod inference;
mod judge;
mod limits;
mod masks;
mod narrowing;
mod probe;
mod quantised;
mod repro;
mod structure;
mod twins;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use accelrig_core::metrics::LocalError;
use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Precision;
use accelrig_graph::Network;

use super::side::Value;
use super::{Culprit, Tally};
use crate::layers::{Executor, Live, Named};
pub use evidence::add_neighbourhoods;
pub use fusion::Forks;
pub use inference::infer_precision;
pub use limits::changed_by_exposing;
pub use masks::Masks;
pub use narrowing::{is_converted_constant, narrowest};
use quantised::Quantisation;
use structure::Structure;

/// A longer stretch between two tensors that the target has is no fused operator, and blaming it helps nobody.
const MOST_NODES: usize = 64;

pub struct Replayer<'a> {
    graph: &'a dyn Network,
    executor: Executor,
    precision: Precision,
    tolerance: f64,
    structure: Option<Structure<'a>>,
    quantisation: Option<Quantisation<'a>>,
    /// Outputs of Constant nodes that are culprits. Their readers get the target's value, and are not blamed too.
    altered_constants: Mutex<BTreeSet<String>>,
}

/// One of the target's tensors.
pub struct Observed<'a> {
    pub tensor: Arc<Tensor>,
    pub value: Option<&'a Value>,
    /// The reference's own run, which tells a mask from an overflow.
    pub reference: Option<Arc<Tensor>>,
}

pub enum Finding {
    Clean,
    Culprit(String),
    QuantisationLoss(String),
    NotReplayed,
}

pub struct Outcome {
    pub finding: Finding,
    /// The operator, and those before it whose tensors the target lacks.
    pub nodes: Vec<usize>,
    /// By slot.
    pub local_errors: Vec<Option<LocalError>>,
    /// The target's outputs as later replays need them, by slot.
    pub kept: Vec<Option<Arc<Tensor>>>,
    pub replay: Option<Replay>,
}

pub struct Replay {
    pub inputs: Named,
    expected: Named,
    /// The target's tensors in the same order, each with its slot.
    actual: Vec<(usize, Arc<Tensor>)>,
}

impl<'a> Replayer<'a> {
    pub fn new(
        graph: &'a dyn Network,
        target: Option<&'a dyn Network>,
        precision: Precision,
        tolerance: f64,
        tally: &mut Tally,
    ) -> Result<Self> {
        let executor = Executor::plain(graph);
        executor.expect_samples(tally.coverage.samples);
        Ok(Self {
            graph,
            executor,
            precision,
            tolerance,
            structure: target.map(|target| Structure::new(graph, target, precision, tally)).transpose()?,
            quantisation: target
                .filter(|it| it.is_quantised())
                .map(|target| Quantisation::new(graph, target)),
            altered_constants: Mutex::default(),
        })
    }

    /// A tensor as the target's next operators see it. A quantiser's range may stand in for a Relu that was removed.
    pub fn as_consumed(&self, name: &str, tensor: Arc<Tensor>) -> Arc<Tensor> {
        self.quantisation.as_ref().map_or(tensor.clone(), |it| it.clip(name, tensor))
    }

    fn altered_constants(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.altered_constants.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `after_fault` says that a culprit or a failed tensor lies upstream.
    pub fn examine(
        &self,
        node: usize,
        live: &Live,
        forks: &Forks,
        observed: &[Option<Observed>],
        after_fault: bool,
    ) -> Result<Outcome> {
        let mut outcome = Outcome {
            finding: Finding::NotReplayed,
            nodes: vec![node],
            local_errors: vec![None; observed.len()],
            kept: observed.iter().map(|it| Some(it.as_ref()?.tensor.clone())).collect(),
            replay: None,
        };
        if let Some(replay) = self.replay(node, live, observed, &mut outcome)? {
            outcome.finding = self.judge(node, &replay, forks, observed, &mut outcome);
            let is_blamed = matches!(outcome.finding, Finding::Culprit(_));
            if after_fault && is_blamed && self.only_passes_on_a_fault(&replay, observed, &outcome) {
                outcome.finding = Finding::NotReplayed;
            }
            outcome.replay = Some(replay);
        }
        if let Some(structure) = &self.structure {
            let alone = outcome.replay.as_ref().filter(|_| outcome.nodes == [node]);
            let is_known = |&other: &usize| {
                other != node && structure.has_wrong_weight(other) && !self.is_constant(other)
            };
            if let Some(reason) = structure.fault_in(node, &self.executor, alone) {
                outcome.finding = Finding::Culprit(reason);
            } else if outcome.nodes.iter().any(is_known) {
                // The models have already told which node of this group it is.
                outcome.finding = Finding::NotReplayed;
            }
        }
        if self.is_constant(node) && matches!(outcome.finding, Finding::Culprit(_)) {
            self.altered_constants().extend(self.graph.nodes()[node].outputs().iter().cloned());
        }
        Ok(outcome)
    }

    fn is_constant(&self, node: usize) -> bool {
        self.graph.nodes()[node].outputs().first().is_some_and(|name| self.graph.is_weight(name))
    }

    fn replay(
        &self,
        node: usize,
        live: &Live,
        observed: &[Option<Observed>],
        outcome: &mut Outcome,
    ) -> Result<Option<Replay>> {
        let outputs = self.graph.nodes()[node].outputs();
        let slots: Vec<_> =
            observed.iter().enumerate().filter_map(|(slot, it)| Some((slot, it.as_ref()?))).collect();
        let names: Vec<_> = slots.iter().map(|(slot, _)| outputs[*slot].clone()).collect();
        let (nodes, mut inputs) = live.subgraph(&names);
        if nodes.is_empty()
            || nodes.len() > MOST_NODES
            || nodes.iter().any(|&it| self.graph.nodes()[it].is_random())
        {
            return Ok(None);
        }
        let is_read = |name: &&String| nodes.iter().any(|&it| self.graph.nodes()[it].reads().contains(name));
        inputs.extend(
            self.altered_constants()
                .iter()
                .filter(is_read)
                .filter_map(|name| Some((name.clone(), live.get(name)?.clone()))),
        );

        let expected = match self.graph.weight(&names[0]).ok().flatten() {
            Some(constant) => Ok(vec![(names[0].clone(), Arc::new(constant))]),
            None => self.executor.run(self.graph, &nodes, &inputs, &names),
        };
        // The target's inputs may be missing, or of shapes that this operator refuses.
        let Ok(expected) = expected else { return Ok(None) };
        let mut replay = Replay { inputs, expected: Named::new(), actual: Vec::new() };
        for ((slot, observed), (name, expected)) in slots.into_iter().zip(expected) {
            let actual = match observed.value.filter(|_| observed.tensor.shape() != expected.shape()) {
                Some(value) => Arc::new(value.shaped(Tensor::clone(&observed.tensor), expected.shape())?),
                None => observed.tensor.clone(),
            };
            outcome.kept[slot] = match actual.dtype() == expected.dtype() {
                true => Some(actual.clone()),
                false => actual.cast(expected.dtype()).ok().map(Arc::new),
            };
            replay.expected.push((name.clone(), self.as_consumed(&name, expected)));
            replay.actual.push((slot, actual));
        }
        outcome.nodes = nodes;
        Ok(Some(replay))
    }
}

impl Outcome {
    pub fn describe(
        &self,
        graph: &dyn Network,
        node: usize,
        reason: &str,
        sample: Option<String>,
    ) -> Culprit {
        let node = &graph.nodes()[node];
        // The norm leaves out NaN and infinity, so a small one beside them would mislead.
        let figure =
            |error: &LocalError| if error.nonfinite_mismatches > 0 { f64::NAN } else { error.rel_l2 };
        let errors = self
            .local_errors
            .iter()
            .zip(node.outputs())
            .filter_map(|(error, name)| Some((figure(error.as_ref()?), name)));
        let worst = errors.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
        Culprit {
            node: node.name().into(),
            op: node.op().into(),
            local_error: worst.map_or(f64::NAN, |(error, _)| error),
            reason: reason.into(),
            nodes: self.nodes.iter().map(|&it| graph.nodes()[it].name().into()).collect(),
            tensor: worst.map(|(_, name)| name).or(node.outputs().first()).cloned(),
            sample,
            repro: None,
            neighbourhood: None,
            error_histogram: worst.and_then(|(_, name)| self.error_histogram(name)),
        }
    }
}
