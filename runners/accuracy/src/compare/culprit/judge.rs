//! What explains the difference between a replay and the target's output, if anything does.

use accelrig_core::exact::{INACCURATE, is_nearer, second_opinion};
use accelrig_core::layers::Part;
use accelrig_core::metrics::{LocalError, local_error};
use accelrig_core::noise::policies::{
    F16_MAX, is_converted_tensor, is_requantised, narrowest, without_masks,
};
use accelrig_core::noise::{Arithmetic, Format, Score, coarsest, has_16_bits, is_product};
use accelrig_feeds::{DType, Tensor};
use accelrig_ffi::Precision;

use super::{Finding, Forks, Replayer, explain};
use crate::compare::CulpritKind;

/// An activation that is written out has no more nodes than this.
const MOST_FUSED_NODES: usize = 16;
/// A relative L2 error that is a fault even where no noise can be predicted.
const GROSS: f64 = 0.05;

/// One output of a replay.
#[derive(Clone, Copy)]
pub struct Suspect<'a> {
    pub part: Part<'a>,
    pub replayed: &'a Tensor,
    pub actual: &'a Tensor,
    /// From the reference's own run, which tells a mask from an overflow.
    pub reference: Option<&'a Tensor>,
    pub forks: &'a Forks,
    /// The models show that its weight is wrong, so only the size of its error is wanted.
    pub is_convicted: bool,
}

pub struct Judgement {
    pub finding: Finding,
    pub error: Option<LocalError>,
    pub score: Option<Score>,
    pub reference_faults: Vec<(usize, String)>,
}

