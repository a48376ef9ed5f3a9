//! Judges a model's outputs, slice by slice, against the noise of the whole model.

use std::collections::HashMap;

use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;
use accelrig_graph::Network;

use super::format::{has_16_bits, unit};
use super::operators::is_curve;
use super::request::{Pair, Request, combine};
use super::slices::{Cut, cuts};
use crate::exact::is_nearer;
use crate::metrics::{Metrics, Options, Rule, RuleOptions, measure};

/// After so many confirmed failures the verdict stands, and doubting more would only cost time.
const MOST_CONFIRMED: usize = 8;
/// How many times the predicted error an output may have. The errors of a deep model do not add up independently.
const MARGIN: f64 = 8.0;
/// The same, where the prediction assumes the worst: sums in 16 bits, or a reference no more exact than the target.
const NARROW_MARGIN: f64 = 2.0;
/// Noise that moves an output by more than this would hide a fault as well.
const SWAMPED: f64 = 0.25;
/// An NPU reads curves from tables: Qualcomm's float16 Tanh is nearly 1% off.
const TABLE_ERROR: f64 = 0.02;

/// A relative L2 error that needs no explaining, in any model.
pub fn usual_error(precision: Precision) -> f64 {
    if has_16_bits(precision) { 4.0 * unit(precision) } else { 1e-4 }
}

#[derive(Clone, Default)]
pub struct OutputRule {
    pub rule: Rule,
    pub options: Options,
    /// The user has set a limit, and it alone decides.
    pub is_stated: bool,
    /// `None` where that is not known, or a quantiser's noise comes on top. Then only the pass rule applies.
    precision: Option<Precision>,
    /// The reference computes in the target's formats, so what noise does to one it does to the other.
    is_like_reference: bool,
    /// The relative L2 error that passes whatever is predicted.
    least_limit: f64,
    /// Each output's smallest predicted relative errors so far: of the whole, and of its noisier slices. An error
    /// that these explain needs no new prediction.
    predicted: HashMap<String, [f64; 2]>,
    /// Failures that stood up to doubt.
    confirmed: usize,
}

#[derive(Default)]
pub struct Judgement {
    pub failure: Option<String>,
    /// Why an output that does not fail says nothing of the device.
    pub undecided: Option<String>,
    /// `None` for unequal shapes.
    pub metrics: Option<Metrics>,
    /// The largest relative L2 error of a slice.
    pub error: f64,
    /// The relative L2 error that noise predicts for the whole.
    pub predicted: Option<f64>,
    /// The operators that the reference runtime gets wrong, with how, if the target is nearer to the exact result.
    pub reference_faults: Vec<(usize, String)>,
}

/// A quantile of the relative errors, in the quietest cut: one noisy row runs through every channel.
fn usual_in_slices(noise: &[Cut], share: f64) -> f64 {
    noise.iter().map(|cut| cut.usual(share)).reduce(f64::min).unwrap_or(0.0)
}

/// The relative errors of the whole, and of the slices' upper quartile.
fn summary(noise: &[Cut]) -> Option<[f64; 2]> {
    Some([noise.first()?.usual(0.0), usual_in_slices(noise, 0.75)])
}

impl OutputRule {
    pub fn new(flags: &RuleOptions, base: Rule) -> Self {
        Self {
            rule: flags.rule_over(base),
            options: flags.options(),
            is_stated: flags.is_stated(),
            ..Self::default()
        }
    }

    /// `precision` is the coarsest on either side.
    pub fn set_formats(
        &mut self,
        model: &dyn Network,
        precision: Option<Precision>,
        reference: Precision,
        is_target_quantised: bool,
    ) {
        self.precision = precision.filter(|_| !model.is_quantised() && !is_target_quantised);
        self.is_like_reference = model.is_quantised() || self.precision == Some(reference);
        let has_tables = precision.is_some_and(has_16_bits) && model.nodes().iter().any(is_curve);
        self.least_limit = precision.map_or(0.0, usual_error).max(if has_tables { TABLE_ERROR } else { 0.0 });
    }

    /// The norm of the error above which a slice fails. The pass rule is not for rows and channels.
    fn limit(&self, cut: &Cut, size: f64, predicted: f64) -> f64 {
        let has_rule = ["", "item"].contains(&&*cut.name);
        let of_rule = if has_rule { self.rule.max_rel_l2 * size.max(cut.floor) } else { f64::INFINITY };
        let of_noise =
            self.precision.map_or(f64::INFINITY, |_| (self.least_limit * size).max(MARGIN * predicted));
        let of_reference = if self.is_like_reference { NARROW_MARGIN * predicted } else { 0.0 };
        if self.is_stated { of_rule } else { of_noise.min(of_rule).max(of_reference) }
    }

    /// By what is known so far, which leaves nothing undecided.
    pub fn judge(&self, pair: Pair) -> Judgement {
        let judgement = self.judge_by(pair, self.predicted.get(pair.name).copied(), &[]);
        Judgement { failure: judgement.failure.or(judgement.undecided), undecided: None, ..judgement }
    }

