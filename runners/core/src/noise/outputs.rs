//! Judges a model's outputs, slice by slice, against the noise of the whole model.

use std::collections::HashMap;
use std::mem::discriminant;

use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;
use accelrig_graph::Network;

use super::format::{has_16_bits, unit};
use super::operators::is_curve;
use super::request::Request;
use super::slices::{Place, Slice, quantile, slices};
use crate::exact;
use crate::metrics::{Metrics, Options, Rule, RuleOptions, measure};

/// After so many confirmed failures the verdict stands, and doubting more would only cost time.
const MOST_CONFIRMED: usize = 8;
/// How many times the predicted error an output may have. The errors of a deep model do not add up independently.
const MARGIN: f64 = 8.0;
/// The same, where the prediction assumes the worst: sums in 16 bits, or a reference no more exact than the target.
const NARROW_MARGIN: f64 = 2.0;

/// Flipped integers can predict an error so large that any output would pass.
const MOST_FLIPPED: f64 = 0.25;
/// An NPU reads curves from tables: Qualcomm's float16 Tanh is nearly 1% off.
const TABLE_ERROR: f64 = 0.02;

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
    has_quantised_reference: bool,
    /// The relative L2 error that passes whatever is predicted.
    least_limit: f64,
    /// Each output's smallest predicted relative errors so far: of the whole, and of its noisier slices. An error
    /// that these explain needs no new prediction.
    predicted: HashMap<String, [f64; 2]>,
    /// Failures that stood up to doubt.
    confirmed: usize,
}

pub struct Judgement {
    pub failure: Option<String>,
    /// `None` for unequal shapes.
    pub metrics: Option<Metrics>,
    /// The largest relative L2 error of a slice.
    pub error: f64,
    /// The relative L2 error that noise predicts for the whole.
    pub predicted: Option<f64>,
    /// The operators that the reference runtime gets wrong, with how, if the target is nearer to the exact result.
    pub reference_faults: Vec<(usize, String)>,
}

fn relative(slice: &Slice) -> f64 {
    if slice.size > 0.0 { slice.error / slice.size } else { 0.0 }
}

/// A quantile of the relative errors, in the quietest kind of slice: one noisy row runs through every channel.
fn usual_in_slices(noise: &[Slice], share: f64) -> f64 {
    let kind = |it: &Slice| {
        if let Place::Channel(axis, _) = it.place { Err(axis) } else { Ok(discriminant(&it.place)) }
    };
    let kinds = noise.chunk_by(|a, b| kind(a) == kind(b));
    kinds.map(|all| quantile(all.iter().map(relative), share)).reduce(f64::min).unwrap_or(0.0)
}

/// The relative errors of the whole, and of the slices' upper quartile.
fn summary(noise: &[Slice]) -> Option<[f64; 2]> {
    Some([relative(noise.first()?), usual_in_slices(noise, 0.75)])
}

impl OutputRule {
    pub fn new(flags: &RuleOptions, base: Rule) -> Self {
        let (rule, options, is_stated) = (flags.rule_over(base), flags.options(), flags.is_stated());
        let (precision, is_like_reference, predicted, confirmed) = Default::default();
        Self {
            rule,
            options,
            is_stated,
            precision,
            is_like_reference,
            predicted,
            confirmed,
            least_limit: 0.0,
            has_quantised_reference: false,
        }
    }

    /// `precision` is the coarsest on either side, and `quantised` has the reference first.
    pub fn set_formats(
        &mut self,
        model: &dyn Network,
        precision: Option<Precision>,
        reference: Precision,
        quantised: [bool; 2],
    ) {
        self.precision = precision.filter(|_| quantised == [false; 2]);
        let from_tables = if precision.is_some_and(has_16_bits) && model.nodes().iter().any(is_curve) {
            TABLE_ERROR
        } else {
            0.0
        };
        self.least_limit = precision.map_or(0.0, usual_error).max(from_tables);
        self.has_quantised_reference = quantised[0];
        self.is_like_reference = quantised[0] || !quantised[1] && precision == Some(reference);
    }

    /// The norm of the error above which a slice fails. The pass rule is not for rows and channels.
    fn limit(&self, slice: &Slice, predicted: f64) -> f64 {
        let is_sample = matches!(slice.place, Place::All | Place::Item(_));
        let of_rule = if is_sample { self.rule.max_rel_l2 * slice.size } else { f64::INFINITY };
        let of_noise =
            self.precision.map_or(f64::INFINITY, |_| (self.least_limit * slice.size).max(MARGIN * predicted));
        let of_reference = match self.is_like_reference {
            true if self.has_quantised_reference => {
                (NARROW_MARGIN * predicted).min(MOST_FLIPPED * slice.size)
            }
            true => NARROW_MARGIN * predicted,
            false => 0.0,
        };
        if self.is_stated { of_rule } else { of_noise.min(of_rule).max(of_reference) }
    }

    /// By what is known so far. `items` is the axis of the batch.
    pub fn judge(&self, name: &str, sides: [&Tensor; 2], items: Option<usize>) -> Judgement {
        self.judge_slices(sides, items, self.predicted.get(name).copied(), &[])
    }

