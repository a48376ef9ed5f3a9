//! Judges one output of a replay: first whatever needs no noise, and last the reference itself.

use accelrig_core::exact::{INACCURATE, is_nearer, second_opinion};
use accelrig_core::layers::Part;
use accelrig_core::metrics::{LocalError, local_error};
use accelrig_core::noise::policies::{F16_MAX, is_converted_tensor, narrowest, without_masks};
use accelrig_core::noise::{Arithmetic, Score, coarsest, has_16_bits};
use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;

use super::trial::Trial;
use super::{Finding, Forks, Replayer, explain};
use crate::compare::CulpritKind;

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
        let casts = Vec::from_iter(self.structure.iter().flat_map(|it| it.casts_within(part)));
        // An operator whose result is cast back has computed in the type of its operands.
        let is_cast_back = casts.iter().any(|it| it.outputs() == part.outputs);
        let operands =
            part.inputs.iter().filter(|_| is_cast_back).filter_map(|it| self.own_types().get(&it.0).copied());
        let tensors = part.inputs.iter().map(|it| &*it.1).chain([*replayed, *actual]);
        let dtypes = Vec::from_iter(
            tensors.map(Tensor::dtype).chain(casts.iter().filter_map(|it| it.cast_type())).chain(operands),
        );
        (coarsest(self.precision, dtypes.clone()), narrowest(self.precision, &dtypes))
    }

    /// Before the device is blamed, or a large error is put down to float32, the reference is doubted.
    pub(super) fn judge(&self, suspect: &Suspect) -> Judgement {
        let first = self.judge_against(suspect, suspect.replayed);
        let is_large = first.error.as_ref().is_some_and(|it| it.rel_l2 > INACCURATE);
        let is_doubtful = match first.finding {
            Finding::Culprit(..) | Finding::Habit(_) => first.error.is_some() && !suspect.is_convicted,
            Finding::Explained(_) => is_large && !has_16_bits(self.precision_and_range(suspect).0),
            _ => false,
        };
        let Some(opinion) = is_doubtful.then(|| second_opinion(suspect.part)) else { return first };
        let exact = opinion.outputs.first().map(|(name, exact)| self.as_consumed(name, exact.clone()));
        let Some(exact) = exact.filter(|it| is_nearer(suspect.actual, it, suspect.replayed)) else {
            return first;
        };
        Judgement { reference_faults: opinion.faults, ..self.judge_against(suspect, &exact) }
    }

    fn judge_against(&self, suspect: &Suspect, expected: &Tensor) -> Judgement {
        let judged =
            |finding, error, score| Judgement { finding, error, score, reference_faults: Vec::new() };
        let Suspect { part, actual, replayed, forks, .. } = *suspect;
        let (precision, range) = self.precision_and_range(suspect);
        if expected.shape() != actual.shape() {
            let reason = explain::wrong_shape(expected, actual);
            return judged(Finding::Culprit(CulpritKind::Operator, reason), None, None);
        }
        let (error, is_constant) = (local_error(expected, actual), self.graph.is_weight(&part.outputs[0]));
        if error.worst_index.is_none() {
            return judged(Finding::Explained("identical".into()), Some(error), Some(Score::default()));
        }
        let is_quantised = expected.dtype().is_float() && self.quantisation.learn(&part);
        if is_constant && (is_quantised || has_16_bits(range) && is_converted_tensor(expected, actual, range))
        {
            // Its readers show what harm that does.
            return judged(Finding::Explained("a converted constant".into()), None, None);
        }
        let unmasked = without_masks(suspect.reference.unwrap_or(expected), [expected, actual], range);
        let sides @ [expected, actual] = unmasked.as_ref().map_or([expected, actual], <[_; 2]>::each_ref);
        let error = if unmasked.is_some() { local_error(expected, actual) } else { error };
        let quantiser = |name: &str, tensor: &Tensor| self.quantisation.format(&part, name, tensor);
        let mut arithmetic = Arithmetic::of(precision);
        (arithmetic.tolerance, arithmetic.is_rough) = (self.tolerance, suspect.is_convicted);
        if is_quantised {
            arithmetic.quantiser = &quantiser;
        }
        let (explained, score) =
            Trial { part, replayed, sides, error: &error, arithmetic, forks }.run(is_quantised);
        let finding = explained.unwrap_or_else(|| {
            self.trace_to_weights(
                &part,
                range,
                explain::wrong_values(expected, actual, &error, precision, score),
            )
        });
        judged(finding, Some(error), score)
    }

    /// A weight is at fault if it is quantised, or if float16 cannot hold it and it is no mask.
    fn trace_to_weights(
        &self,
        part: &Part,
        range: Precision,
        (kind, reason): (CulpritKind, String),
    ) -> Finding {
        let mut weights = part.reads().filter(|name| self.graph.is_weight(name));
        let is_too_large =
            |it: &Tensor| it.dtype().is_float() && it.values_f64().any(|it| (F16_MAX..1e30).contains(&it));
        let is_clamped = |name: &&String| {
            range == Precision::F16 && part.operand(name).is_some_and(|it| is_too_large(&it))
        };
        if let Some(name) = weights.clone().find(is_clamped) {
            let reason = format!("its weight '{name}' is too large for float16, so {reason}");
            return Finding::Culprit(CulpritKind::Overflow, reason);
        }
        let is_weight =
            self.graph.is_weight(&part.outputs[0]) || weights.any(|name| self.quantisation.covers(name));
        Finding::Culprit(
            if is_weight && kind == CulpritKind::Operator { CulpritKind::Weight } else { kind },
            reason,
        )
    }
}
