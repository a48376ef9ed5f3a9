//! When an output is too far from the reference's.

use accelrig_core::layers::{Executor, Named, Part};
use accelrig_core::metrics::{Rule, RuleOptions};
use accelrig_core::noise::{Arithmetic, Judgement, OutputRule, Request, coarsest_in};
use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Precision;

use super::{Check, Reference};

/// The noise rule, for one device. Outputs go by their place among the target's.
pub struct Tolerance {
    reference: Reference,
    rule: OutputRule,
    /// The coarsest on either side, if the target's is known.
    precision: Option<Precision>,
    executor: Executor,
    /// The operators that the reference runtime gets wrong, and the device right.
    reference_faults: Vec<String>,
}

/// An output beside what it should be, and the axis of its batch.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub output: usize,
    pub sides: [&'a Tensor; 2],
    pub items: Option<usize>,
}

impl Tolerance {
    pub fn new(reference: &Reference, device: Option<Precision>, flags: &RuleOptions, base: Rule) -> Self {
        let (graph, target) = (&*reference.graph, reference.target.as_ref());
        let ours = coarsest_in(Precision::F32, graph);
        let precision =
            device.map(|it| coarsest_in(target.map_or(it, |target| coarsest_in(it, target)), graph));
        let (mut rule, is_quantised) = (OutputRule::new(flags, base), reference.is_target_quantised());
        rule.set_formats(graph, precision, ours, [graph.is_quantised(), is_quantised]);
        Self {
            reference: reference.clone(),
            rule,
            precision,
            executor: Executor::plain(graph),
            reference_faults: Vec::new(),
        }
    }

    /// By what is known so far.
    pub fn judge(&self, pair: Pair) -> Judgement {
        self.rule.judge(self.reference.own_name(pair.output), pair.sides, pair.items)
    }

    fn ask<T>(
        &mut self,
        inputs: &[Tensor],
        question: impl FnOnce(&mut OutputRule, &Reference, &mut Request) -> T,
    ) -> Result<T> {
        let Self { reference, rule, precision, executor, .. } = self;
        let (graph, inputs, outputs): (_, Named, _) =
            (&*reference.graph, reference.own_inputs(inputs)?, reference.checked_names());
        let part = Part {
            graph,
            executor,
            nodes: &graph.nodes_between(&outputs, &|_| false),
            inputs: &inputs,
            outputs: &outputs,
        };
        Ok(question(rule, reference, &mut Request::new(part, precision.map(Arithmetic::of), true)))
    }

    /// Predicts the noise ahead of time, so that healthy outputs pass at first sight.
    pub fn prepare(&mut self, inputs: &[Tensor], pairs: &[Pair]) -> Result<()> {
        self.ask(inputs, |rule, reference, request| {
            pairs
                .iter()
                .for_each(|it| rule.prepare(reference.own_name(it.output), it.sides[0], it.items, request));
        })
    }

    /// Why each of one request's outputs fails, if it does once its noise is predicted and the reference doubted.
    /// `trim` takes from a whole output what was left out of its pair.
    pub fn settle(
        &mut self,
        inputs: &[Tensor],
        pairs: &[Pair],
        trim: &dyn Fn(usize, &Tensor) -> Option<Tensor>,
    ) -> Result<Vec<Option<String>>> {
        let judgements = self.ask(inputs, |rule, reference, request| {
            let settle = |it: &Pair| {
                rule.settle(reference.own_name(it.output), it.sides, it.items, request, &|whole| {
                    trim(it.output, whole)
                })
            };
            Vec::from_iter(pairs.iter().map(settle))
        })?;
        for (node, _) in judgements.iter().flat_map(|it| &it.reference_faults) {
            let name = self.reference.graph.nodes()[*node].name().to_owned();
            if !self.reference_faults.contains(&name) {
                self.reference_faults.push(name);
            }
        }
        Ok(judgements.into_iter().map(|it| it.failure).collect())
    }

    /// A result with nothing compared yet.
    pub fn empty_check(&self) -> Check {
        Check {
            rule: self.rule.describe(),
            reference_faults: self.reference_faults.clone(),
            ..self.reference.empty_check()
        }
    }
}