    /// `noise` is that of this very request, if it has been predicted.
    fn judge_slices(
        &self,
        [expected, actual]: [&Tensor; 2],
        items: Option<usize>,
        usual: Option<[f64; 2]>,
        noise: &[Slice],
    ) -> Judgement {
        let (predicted, reference_faults) = (usual.map(|it| it[0]), Vec::new());
        if expected.shape() != actual.shape() {
            let failure = Some(format!("the shape is {:?}, not {:?}", actual.shape(), expected.shape()));
            return Judgement { failure, metrics: None, error: f64::INFINITY, predicted, reference_faults };
        }
        let metrics = measure(expected, actual, &self.options);
        if metrics.is_integer || metrics.worst_index.is_none() {
            let (failure, error) = (self.rule.failure(&metrics), metrics.huge.ordinary_rel_l2);
            return Judgement { failure, metrics: Some(metrics), error, predicted, reference_faults };
        }
        let (slices, [whole, noisy]) = (slices(expected, actual, items), usual.unwrap_or_default());
        let own = HashMap::<_, _>::from_iter(noise.iter().map(|it| (it.place, it.error)));
        // Three draws may by chance say too little of a small slice.
        let least = usual_in_slices(noise, 0.25);
        let limit = |it: &Slice| match own.get(&it.place) {
            Some(error) => self.limit(it, error.max(least * it.size)),
            None => self.limit(it, it.size * if it.place == Place::All { whole } else { noisy }),
        };
        let mut judged = metrics.clone();
        if slices[0].error <= limit(&slices[0]) && limit(&slices[0]) > self.rule.max_rel_l2 * slices[0].size {
            (judged.huge.ordinary_cosine, judged.huge.ordinary_rel_l2) = (1.0, 0.0);
        }
        let beyond = slices.iter().filter(|it| it.error > limit(it));
        let worst = beyond.max_by(|a, b| (a.error / limit(a)).total_cmp(&(b.error / limit(b))));
        let failure = self.rule.failure(&judged).or_else(|| {
            let noise = predicted.zip(self.precision).filter(|_| !self.is_stated);
            worst.map(|it| {
                let noise = noise
                    .map_or(String::new(), |(size, it)| format!("; {it} explains about {size:.1e} overall"));
                format!(
                    "relative L2 {:.2e} > {:.2e}{}{noise}",
                    it.error / it.size,
                    limit(it) / it.size,
                    it.place
                )
            })
        });
        let error = slices.iter().map(|it| it.error / it.size).fold(0.0, f64::max);
        Judgement { failure, metrics: Some(metrics), error, predicted, reference_faults }
    }

    /// Predicts the noise in one output of `request`, and remembers its size.
    pub fn prepare(&mut self, name: &str, like: &Tensor, items: Option<usize>, request: &mut Request) {
        self.predict(name, like, items, request);
    }

    fn predict(
        &mut self,
        name: &str,
        like: &Tensor,
        items: Option<usize>,
        request: &mut Request,
    ) -> Option<Vec<Slice>> {
        let noise = like.dtype().is_float().then(|| request.predict(name, like, items, false))??;
        let usual = summary(&noise)?;
        let least = |known: &mut [f64; 2]| *known = [known[0].min(usual[0]), known[1].min(usual[1])];
        self.predicted.entry(name.into()).and_modify(least).or_insert(usual);
        Some(noise)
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
        let mut noise = self.predict(name, expected, items, request).unwrap_or_default();
        // With no prediction, nothing says that noise could not do it.
        let rule = Self { precision: self.precision.filter(|_| !noise.is_empty()), ..self.clone() };
        let mut judgement = rule.judge_slices(sides, items, summary(&noise), &noise);
        let may_be_narrow =
            judgement.failure.is_some() && !self.is_stated && rule.precision.is_some_and(has_16_bits);
        if let Some(narrow) = may_be_narrow.then(|| request.predict(name, expected, items, true)).flatten() {
            noise
                .iter_mut()
                .zip(narrow)
                .for_each(|(it, narrow)| it.error = it.error.max(narrow.error * NARROW_MARGIN / MARGIN));
            judgement = rule.judge_slices(sides, items, summary(&noise), &noise);
            self.predicted
                .extend(summary(&noise).filter(|_| judgement.failure.is_none()).map(|it| (name.into(), it)));
        }
        let is_doubtful = judgement.failure.is_some()
            || judgement.metrics.as_ref().is_some_and(|it| self.rule.failure(it).is_some());
        if let Some(opinion) = is_doubtful.then(|| request.second_opinion()).flatten() {
            let exact = opinion.outputs.iter().find(|it| it.0 == name);
            let exact = exact.map(|it| trim(&it.1).unwrap_or_else(|| Tensor::clone(&it.1)));
            if let Some(exact) = exact.filter(|exact| exact::is_nearer(actual, exact, expected)) {
                judgement = rule.judge_slices([&exact, actual], items, summary(&noise), &noise);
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
