//! Replays an operator on the reference runtime with the target's own inputs. What then differs from the
//! target's output is that operator's own doing.

mod evidence;
mod explain;
mod forks;
mod inference;
mod judge;
mod quantised;
mod range;
mod repro;
mod structure;
mod trial;
mod twins;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use accelrig_core::layers::{Executor, Live, MOST_NODES, Named, Part};
use accelrig_core::noise::policies::are_drawn_alike;
use accelrig_feeds::{DType, Result, Tensor};
use accelrig_ffi::Precision;
use accelrig_graph::{Network, Node};

use super::folding::Folding;
use super::side::Value;
use super::{CulpritKind, Tally};
pub use evidence::add_neighbourhoods;
pub use forks::Forks;
pub use inference::infer_format;
use judge::{Judgement, Suspect};
use quantised::Quantisation;
use structure::Structure;

pub struct Replayer<'a> {
    graph: &'a dyn Network,
    pub executor: Executor,
    precision: Precision,
    tolerance: f64,
    structure: Option<Structure<'a>>,
    pub quantisation: Quantisation<'a>,
    pub folding: Folding<'a>,
    /// Outputs of Constant nodes that are culprits. Their readers get the target's value, and are not blamed too.
    altered_constants: Mutex<BTreeSet<String>>,
    /// The target's types of the tensors that replays take in the reference's.
    own_types: Mutex<HashMap<String, DType>>,
}

/// One of the target's tensors.
pub struct Observed<'a> {
    pub tensor: Arc<Tensor>,
    pub value: Option<&'a Value>,
    /// The reference's own run, which tells a mask from an overflow.
    pub reference: Option<Arc<Tensor>>,
    /// The reference runtime computed that from the very same operands, so a replay would only give it again.
    pub is_replayed: bool,
}

/// From best to worst, each with its reason.
#[derive(Clone, PartialEq, PartialOrd)]
pub enum Finding {
    Explained(String),
    /// Explained by quantisation.
    Loss(String),
    /// Explained if the device's other operators of this type are as inexact, as with sums in 16 bits.
    Habit(String),
    Undecided(String),
    Culprit(CulpritKind, String),
}

pub struct Outcome<'a> {
    pub finding: Finding,
    /// The operator, and those before it whose tensors the target lacks.
    pub nodes: Vec<usize>,
    /// By slot.
    pub judgements: Vec<Option<Judgement>>,
    /// The target's outputs as later replays need them, by slot.
    pub kept: Vec<Option<Arc<Tensor>>>,
    pub replay: Option<Replay>,
    /// A Cast that only the target's model has, if that is what overflows.
    pub cast: Option<&'a Node>,
}

pub struct Replay {
    pub inputs: Named,
    pub expected: Named,
    /// The target's tensors in the same order, each with its slot.
    pub actual: Vec<(usize, Arc<Tensor>)>,
}

impl<'a> Replayer<'a> {
    pub fn new(
        graph: &'a dyn Network,
        target: Option<&'a dyn Network>,
        precision: Precision,
        tally: &mut Tally,
    ) -> Result<Self> {
        let folding = Folding::new(graph, target);
        let executor = Executor::plain(graph);
        executor.expect_samples(tally.coverage.samples);
        Ok(Self {
            graph,
            executor,
            precision,
            tolerance: tally.settings.local_tolerance,
            structure: target.map(|it| Structure::new(graph, it, precision, &folding, tally)).transpose()?,
            quantisation: Quantisation::new(graph, target, tally.target_is_quantised),
            folding,
            altered_constants: Mutex::default(),
            own_types: Mutex::default(),
        })
    }

    /// A tensor as the target's next operators see it. A quantiser's range may stand in for a Relu that was removed.
    pub fn as_consumed(&self, name: &str, tensor: Arc<Tensor>) -> Arc<Tensor> {
        self.quantisation.clip(name, tensor)
    }

