//! Judges a model's outputs, item by item, against the noise of the whole model.

use std::collections::HashMap;

use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;

use super::format::{has_16_bits, unit};
use super::request::{Request, item_errors, median};
use crate::exact;
use crate::metrics::{Metrics, Options, Rule, RuleOptions, measure};

/// After so many confirmed failures the verdict stands, and doubting more would only cost time.
const MOST_CONFIRMED: usize = 8;
/// How many times the predicted error an output may have. The errors of a deep model do not add up independently.
const MARGIN: f64 = 8.0;
/// The same, where the prediction assumes the worst: sums in 16 bits, or a reference no more exact than the target.
const NARROW_MARGIN: f64 = 2.0;

/// A relative L2 error that needs no explaining, in any model.
pub fn usual_error(precision: Precision) -> f64 {
    if has_16_bits(precision) { 4.0 * unit(precision) } else { 1e-4 }
}

#[derive(Clone)]
pub struct OutputRule {
    pub rule: Rule,
    pub options: Options,
    /// The user has set a limit, and it alone decides.
    pub is_stated: bool,
    /// `None` where that is not known, or a quantiser's noise comes on top. Then only the pass rule applies.
    precision: Option<Precision>,
    /// The reference computes in the target's formats, so what noise does to one it does to the other.
    is_like_reference: bool,
    /// Each output's smallest predicted error so far. An error that this explains needs no new prediction.
    predicted: HashMap<String, f64>,
    /// Failures that stood up to doubt.
    confirmed: usize,
}

pub struct Judgement {
    pub failure: Option<String>,
    /// `None` for unequal shapes.
    pub metrics: Option<Metrics>,
    /// The relative L2 error of the worst item.
    pub error: f64,
    /// The error that noise predicts for a usual item.
    pub predicted: Option<f64>,
    /// The operators that the reference runtime gets wrong, with how, if the target is nearer to the exact result.
    pub reference_faults: Vec<(usize, String)>,
}

impl OutputRule {
    pub fn new(flags: &RuleOptions, base: Rule) -> Self {
        let (rule, options, is_stated) = (flags.rule_over(base), flags.options(), flags.is_stated());
        let (precision, is_like_reference, predicted, confirmed) = Default::default();
        Self { rule, options, is_stated, precision, is_like_reference, predicted, confirmed }
    }

    /// `precision` is the coarsest on either side, and `quantised` has the reference first.
    pub fn set_formats(&mut self, precision: Option<Precision>, reference: Precision, quantised: [bool; 2]) {
        self.precision = precision.filter(|_| quantised == [false; 2]);
        self.is_like_reference = quantised[0] || !quantised[1] && precision == Some(reference);
    }

    /// The relative L2 error above which an item fails.
    fn limit(&self, predicted: f64) -> f64 {
        let of_noise = self.precision.map_or(f64::INFINITY, |it| usual_error(it).max(MARGIN * predicted));
        let of_reference = if self.is_like_reference { NARROW_MARGIN * predicted } else { 0.0 };
        if self.is_stated {
            self.rule.max_rel_l2
        } else {
            of_noise.min(self.rule.max_rel_l2).max(of_reference)
        }
    }

    /// By what is known so far. `items` is the axis of the batch. A clear pass allocates nothing.
    pub fn judge(&self, name: &str, sides: [&Tensor; 2], items: Option<usize>) -> Judgement {
        self.judge_items(sides, items, self.predicted.get(name).copied(), &[])
    }