impl Replayer<'_> {
    /// The coarsest and the narrowest of the types on the way to the output.
    pub(super) fn precision_and_range(&self, suspect: &Suspect) -> (Precision, Precision) {
        let Suspect { part, replayed, actual, .. } = suspect;
        let casts =
            self.structure.iter().flat_map(|it| it.casts_within(part)).filter_map(|it| it.cast_type());
        let operands = part.inputs.iter().map(|(_, input)| input.dtype());
        let dtypes = Vec::from_iter(operands.chain([replayed.dtype(), actual.dtype()]).chain(casts));
        (coarsest(self.precision, dtypes.clone()), narrowest(self.precision, dtypes.into_iter()))
    }

    /// Before the device is blamed, or a large error is put down to float32, the reference is doubted.
    pub(super) fn judge(&self, suspect: &Suspect) -> Judgement {
        let first = self.judge_against(suspect, suspect.replayed);
        let is_large = first.error.as_ref().is_some_and(|it| it.rel_l2 > INACCURATE);
        let is_doubtful = match first.finding {
            Finding::Culprit(..) => first.error.is_some() && !suspect.is_convicted,
            Finding::Explained(_) => is_large && !has_16_bits(self.precision_and_range(suspect).0),
            _ => false,
        };
        let Some(opinion) = is_doubtful.then(|| second_opinion(suspect.part)) else { return first };
        let exact = opinion.outputs.first().map(|(name, exact)| self.as_consumed(name, exact.clone()));
        match exact.filter(|exact| is_nearer(suspect.actual, exact, suspect.replayed)) {
            Some(exact) => {
                Judgement { reference_faults: opinion.faults, ..self.judge_against(suspect, &exact) }
            }
            None => first,
        }
    }

    fn judge_against(&self, suspect: &Suspect, expected: &Tensor) -> Judgement {
        let judged =
            |finding, error, score| Judgement { finding, error, score, reference_faults: Vec::new() };
        let (Suspect { part, actual, .. }, (precision, range)) =
            (*suspect, self.precision_and_range(suspect));
        let is_constant = self.graph.is_weight(&part.outputs[0]);
        if expected.shape() != actual.shape() {
            return judged(
                Finding::Culprit(CulpritKind::Operator, explain::wrong_shape(expected, actual)),
                None,
                None,
            );
        }
        let error = local_error(expected, actual);
        if error.worst_index.is_none() {
            return judged(Finding::Explained("identical".into()), Some(error), Some(Score::default()));
        } else if is_constant && has_16_bits(range) && is_converted_tensor(expected, actual, range) {
            // Its readers show what harm that does.
            return judged(Finding::Explained(format!("a constant converted to {range}")), None, None);
        } else if is_constant && self.quantisation.learn(&part) {
            return judged(Finding::Explained("a quantised constant".into()), None, None);
        }
        let unmasked = without_masks(suspect.reference.unwrap_or(expected), [expected, actual], range);
        let sides @ [expected, actual] = unmasked.as_ref().map_or([expected, actual], <[_; 2]>::each_ref);
        let error = if unmasked.is_some() { local_error(expected, actual) } else { error };
        let (explained, score) = match expected.dtype().is_float() {
            true => self.explain_floats(suspect, sides, &error, precision),
            false => (self.explain_integers(suspect, sides, &error, precision), None),
        };
        let finding = explained.unwrap_or_else(|| {
            let reads = part.nodes.iter().flat_map(|&node| self.graph.nodes()[node].reads());
            let is_quantised = |name: &String| self.graph.is_weight(name) && self.quantisation.covers(name);
            let (kind, reason) = explain::wrong_values(expected, actual, &error, precision, score);
            if let Some(name) =
                reads.clone().find(|name| range == Precision::F16 && self.is_clamped_weight(name))
            {
                return Finding::Culprit(
                    CulpritKind::Overflow,
                    format!("its weight '{name}' is too large for float16, so {reason}"),
                );
            }
            let is_weight =
                kind == CulpritKind::Operator && (is_constant || reads.into_iter().any(is_quantised));
            Finding::Culprit(if is_weight { CulpritKind::Weight } else { kind }, reason)
        });
        judged(finding, Some(error), score)
    }

    /// A mask is meant to be clamped.
    fn is_clamped_weight(&self, name: &str) -> bool {
        self.graph.weight(name).ok().flatten().is_some_and(|it| {
            it.dtype().is_float() && it.values_f64().any(|it| (F16_MAX..1e30).contains(&it))
        })
    }

    fn explain_integers(
        &self,
        suspect: &Suspect,
        sides @ [expected, actual]: [&Tensor; 2],
        error: &LocalError,
        precision: Precision,
    ) -> Option<Finding> {
        let Suspect { part, replayed, .. } = *suspect;
        let mut nodes = part.nodes.iter().map(|&node| &self.graph.nodes()[node]);
        if error.integer_differences == 0 {
            return Some(Finding::Explained("an integer beyond 32 bits".into()));
        }
        let is_quantiser = nodes.clone().next_back().is_some_and(|it| it.is_quantised());
        // A kernel for a unit may requantise its weights, or derive constants and tables and round those to 8 bits.
        let is_derived = || {
            let quantiser = |name: &str, _: &Tensor| match name == part.outputs[0] {
                true => Some(Format::Step(1.0)),
                false => (!self.graph.is_weight(name)).then_some(Format::Range(255.0)),
            };
            let score = Arithmetic { quantiser: &quantiser, ..Arithmetic::of(precision) }.score(
                part,
                replayed,
                sides,
                self.tolerance,
            );
            // Qualcomm's Add is twice as coarse as that, where its operands' scales are far apart.
            score.is_ok_and(|it| it.excess <= 2.0)
        };
        let is_unit = part.nodes.len() > 1;
        // An 8-bit product is exact but for a few weights, so an error in many results is a wrong rounding.
        let is_sparse = 4 * error.integer_differences <= expected.len() as u64
            || expected.dtype().size() > 1
            || !nodes.any(is_product);
        if is_quantiser && (is_requantised(expected, actual, is_unit) || is_unit && is_sparse && is_derived())
        {
            return Some(Finding::Explained("an integer kernel's rounding".into()));
        }
        let is_tie =
            Arithmetic::of(precision).explains_integers(part, expected, actual, error.integer_differences);
        is_tie.then(|| Finding::Explained(format!("a near tie in {precision}")))
    }

    fn explain_floats(
        &self,
        suspect: &Suspect,
        sides: [&Tensor; 2],
        error: &LocalError,
        precision: Precision,
    ) -> (Option<Finding>, Option<Score>) {
        let Suspect { part, replayed, .. } = *suspect;
        let is_quantised = self.quantisation.learn(&part);
        let quantiser = |name: &str, tensor: &Tensor| {
            self.quantisation.format(&part, name, tensor).filter(|_| is_quantised)
        };
        let arithmetic =
            Arithmetic { quantiser: &quantiser, is_rough: suspect.is_convicted, ..Arithmetic::of(precision) };
        let score = match arithmetic.score(part, replayed, sides, self.tolerance) {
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
        let explained =
            |finding: Finding, score: Score| (score.excess <= 1.0).then_some((Some(finding), Some(score)));
        let rounding = match is_quantised {
            true => Finding::Loss(format!("its step sizes predict about {:.2e}", score.noise)),
            false => Finding::Explained(format!("{precision} rounding")),
        };
        if suspect.is_convicted {
            return (None, Some(score));
        }
        let narrow_sums = || {
            // They show in most elements, and are no error of scale.
            let fits = has_16_bits(precision)
                && score.share_over > 0.5
                && error.rel_l2_after_scale > 0.7 * error.rel_l2;
            let narrow = fits.then(|| {
                Arithmetic { has_narrow_sums: true, ..arithmetic }.score(
                    part,
                    replayed,
                    sides,
                    self.tolerance,
                )
            });
            let reason = explain::wrong_values(sides[0], sides[1], error, precision, Some(score)).1;
            explained(Finding::NarrowSums(reason), narrow?.ok()?)
        };
        let fused = |fork: &(String, _)| {
            let (nodes, inputs) =
                (self.graph.nodes_between(part.outputs, &|name| name == fork.0), vec![fork.clone()]);
            let longer = Part { nodes: &nodes, inputs: &inputs, ..part };
            let is_fusable = (part.nodes.len() + 1..=MOST_FUSED_NODES).contains(&nodes.len());
            let (_, expected) = is_fusable.then(|| longer.run().ok()?.pop())??;
            // The longer group has more noise, so beyond float32's the values must show that it is what ran.
            let is_slight = !has_16_bits(precision) && error.rel_l2 < INACCURATE;
            let has_run = is_slight || is_nearer(sides[1], &expected, sides[0]);
            let arithmetic = if has_run { arithmetic } else { Arithmetic::of(Precision::F32) };
            let score = (expected.shape() == sides[1].shape() && (has_run || error.rel_l2 < INACCURATE))
                .then(|| arithmetic.score(longer, &expected, [&expected, sides[1]], self.tolerance))?;
            explained(Finding::Explained(format!("{precision} rounding, from '{}' on", fork.0)), score.ok()?)
        };
        // Where the reference quantises on the fly, a device may well compute in floats.
        let unquantised = || {
            let mut nodes = part.nodes.iter().map(|&node| &self.graph.nodes()[node]);
            nodes.find(|it| it.op().starts_with("DynamicQuantize")).filter(|it| {
                !it.outputs().contains(&part.outputs[0]) || it.op() != "DynamicQuantizeLinear"
            })?;
            let quantiser = |name: &str, _: &Tensor| {
                part.inputs.iter().any(|it| it.0 == name).then_some(Format::Range(255.0))
            };
            let score = Arithmetic { quantiser: &quantiser, ..arithmetic }.score(
                part,
                replayed,
                sides,
                self.tolerance,
            );
            explained(Finding::Explained("the reference's own quantising".into()), score.ok()?)
        };
        // The integers that it shows may come from another kernel than those that it dequantises.
        let requantised = || {
            let node = Some(&self.graph.nodes()[*part.nodes.last()?])
                .filter(|it| it.op() == "DequantizeLinear" && !part.inputs.is_empty())?;
            let step = part.operand(node.inputs().get(1)?).filter(|it| it.len() == 1)?.values_f64().next()?;
            let levels = |it: &Tensor| {
                let is_on_grid =
                    it.values_f64().all(|value| (value / step - (value / step).round()).abs() < 0.1);
                Tensor::from_f64(DType::I16, it.shape(), it.values_f64().map(|value| (value / step).round()))
                    .ok()
                    .filter(|_| is_on_grid)
            };
            let (expected, actual) = (levels(sides[0])?, levels(sides[1])?);
            let error = local_error(&expected, &actual);
            let is_rounding = error.max_abs <= 1.0 && 4 * error.integer_differences <= expected.len() as u64;
            is_rounding.then(|| (Some(Finding::Explained("an integer kernel's rounding".into())), None))
        };
        explained(rounding, score)
            .or_else(requantised)
            .or_else(narrow_sums)
            .or_else(unquantised)
            .or_else(|| suspect.forks.0.iter().find_map(fused))
            .unwrap_or((None, Some(score)))
    }
}
