//! Tries the noise rule on a replay, and then the other ways in which an honest device may have computed it.

use accelrig_core::exact::{INACCURATE, is_nearer};
use accelrig_core::layers::Part;
use accelrig_core::metrics::LocalError;
use accelrig_core::noise::policies::is_requantised;
use accelrig_core::noise::{Arithmetic, Format, Score, has_16_bits, has_sums, is_curve, is_product};
use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;

use super::{Finding, Forks, explain};

/// An activation that is written out has no more nodes than this.
const MOST_FUSED_NODES: usize = 16;
/// A relative L2 error that is a fault even where no noise can be predicted.
const GROSS: f64 = 0.05;
/// Float32's noise allows for kernels that are this many times less exact than correct rounding.
const SLACK: f64 = 4.0;

pub struct Trial<'a> {
    pub part: Part<'a>,
    /// The reference runtime's result. `sides` has it with no masks, or else a more exact one.
    pub replayed: &'a Tensor,
    pub sides: [&'a Tensor; 2],
    pub error: &'a LocalError,
    pub arithmetic: Arithmetic<'a>,
    pub forks: &'a Forks,
}

impl Trial<'_> {
    /// What explains the error, if anything does.
    pub fn run(&self, is_quantised: bool) -> (Option<Finding>, Option<Score>) {
        let Self { part, error, arithmetic, .. } = *self;
        if !self.sides[0].dtype().is_float() {
            let is_tie = || arithmetic.explains_integers(part, self.sides, error.integer_differences);
            let tie = || is_tie().then(|| format!("a near tie in {}", arithmetic.precision));
            let is_an_end = (error.integer_differences == 0).then(|| "an integer beyond 32 bits".into());
            return (is_an_end.or_else(|| self.requantised()).or_else(tie).map(Finding::Explained), None);
        }
        let is_plain = !has_16_bits(arithmetic.precision) && !is_quantised && part.nodes.len() == 1;
        // Honest sums differ too much, with their order and their algorithm, and so do polynomials for a curve.
        let slack = if is_plain && !has_sums(part.last()) && !is_curve(part.last()) { SLACK } else { 1.0 };
        let strict = Arithmetic { tolerance: arithmetic.tolerance / slack, ..arithmetic };
        let score = match strict.score(part, self.replayed, self.sides) {
            Ok(score) => score,
            Err(cause) => {
                let is_small = error.peak.max(error.rel_l2) < GROSS
                    && error.nonfinite_mismatches + error.huge_mismatches == 0;
                return (
                    is_small.then(|| Finding::Undecided(format!("its noise cannot be predicted: {cause}"))),
                    None,
                );
            }
        };
        let finding = match score.excess {
            ..=1.0 if is_quantised => {
                Some(Finding::Loss(format!("its step sizes predict about {:.2e}", score.noise)))
            }
            ..=1.0 => Some(Finding::Explained(format!("{} rounding", arithmetic.precision))),
            _ if arithmetic.is_rough => None,
            excess => self.requantised().or_else(|| self.fused()).map(Finding::Explained).or_else(|| {
                let reason = || {
                    explain::wrong_values(
                        self.sides[0],
                        self.sides[1],
                        error,
                        arithmetic.precision,
                        Some(score),
                    )
                    .1
                };
                (excess <= slack || score.share_over > 0.5 && self.has_narrow_sums())
                    .then(|| Finding::Habit(reason()))
            }),
        };
        (finding, Some(score))
    }

    fn is_explained_by(&self, arithmetic: Arithmetic) -> bool {
        arithmetic.score(self.part, self.replayed, self.sides).is_ok_and(|score| score.excess <= 1.0)
    }

    /// They scatter the results, where a wrong constant scales them.
    fn has_narrow_sums(&self) -> bool {
        let narrow = Arithmetic { has_narrow_sums: true, ..self.arithmetic };
        let is_scattered = self.error.rel_l2_after_scale > 0.7 * self.error.rel_l2;
        has_16_bits(narrow.precision) && is_scattered && self.is_explained_by(narrow)
    }

    /// The device computed the output in one step from an earlier tensor.
    fn fused(&self) -> Option<String> {
        let Self { part, sides: [expected, actual], arithmetic, .. } = *self;
        let is_slight = self.error.rel_l2 < INACCURATE;
        self.forks.0.iter().find_map(|fork| {
            let (nodes, inputs) =
                (part.graph.nodes_between(part.outputs, &|name| name == fork.0), vec![fork.clone()]);
            let longer = Part { nodes: &nodes, inputs: &inputs, ..part };
            // No runtime computes a product twice.
            let is_fusable = (part.nodes.len() + 1..=MOST_FUSED_NODES).contains(&nodes.len())
                && !longer.operators().any(is_product);
            let (_, fused) =
                is_fusable.then(|| longer.run().ok()?.pop())?.filter(|it| it.1.shape() == actual.shape())?;
            // The longer group has more noise, so beyond float32's the values must show that it is what ran.
            let singles = is_slight.then_some(Arithmetic { precision: Precision::F32, ..arithmetic });
            let arithmetic = is_nearer(actual, &fused, expected).then_some(arithmetic).or(singles)?;
            let score = arithmetic.score(longer, &fused, [&fused, actual]).ok()?;
            (score.excess <= 1.0).then(|| format!("{} rounding, from '{}' on", arithmetic.precision, fork.0))
        })
    }

    /// Where the reference quantises, a device may round its integers otherwise, or stay in floats.
    fn requantised(&self) -> Option<String> {
        let Self { part, sides: [expected, _], arithmetic, .. } = *self;
        let last = Some(part.last()).filter(|_| !part.inputs.is_empty())?;
        let (is_float, is_unit) = (expected.dtype().is_float(), part.nodes.len() > 1);
        let quantiser = |name: &str, _: &Tensor| match name == part.outputs[0] {
            true => (!is_float).then_some(Format::Step(1.0)),
            false => (!part.graph.is_weight(name)).then_some(Format::BYTES),
        };
        let in_bytes = Arithmetic { quantiser: &quantiser, ..arithmetic };
        let is_dynamic = |op: &str| op.starts_with("DynamicQuantize");
        if is_float && last.op() != "DynamicQuantizeLinear" && part.operators().any(|it| is_dynamic(it.op()))
        {
            return self.is_explained_by(in_bytes).then(|| "the reference's own quantising".into());
        }
        let step = match last.op() {
            "DequantizeLinear" => {
                part.operand(last.inputs().get(1)?).filter(|it| it.len() == 1)?.values_f64().next()?
            }
            _ => (last.is_quantised() && !is_float).then_some(1.0)?,
        };
        // An 8-bit product is exact but for a few weights, so an error in many results is a wrong rounding.
        let is_exact = expected.dtype().size() == 1 && part.operators().any(is_product);
        let is_sparse = 4 * self.error.integer_differences <= expected.len() as u64;
        // A unit's kernel may round constants and tables to 8 bits. Qualcomm's Add is twice as coarse as that.
        let coarse = Arithmetic { tolerance: 2.0 * arithmetic.tolerance, ..in_bytes };
        let is_derived = || is_unit && !is_float && (is_sparse || !is_exact) && self.is_explained_by(coarse);
        (is_requantised(self.sides, step, is_unit || is_float) || is_derived())
            .then(|| "an integer kernel's rounding".into())
    }
}
