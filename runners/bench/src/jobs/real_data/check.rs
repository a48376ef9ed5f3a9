//! `--check`: the outputs that were kept, against the reference's or those that came with the samples.

use std::path::Path;

use accelrig_core::Context;
use accelrig_core::inputs::Requests;
use accelrig_core::metrics::{Rule, RuleOptions};
use accelrig_core::model::ModelFile;
use accelrig_core::noise::{self, OutputRule, batch_axis};
use accelrig_feeds::{Result, Tensor};

use super::collector::{Collector, Layout};
use super::expected::Expected;
use crate::measure::Samples;
use crate::verify::{Check, Failure, Pair, Reference, Tolerance, why_vacuous};

/// At least one of the two. With both, the reference only says how much noise to allow.
pub struct Checker {
    reference: Option<Reference>,
    expected: Option<Expected>,
}

impl Checker {
    pub fn new(
        model: &ModelFile,
        named: Option<&Path>,
        requests: &Requests,
        context: &Context,
    ) -> Result<Self> {
        let names = Vec::from_iter(model.runnable.outputs.iter().map(|it| it.name.clone()));
        let all = model.graph.as_ref().map(|it| it.output_names()).unwrap_or_default();
        let places = Vec::from_iter(
            names.iter().enumerate().map(|(at, name)| all.iter().position(|it| it == name).unwrap_or(at)),
        );
        let samples = requests.samples().filter(|_| named.is_none());
        let expected = samples.map(|it| Expected::find(it, &names, &places)).transpose()?.flatten();
        let reference = match Reference::new(model, named, context) {
            Err(_) if expected.is_some() => None,
            reference => Some(reference?),
        };
        Ok(Self { reference, expected })
    }

    /// The reference runs the same padded batch, since a quantised row depends on its neighbours.
    /// The padding rows are not judged: they would dilute the real rows' error.
    pub fn check(
        &self,
        collector: &mut Collector,
        flags: &RuleOptions,
        samples: &Samples,
        context: &Context,
    ) -> Result<Check> {
        let (layout, plain) = (&collector.layout, OutputRule::new(flags, Rule::default()));
        let mut tolerance = self.reference.as_ref().map(|reference| {
            // A compiled model does not tell whether it was quantised or its weights narrowed.
            let precision = collector.precision.filter(|_| reference.has_target_graph());
            let mut tolerance = Tolerance::new(reference, precision, flags, Rule::default());
            tolerance.are_the_references = self.expected.is_none();
            tolerance
        });
        let Some(spool) = &mut collector.spool else { return Ok(Check::default()) };
        let loaded =
            self.reference.as_ref().filter(|_| self.expected.is_none()).map(Reference::load).transpose()?;
        let (mut outputs, mut failed, mut failures) = (spool.replay()?, 0, Vec::new());
        // For each output, in how many requests it matched to no purpose, and why.
        let mut vacuous = vec![(0, ""); layout.names.len()];
        for request in collector.seen.clone() {
            context.check_cancelled()?;
            let (inputs, mut sides) = (samples.inputs(request)?, Vec::new());
            let trimmed = |output: usize, whole: &Tensor| layout.trimmed(request, output, whole);
            let mut computed = loaded.as_ref().map(|it| it.run(&inputs)).transpose()?.into_iter().flatten();
            for output in 0..layout.names.len() {
                let actual = outputs.pop()?;
                let is_random = self.reference.as_ref().is_some_and(|it| it.is_random(output));
                let expected = match self.expected.as_ref().filter(|_| !is_random) {
                    Some(stored) => stored.of(layout, request, output, &actual)?,
                    None => computed.next().flatten(),
                };
                let Some(expected) = expected else { continue };
                let items =
                    layout.batch_axes[output].filter(|&axis| axis > 0).or(batch_axis(&inputs, &expected));
                sides.push((output, items, trimmed(output, &expected).unwrap_or(expected), actual));
            }
            let fault = |pair: Pair| match &tolerance {
                Some(tolerance) => tolerance.judge(pair).failure,
                None => {
                    plain
                        .judge(noise::Pair {
                            name: "",
                            sides: pair.sides,
                            items: pair.items,
                            trim: &|_| None,
                        })
                        .failure
                }
            };
            let pairs = sides.iter().map(|(output, items, expected, actual)| Pair {
                output: *output,
                sides: [expected, actual],
                items: *items,
            });
            let (doubtful, mut reasons): (Vec<_>, Vec<_>) =
                pairs.map(|it| (it, fault(it))).filter(|it| it.1.is_some()).unzip();
            let names =
                Vec::from_iter(doubtful.iter().map(|&pair| sample_at_fault(layout, request, pair, &fault)));
            for (output, _, expected, _) in &sides {
                let has_matched = |_: &&str| doubtful.iter().all(|pair| pair.output != *output);
                if let Some(reason) = why_vacuous(&inputs, expected).filter(has_matched) {
                    vacuous[*output] = (vacuous[*output].0 + 1, reason);
                }
            }
            if let Some(tolerance) = tolerance.as_mut().filter(|_| !doubtful.is_empty()) {
                reasons = tolerance.settle(&inputs, &doubtful, &trimmed)?;
            }
            for ((pair, reason), sample) in doubtful.iter().zip(reasons).zip(names) {
                failed += u64::from(reason.is_some());
                let output = layout.names[pair.output].clone();
                failures.extend(reason.map(|reason| Failure { request, sample, output, reason }));
                failures.truncate(Check::MOST_LISTED);
            }
        }
        let empty =
            tolerance.map_or(Check { rule: plain.describe(), ..Check::default() }, |it| it.empty_check());
        Ok(self.conclude(collector, Check { failed, failures, ..empty }, &vacuous))
    }

    /// A vacuous match is not counted as compared.
    fn conclude(&self, collector: &Collector, mut check: Check, vacuous: &[(u64, &str)]) -> Check {
        let (names, requests) = (&collector.layout.names, collector.seen.end - collector.seen.start);
        if let Some(Expected(files)) = &self.expected {
            check.reference = Check::STORED.into();
            let lacking = names.iter().zip(files).filter(|(_, file)| file.is_none());
            lacking
                .for_each(|(name, _)| check.leave_unchecked(name, "not among the samples' expected outputs"));
        }
        let outputs = names.iter().zip(vacuous);
        for (name, (_, reason)) in outputs.clone().filter(|(_, (count, _))| *count == requests) {
            check.leave_unchecked(name, reason);
        }
        let check = collector.evidence.conclude(check);
        let counted =
            outputs.filter(|(name, _)| !check.unchecked.contains(name)).map(|(_, (count, _))| count);
        Check { compared: check.compared.saturating_sub(counted.sum()), ..check }.concluded()
    }
}

/// The samples of the request that fail by themselves, or else all of them.
fn sample_at_fault(
    layout: &Layout,
    request: u64,
    pair: Pair,
    fault: &dyn Fn(Pair) -> Option<String>,
) -> Option<String> {
    let samples = layout.samples.as_ref()?;
    let own = samples.samples_in(request);
    let fails = |sample: &&_| match pair.sides.map(|it| layout.part(sample, &own, pair.output, it)) {
        [Some(expected), Some(actual)] if own.len() > 1 => {
            fault(Pair { sides: [&expected, &actual], ..pair }).is_some()
        }
        _ => false,
    };
    let names = Vec::from_iter(own.iter().filter(fails).map(|it| samples.name(it)));
    Some(if names.is_empty() { samples.title(request) } else { names.join(", ") })
}
