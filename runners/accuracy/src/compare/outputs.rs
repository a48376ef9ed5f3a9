//! Judges the model's outputs by the noise of the whole model.

use std::sync::Arc;

use accelrig_core::layers::{Executor, Named, Part};
use accelrig_core::metrics::{Metrics, Options};
use accelrig_core::noise::{
    Arithmetic, Format, OutputRule, Pair, Request, batch_axis, coarsest_in, usual_error,
};
use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;
use accelrig_graph::Network;

use super::{Row, Side, Status, Tally};

pub struct OutputJudge {
    executor: Executor,
    rule: OutputRule,
    /// The coarsest on either side, if the target's is known.
    precision: Option<Precision>,
    /// The expected values are computed now, and so can be computed better.
    has_live_reference: bool,
}

/// One output of one sample.
pub struct Output {
    pub row: Row,
    /// The row's name may have a suffix.
    pub name: String,
    pub sides: [Arc<Tensor>; 2],
    /// Its error needs no further explaining.
    pub follows_culprit: bool,
}

impl OutputJudge {
    pub fn new(graph: &dyn Network, [reference, target]: [&Side; 2], tally: &Tally) -> Self {
        let of_model =
            |precision, side: &Side| side.graph().map_or(precision, |it| coarsest_in(precision, it));
        let ours = coarsest_in(of_model(reference.precision().unwrap_or(Precision::F32), reference), graph);
        // A compiled model does not tell whether it was quantised or its weights narrowed.
        let theirs =
            tally.target_precision.or(target.graph().and(target.precision())).map(|it| of_model(it, target));
        let precision = theirs.map(|it| if usual_error(it) > usual_error(ours) { it } else { ours });
        let is_quantised = tally.target_is_quantised || target.graph().is_some_and(|it| it.is_quantised());
        // Results that were stored by who knows what have noise of their own.
        let is_known = reference.precision().is_some() || reference.stored().is_none();
        let mut rule = tally.settings.outputs.clone();
        rule.options = Options { top_k: true, ..tally.settings.options };
        rule.set_formats(graph, precision.filter(|_| is_known), ours, is_quantised);
        let has_live_reference = reference.stored().is_none();
        Self { executor: Executor::plain(graph), rule, precision, has_live_reference }
    }

    /// Sets each row's status. `inputs` are the reference's, with any random draws that it was given.
    pub fn judge(
        &mut self,
        graph: &dyn Network,
        outputs: &mut [&mut Output],
        inputs: &Named,
        quantiser: &dyn Fn(&str, &Tensor) -> Option<Format>,
        tally: &mut Tally,
    ) {
        let mut names = Vec::from_iter(outputs.iter().map(|it| it.name.clone()));
        names.sort();
        names.dedup();
        let executor = &self.executor;
        let nodes = graph.nodes_between(&names, &|name| inputs.iter().any(|it| it.0 == name));
        let arithmetic =
            self.precision.map(|precision| Arithmetic { quantiser, ..Arithmetic::of(precision) });
        let part = Part { graph, executor, nodes: &nodes, inputs, outputs: &names };
        let mut request = Request::new(part, arithmetic, self.has_live_reference);
        for Output { row, name, sides: [ours, theirs], follows_culprit } in
            outputs.iter_mut().map(|it| &mut **it)
        {
            let items = batch_axis(inputs.iter().map(|it| &*it.1), ours);
            let pair = Pair { name, sides: [ours, theirs], items, trim: &|_| None };
            let mut judgement =
                if *follows_culprit { self.rule.judge(pair) } else { self.rule.settle(pair, &mut request) };
            let is_off = judgement
                .metrics
                .as_ref()
                .is_some_and(|it| it.huge.ordinary_rel_l2 > usual_error(Precision::F32));
            // The reader wants to know what error to expect.
            if is_off && !*follows_culprit && judgement.predicted.is_none() && judgement.failure.is_none() {
                self.rule.prepare(pair, &mut request);
                judgement.predicted = self.rule.judge(pair).predicted;
            }
            tally.add_reference_faults(graph, &judgement.reference_faults);
            row.status = if judgement.failure.is_some() { Status::Fail } else { Status::Pass };
            if let Some((node, reason)) = graph.producer(name).zip(judgement.undecided.as_ref()) {
                // Its operators are then the only evidence.
                row.status = if tally.coverage.replayed.contains(&node) {
                    Status::Inherited
                } else {
                    Status::Unchecked
                };
                tally.coverage.swamped.insert(node, format!("output '{name}' is {reason}"));
            }
            let is_vacuous = |it: &Metrics| it.elements > 0 && it.nonfinite_matches == it.elements;
            if judgement.metrics.as_ref().is_some_and(is_vacuous) {
                (row.status, judgement.undecided) =
                    (Status::Unchecked, Some("all NaN or infinite on both sides".into()));
            }
            (row.reason, row.expected_rel_l2) =
                (judgement.failure.or(judgement.undecided), judgement.predicted);
            row.metrics = judgement.metrics.map(Box::new);
        }
    }
}
