//! When an output is too far from the reference's.

use std::collections::BTreeMap;

use accelrig_core::layers::{Executor, Named, Part};
use accelrig_core::metrics::{Rule, RuleOptions};
use accelrig_core::noise::{self, Arithmetic, Judgement, OutputRule, Request, coarsest_in};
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
    /// Whether the expected values are the reference's, which a second opinion can overrule.
    pub are_the_references: bool,
    /// The operators that the reference runtime gets wrong, and the device right.
    reference_faults: Vec<String>,
    /// The outputs in which noise would hide a fault, each with how.
    swamped: BTreeMap<usize, String>,
}

/// An output beside what it should be, and the axis of its batch.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub output: usize,
    pub sides: [&'a Tensor; 2],
    pub items: Option<usize>,
}

impl<'a> Pair<'a> {
    fn named(self, reference: &'a Reference) -> noise::Pair<'a> {
        let Self { output, sides, items } = self;
        noise::Pair { name: reference.own_name(output), sides, items, trim: &|_| None }
    }
}

impl Tolerance {
    pub fn new(reference: &Reference, device: Option<Precision>, flags: &RuleOptions, base: Rule) -> Self {
        let (graph, target) = (&*reference.graph, reference.target.as_ref());
        let ours = coarsest_in(Precision::F32, graph);
        let precision =
            device.map(|it| coarsest_in(target.map_or(it, |target| coarsest_in(it, target)), graph));
        let mut rule = OutputRule::new(flags, base);
        rule.set_formats(graph, precision, ours, reference.is_target_quantised());
        Self {
            reference: reference.clone(),
            rule,
            precision,
            executor: Executor::plain(graph),
            are_the_references: true,
            reference_faults: Vec::new(),
            swamped: BTreeMap::new(),
        }
    }

    /// By what is known so far.
    pub fn judge(&self, pair: Pair) -> Judgement {
        self.rule.judge(pair.named(&self.reference))
    }

    fn ask<T>(
        &mut self,
        inputs: &[Tensor],
        question: impl FnOnce(&mut OutputRule, &Reference, &mut Request) -> T,
    ) -> Result<T> {
        let Self { reference, rule, precision, executor, are_the_references, .. } = self;
        let (graph, inputs, outputs): (_, Named, _) =
            (&*reference.graph, reference.own_inputs(inputs)?, reference.checked_names());
        let part = Part {
            graph,
            executor,
            nodes: &graph.nodes_between(&outputs, &|_| false),
            inputs: &inputs,
            outputs: &outputs,
        };
        Ok(question(
            rule,
            reference,
            &mut Request::new(part, precision.map(Arithmetic::of), *are_the_references),
        ))
    }

    /// Predicts the noise ahead of time, so that healthy outputs pass at first sight.
    pub fn prepare(&mut self, inputs: &[Tensor], pairs: &[Pair]) -> Result<()> {
        self.ask(inputs, |rule, reference, request| {
            pairs.iter().for_each(|it| rule.prepare(it.named(reference), request));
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
                rule.settle(
                    noise::Pair { trim: &|whole| trim(it.output, whole), ..it.named(reference) },
                    request,
                )
            };
            Vec::from_iter(pairs.iter().map(settle))
        })?;
        for (node, _) in judgements.iter().flat_map(|it| &it.reference_faults) {
            let name = self.reference.graph.nodes()[*node].name().to_owned();
            if !self.reference_faults.contains(&name) {
                self.reference_faults.push(name);
            }
        }
        let undecided =
            pairs.iter().zip(&judgements).filter_map(|(pair, it)| Some((pair.output, it.undecided.clone()?)));
        self.swamped.extend(undecided);
        Ok(judgements.into_iter().map(|it| it.failure).collect())
    }

    /// A result with nothing compared yet.
    pub fn empty_check(&self) -> Check {
        let mut check = Check {
            rule: self.rule.describe(),
            reference_faults: self.reference_faults.clone(),
            ..self.reference.empty_check()
        };
        for (&output, reason) in &self.swamped {
            check.leave_unchecked(&self.reference.output_names[output], reason);
        }
        check
    }
}
