//! Whether anything explains the difference between a replay and the target's output.

use accelrig_core::metrics::{LocalError, local_error};
use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;

use super::limits::{Limits, coarsest};
use super::masks::Masks;
use super::narrowing::{fits_float16, is_converted_constant, narrowest};
use super::probe::Probe;
use super::{Finding, Forks, Observed, Outcome, Replay, Replayer, explain};

impl Replayer<'_> {
    /// The coarsest and the narrowest of the types on the way to one of the replay's outputs.
    fn precision_and_range(
        &self,
        replay: &Replay,
        position: usize,
        nodes: &[usize],
    ) -> (Precision, Precision) {
        let ((name, expected), (_, actual)) = (&replay.expected[position], &replay.actual[position]);
        let casts = self.structure.as_ref().map(|it| it.casts_within(nodes, name)).unwrap_or_default();
        let operands = replay.inputs.iter().map(|(_, input)| input.dtype());
        let dtypes = operands.chain([expected.dtype(), actual.dtype()]).chain(casts);
        (coarsest(self.precision, dtypes.clone()), narrowest(self.precision, dtypes))
    }

    /// Runtimes differ on what NaN and infinity do, and only an earlier fault has brought those about.
    pub(super) fn only_passes_on_a_fault(
        &self,
        replay: &Replay,
        observed: &[Option<Observed>],
        outcome: &Outcome,
    ) -> bool {
        let reads = |test: fn(f64) -> bool| {
            replay.inputs.iter().any(|(_, input)| input.dtype().is_float() && input.values_f64().any(test))
        };
        let is_driven_out_of_range = |(position, (slot, _)): (usize, &(usize, _))| {
            let reference = observed[*slot].as_ref().and_then(|it| it.reference.as_ref());
            let is_half = self.precision_and_range(replay, position, &outcome.nodes).1 == Precision::F16;
            let overflows_anew =
                |it| is_half && fits_float16(it) && !fits_float16(&replay.expected[position].1);
            outcome.local_errors[*slot].as_ref().is_some_and(|it| it.nonfinite_mismatches > 0)
                && (reads(f64::is_infinite) || reference.is_some_and(|it| overflows_anew(it)))
        };
        reads(f64::is_nan) || replay.actual.iter().enumerate().any(is_driven_out_of_range)
    }

    pub(super) fn judge(
        &self,
        node: usize,
        replay: &Replay,
        forks: &Forks,
        observed: &[Option<Observed>],
        outcome: &mut Outcome,
    ) -> Finding {
        let mut finding = Finding::Clean;
        for (position, (slot, _)) in replay.actual.iter().enumerate() {
            let reference = observed[*slot].as_ref().and_then(|output| output.reference.as_deref());
            let (graph, executor, nodes) = (self.graph, &self.executor, &outcome.nodes);
            let probe = Probe { graph, executor, nodes, replay, position, masks: None };
            let (verdict, error) = self.judge_output(node, probe, forks, reference);
            outcome.local_errors[*slot] = error;
            if !matches!(finding, Finding::Culprit(_)) && !matches!(verdict, Finding::Clean) {
                finding = verdict;
            }
        }
        finding
    }

    /// One output's finding and local error. `reference` is that output in the reference's own run.
    fn judge_output(
        &self,
        node: usize,
        mut probe: Probe,
        forks: &Forks,
        reference: Option<&Tensor>,
    ) -> (Finding, Option<LocalError>) {
        let (replay, position) = (probe.replay, probe.position);
        let (expected, actual) = (&*replay.expected[position].1, &*replay.actual[position].1);
        let (precision, range) = self.precision_and_range(replay, position, probe.nodes);
        if expected.shape() != actual.shape() {
            return (Finding::Culprit(explain::wrong_shape(expected, actual)), None);
        } else if self.is_constant(node) && is_converted_constant(expected, actual, range) {
            return (Finding::Clean, None);
        }
        let mut error = local_error(expected, actual);
        if Masks::may_affect(&error) {
            let tolerance = Limits::of(precision).rel_l2 * self.tolerance;
            probe.masks =
                Masks::find(reference.unwrap_or(expected), [expected, actual], range, Some(tolerance));
        }
        let unmasked =
            probe.masks.as_ref().map(|masks| [expected, actual].map(|tensor| masks.zeroed_in(tensor)));
        let [expected, actual] = unmasked.as_ref().map_or([expected, actual], <[_; 2]>::each_ref);
        if unmasked.is_some() {
            error = local_error(expected, actual);
        }
        let explained = self.judge_values(node, &probe, forks, &error, precision);
        let blame = || Finding::Culprit(explain::wrong_values(expected, actual, &error, precision));
        (explained.unwrap_or_else(blame), Some(error))
    }

    /// `None` if nothing explains the error.
    fn judge_values(
        &self,
        node: usize,
        probe: &Probe,
        forks: &Forks,
        error: &LocalError,
        precision: Precision,
    ) -> Option<Finding> {
        let (name, expected) = probe.expected();
        let limits = Limits::of(precision).times(self.tolerance * (probe.nodes.len() as f64).sqrt());
        if limits.admit(error, expected.dtype()) {
            return Some(Finding::Clean);
        }
        if let Some(reason) = self.structure.as_ref().and_then(|it| it.fault_in(node, &self.executor, None)) {
            return Some(Finding::Culprit(reason));
        }
        if !expected.dtype().is_float() {
            probe.explains_integers(&self.graph.nodes()[node], precision, error).then_some(Finding::Clean)
        } else if let Some(region) = self.quantisation.as_ref().and_then(|it| it.region(name, probe.nodes)) {
            let noise = region.expected_noise(probe);
            let is_loss = limits.widened(&noise.times(self.tolerance)).admit(error, expected.dtype());
            is_loss.then(|| {
                Finding::QuantisationLoss(format!("its step sizes predict about {:.2e}", noise.rel_l2))
            })
        } else {
            let noise = probe.rounding_noise(precision).times(self.tolerance);
            let is_fused = || self.is_fused_activation(probe, forks, precision);
            let limits = limits.widened(&noise);
            let rounds_masks = || {
                probe
                    .error_beyond_rounded_masks(precision)
                    .is_some_and(|it| limits.admit(&it, expected.dtype()))
            };
            (limits.admit(error, expected.dtype()) || rounds_masks() || is_fused()).then_some(Finding::Clean)
        }
    }
}