    /// `noise` is that of this very request, if it has been predicted.
    fn judge_by(&self, pair: Pair, usual: Option<[f64; 2]>, noise: &[Cut]) -> Judgement {
        let ([expected, actual], predicted) = (pair.sides, usual.map(|it| it[0]));
        if expected.shape() != actual.shape() {
            let failure = Some(format!("the shape is {:?}, not {:?}", actual.shape(), expected.shape()));
            return Judgement { failure, error: f64::INFINITY, predicted, ..Judgement::default() };
        }
        let metrics = measure(expected, actual, &self.options);
        let (mut judged, mut error, mut worst) = (metrics.clone(), metrics.huge.ordinary_rel_l2, (1.0, None));
        let has_slices = !metrics.is_integer && metrics.worst_index.is_some();
        // Three draws may by chance say too little of a small slice.
        let (least, mut undecided) = (usual_in_slices(noise, 0.25), None);
        for (number, cut) in
            has_slices.then(|| cuts(expected, actual, pair.items)).iter().flatten().enumerate()
        {
            for (at, &[wrong, size]) in cut.slices.iter().enumerate() {
                let own = noise.get(number).map(|it| it.slices[at][0].max(least * size));
                let limit =
                    self.limit(cut, size, own.unwrap_or(size * usual.map_or(0.0, |it| it[number.min(1)])));
                error = error.max(wrong / if wrong > limit { size } else { size.max(cut.floor) });
                if wrong / limit > worst.0 {
                    let place = if number == 0 { String::new() } else { format!(" in {} {at}", cut.name) };
                    worst = (
                        wrong / limit,
                        Some(format!("relative L2 {:.2e} > {:.2e}{place}", wrong / size, limit / size)),
                    );
                } else if number == 0 && limit > self.rule.max_rel_l2 * size {
                    (judged.huge.ordinary_cosine, judged.huge.ordinary_rel_l2) = (1.0, 0.0);
                    let reason =
                        || format!("{:.2} off, but rounding alone moves the reference as far", wrong / size);
                    undecided = (wrong > SWAMPED * size).then(reason);
                }
            }
        }
        let explained = predicted.zip(self.precision).filter(|_| !self.is_stated);
        let explained =
            explained.map_or(String::new(), |(size, it)| format!("; {it} explains about {size:.1e} overall"));
        let failure = self.rule.failure(&judged).or(worst.1.map(|it| it + &explained));
        let undecided = undecided.filter(|_| failure.is_none());
        Judgement {
            failure,
            undecided,
            metrics: Some(metrics),
            error,
            predicted,
            reference_faults: Vec::new(),
        }
    }

    /// Predicts the noise in one output of `request`, and remembers its size.
    pub fn prepare(&mut self, pair: Pair, request: &mut Request) {
        let Some(usual) = request.predict(pair, false).and_then(|noise| summary(&noise)) else { return };
        let least = |known: &mut [f64; 2]| *known = [known[0].min(usual[0]), known[1].min(usual[1])];
        self.predicted.entry(pair.name.into()).and_modify(least).or_insert(usual);
    }

    /// Before an output fails, its noise is predicted for this very request, and the reference is doubted.
    pub fn settle(&mut self, pair: Pair, request: &mut Request) -> Judgement {
        let (first, [expected, actual]) = (self.judge(pair), pair.sides);
        if first.failure.is_none() || first.metrics.is_none() || self.confirmed >= MOST_CONFIRMED {
            return first;
        }
        self.prepare(pair, request);
        let mut noise = request.predict(pair, false).unwrap_or_default();
        // With no prediction, nothing says that noise could not do it.
        let rule = Self { precision: self.precision.filter(|_| !noise.is_empty()), ..self.clone() };
        let mut judgement = rule.judge_by(pair, summary(&noise), &noise);
        if judgement.failure.is_some() && !self.is_stated && rule.precision.is_some_and(has_16_bits) {
            let narrow = request.predict(pair, true).unwrap_or_default();
            combine(&mut noise, &narrow, |wide, narrow| wide.max(narrow * NARROW_MARGIN / MARGIN));
            judgement = rule.judge_by(pair, summary(&noise), &noise);
            let explaining = summary(&noise).filter(|_| judgement.failure.is_none());
            self.predicted.extend(explaining.map(|it| (pair.name.into(), it)));
        }
        let breaks_rule = judgement.metrics.as_ref().is_some_and(|it| self.rule.failure(it).is_some());
        if let Some(opinion) =
            (judgement.failure.is_some() || breaks_rule).then(|| request.second_opinion()).flatten()
            && let Some(exact) = pair.find_in(&opinion.outputs).filter(|it| is_nearer(actual, it, expected))
        {
            judgement = rule.judge_by(Pair { sides: [&exact, actual], ..pair }, summary(&noise), &noise);
            judgement.reference_faults.clone_from(&opinion.faults);
        }
        self.confirmed += usize::from(judgement.failure.is_some());
        judgement
    }

    pub fn describe(&self) -> String {
        let Options { atol, rtol, .. } = self.options;
        let tolerances = self.rule.max_outside_tolerance.map(|_| format!(" (atol {atol:e}, rtol {rtol:e})"));
        let noise = self.precision.filter(|_| !self.is_stated);
        let noise = noise
            .map(|it| format!("; an output also fails beyond {MARGIN} times the error that {it} predicts"));
        format!("{}{}{}", self.rule, tolerances.unwrap_or_default(), noise.unwrap_or_default())
    }
}

/// An output's first axis is the batch if an input's is as long.
pub fn batch_axis<'a>(inputs: impl IntoIterator<Item = &'a Tensor>, output: &Tensor) -> Option<usize> {
    let is_batch = |it: &Tensor| it.shape().len() > 1 && it.shape().first() == output.shape().first();
    inputs.into_iter().any(is_batch).then_some(0)
}