    fn own_types(&self) -> MutexGuard<'_, HashMap<String, DType>> {
        self.own_types.lock().unwrap_or_else(PoisonError::into_inner)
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
    ) -> Result<Outcome<'a>> {
        let mut outcome = Outcome {
            finding: Finding::Undecided("the target lacks its output".into()),
            nodes: vec![node],
            judgements: observed.iter().map(|_| None).collect(),
            kept: observed.iter().map(|it| Some(it.as_ref()?.tensor.clone())).collect(),
            replay: None,
            cast: None,
        };
        if let Some(replay) = self.replay(node, live, observed, &mut outcome)? {
            outcome.finding = Finding::Explained(String::new());
            for ((name, replayed), (slot, actual)) in replay.expected.iter().zip(&replay.actual) {
                let (nodes, inputs, outputs) = (&outcome.nodes, &replay.inputs, std::slice::from_ref(name));
                let part = Part { graph: self.graph, executor: &self.executor, nodes, inputs, outputs };
                let reference = observed[*slot].as_ref().and_then(|it| it.reference.as_deref());
                let is_convicted = self.structure.as_ref().is_some_and(|it| it.has_wrong_weight(node));
                let suspect = Suspect { part, replayed, actual, reference, forks, is_convicted };
                let mut judgement = self.judge(&suspect);
                if let Finding::Culprit(..) = judgement.finding {
                    outcome.cast = self.overflowing_cast(&suspect);
                    if after_fault && self.only_passes_on_a_fault(&suspect) {
                        judgement.finding =
                            Finding::Undecided("an earlier fault drives it out of range".into());
                    }
                } else if let Some(reason) = self.clipping(&suspect, live) {
                    judgement.finding = Finding::Culprit(CulpritKind::Clipping, reason);
                }
                if judgement.finding > outcome.finding {
                    outcome.finding = judgement.finding.clone();
                }
                outcome.judgements[*slot] = Some(judgement);
            }
            outcome.replay = Some(replay);
        }
        let is_misdrawn =
            |it: &Observed| it.reference.as_ref().is_some_and(|ours| !are_drawn_alike(ours, &it.tensor));
        if self.graph.nodes()[node].op().starts_with("Random") && observed.iter().flatten().any(is_misdrawn) {
            outcome.finding = Finding::Culprit(
                CulpritKind::Operator,
                "its draws have another mean or deviation than the reference's".into(),
            );
        }
        if let Some(structure) = &self.structure {
            let alone = outcome.replay.as_ref().filter(|_| outcome.nodes == [node]);
            let is_known = |&other: &usize| {
                other != node && structure.has_wrong_weight(other) && !self.is_constant(other)
            };
            if let Some(finding) = structure.fault_in(node, &self.executor, alone) {
                (outcome.finding, outcome.cast) = (finding, None);
            } else if outcome.nodes.iter().any(is_known) {
                outcome.finding = Finding::Undecided("it is fused with a node whose weight is wrong".into());
            }
        }
        if self.is_constant(node) && matches!(outcome.finding, Finding::Culprit(..)) {
            self.altered_constants().extend(self.graph.nodes()[node].outputs().iter().cloned());
        }
        Ok(outcome)
    }

    fn is_constant(&self, node: usize) -> bool {
        self.graph.nodes()[node].outputs().first().is_some_and(|name| self.graph.is_weight(name))
    }

    /// Where there can be none, `outcome` gets the reason.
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
        let (nodes, inputs) = live.subgraph(&names);
        let mut inputs = Named::from_iter(
            inputs.into_iter().map(|(name, it)| (name.clone(), self.as_consumed(&name, it))),
        );
        let own_inputs =
            inputs.iter().filter(|it| live.get(&it.0).is_some_and(|held| Arc::ptr_eq(held, &it.1))).count();
        let is_read = |name: &&String| nodes.iter().any(|&it| self.graph.nodes()[it].reads().contains(name));
        inputs.extend(
            self.altered_constants()
                .iter()
                .filter(is_read)
                .filter_map(|name| Some((name.clone(), live.get(name)?.clone()))),
        );

        let expected = match names.first().map(|name| self.graph.weight(name).ok().flatten()) {
            None => return Ok(None),
            Some(Some(constant)) => Ok(vec![(names[0].clone(), Arc::new(constant))]),
            _ if nodes.len() > MOST_NODES => {
                Err(format!("the target has no tensor in the {MOST_NODES} nodes before it"))
            }
            _ if nodes.iter().any(|&it| self.graph.nodes()[it].is_random()) => Err("it is random".into()),
            _ if nodes == [node] && inputs.len() == own_inputs && slots.iter().all(|it| it.1.is_replayed) => {
                Ok(names.iter().cloned().zip(slots.iter().filter_map(|it| it.1.reference.clone())).collect())
            }
            // The target's inputs may be missing, or of shapes that this operator refuses.
            _ => (self.executor.run(self.graph, &nodes, &inputs, &names))
                .map_err(|cause| format!("it does not run on the target's inputs: {cause}")),
        };
        let Ok(expected) = expected.map_err(|reason| outcome.finding = Finding::Undecided(reason)) else {
            return Ok(None);
        };
        let mut replay = Replay { inputs, expected: Named::new(), actual: Vec::new() };
        for ((slot, observed), (name, expected)) in slots.into_iter().zip(expected) {
            let actual = match observed.value.filter(|_| observed.tensor.shape() != expected.shape()) {
                Some(value) => Arc::new(value.shaped(Tensor::clone(&observed.tensor), expected.shape())?),
                None => observed.tensor.clone(),
            };
            outcome.kept[slot] = match actual.dtype() == expected.dtype() {
                true => Some(actual.clone()),
                false => {
                    self.own_types().insert(name.clone(), actual.dtype());
                    actual.cast(expected.dtype()).ok().map(Arc::new)
                }
            };
            replay.expected.push((name.clone(), self.as_consumed(&name, expected)));
            replay.actual.push((slot, actual));
        }
        outcome.nodes = nodes;
        Ok(Some(replay))
    }
}