    fn judge_items(
        &self,
        [expected, actual]: [&Tensor; 2],
        items: Option<usize>,
        predicted: Option<f64>,
        by_item: &[f64],
    ) -> Judgement {
        let reference_faults = Vec::new();
        if expected.shape() != actual.shape() {
            let failure = Some(format!("the shape is {:?}, not {:?}", actual.shape(), expected.shape()));
            return Judgement { failure, metrics: None, error: f64::INFINITY, predicted, reference_faults };
        }
        let (metrics, usual) = (measure(expected, actual, &self.options), predicted.unwrap_or(0.0));
        let count = items.and_then(|axis| expected.shape().get(axis).copied()).unwrap_or(1);
        let (mut place, mut error, mut limit) =
            (String::new(), metrics.huge.ordinary_rel_l2, self.limit(usual));
        if count > 1 && !metrics.is_integer && 4.0 * error * (count as f64).sqrt() > limit {
            let limit_of = |item: usize| self.limit(by_item.get(item).map_or(usual, |it| it.max(usual)));
            let errors = item_errors(expected, actual, items).into_iter().enumerate();
            let worst = errors.max_by(|a, b| (a.1 / limit_of(a.0)).total_cmp(&(b.1 / limit_of(b.0))));
            (place, error, limit) =
                worst.map_or((place, error, limit), |(at, it)| (format!(" in item {at}"), it, limit_of(at)));
        }
        let (mut rule, widest) = (self.rule, self.limit(by_item.iter().copied().fold(usual, f64::max)));
        if widest > rule.max_rel_l2 {
            (rule.max_rel_l2, rule.min_cosine) = (widest, rule.min_cosine.min(1.0 - widest * widest));
        }
        let failure = rule.failure(&metrics).or_else(|| {
            let noise = predicted.zip(self.precision).filter(|_| limit < rule.max_rel_l2);
            (!metrics.is_integer && error > limit).then(|| {
                let noise =
                    noise.map_or(String::new(), |(size, it)| format!("; {it} explains about {size:.1e}"));
                format!("relative L2 {error:.2e} > {limit:.2e}{place}{noise}")
            })
        });
        Judgement { failure, metrics: Some(metrics), error, predicted, reference_faults }
    }

    /// Predicts each item's error in one output of `request`, and remembers the usual one.
    pub fn predict(
        &mut self,
        name: &str,
        like: &Tensor,
        items: Option<usize>,
        request: &mut Request,
    ) -> Option<Vec<f64>> {
        let by_item = like.dtype().is_float().then(|| request.predict(name, like, items, false))??;
        let usual = median(by_item.iter().copied());
        self.predicted.entry(name.into()).and_modify(|known| *known = known.min(usual)).or_insert(usual);
        Some(by_item)
    }

    /// Before an output fails, its noise is predicted for this very request, and the reference is doubted. `trim`
    /// takes from a whole output what was left out of `sides`.
    pub fn settle(
        &mut self,
        name: &str,
        sides @ [expected, actual]: [&Tensor; 2],
        items: Option<usize>,
        request: &mut Request,
        trim: &dyn Fn(&Tensor) -> Option<Tensor>,
    ) -> Judgement {
        let first = self.judge(name, sides, items);
        if first.failure.is_none() || first.metrics.is_none() || self.confirmed >= MOST_CONFIRMED {
            return first;
        }
        let mut by_item = self.predict(name, expected, items, request).unwrap_or_default();
        let mut usual = (!by_item.is_empty()).then(|| median(by_item.iter().copied()));
        // With no prediction, nothing says that noise could not do it.
        let rule = Self { precision: self.precision.filter(|_| usual.is_some()), ..self.clone() };
        let mut judgement = rule.judge_items(sides, items, usual, &by_item);
        let may_be_narrow =
            judgement.failure.is_some() && !self.is_stated && rule.precision.is_some_and(has_16_bits);
        if let Some(narrow) = may_be_narrow.then(|| request.predict(name, expected, items, true)).flatten() {
            by_item
                .iter_mut()
                .zip(narrow)
                .for_each(|(it, narrow)| *it = it.max(narrow * NARROW_MARGIN / MARGIN));
            usual = Some(median(by_item.iter().copied()));
            judgement = rule.judge_items(sides, items, usual, &by_item);
            self.predicted.extend(usual.filter(|_| judgement.failure.is_none()).map(|it| (name.into(), it)));
        }
        let is_doubtful = judgement.failure.is_some() || judgement.error > self.rule.max_rel_l2;
        if let Some(opinion) = is_doubtful.then(|| request.second_opinion()).flatten() {
            let exact = opinion.outputs.iter().find(|it| it.0 == name);
            let exact = exact.map(|it| trim(&it.1).unwrap_or_else(|| Tensor::clone(&it.1)));
            if let Some(exact) = exact.filter(|exact| exact::is_nearer(actual, exact, expected)) {
                judgement = rule.judge_items([&exact, actual], items, usual, &by_item);
                judgement.reference_faults.clone_from(&opinion.faults);
            }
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
    inputs
        .into_iter()
        .any(|it| it.shape().len() > 1 && it.shape().first() == output.shape().first())
        .then_some(0)
}
