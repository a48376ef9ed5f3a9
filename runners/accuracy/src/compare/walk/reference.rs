//! Values that the reference goes on from, in place of its own.

use std::sync::Arc;

use accelrig_feeds::Tensor;

use super::sample::Walk;
use super::stream::Stream;
use crate::compare::culprit::{Observed, Outcome};

impl Walk<'_, '_> {
    /// Gives the reference what a random operator drew on the target. False if that cannot be done.
    pub(super) fn share_draws(
        &mut self,
        index: usize,
        expected: &[Option<Arc<Tensor>>],
        observed: &[Option<Observed>],
        reference: &mut Stream,
    ) -> bool {
        let node = &self.setup.graph.nodes()[index];
        // Any other, such as a Loop with a draw in its body, does more than draw.
        let only_draws =
            node.op().starts_with("Random") || ["Bernoulli", "Multinomial", "Dropout"].contains(&node.op());
        let mut outputs = node.outputs().iter().zip(expected).zip(observed).filter(|it| !it.0.0.is_empty());
        only_draws
            && outputs.all(|((name, ours), theirs)| {
                let both = ours.as_ref().zip(theirs.as_ref()).filter(|(ours, theirs)| {
                    ours.shape() == theirs.tensor.shape() && theirs.tensor.values_f64().all(f64::is_finite)
                });
                let Some(drawn) =
                    both.and_then(|(ours, theirs)| theirs.tensor.cast(ours.dtype()).ok()).map(Arc::new)
                else {
                    return false;
                };
                self.ending.reference_inputs.push((name.clone(), drawn.clone()));
                ours.as_ref() == Some(&drawn) || reference.go_on_from(name, &drawn)
            })
    }

    /// Where the replay has shown the reference runtime to be wrong: whether the reference goes on from exact values.
    pub(super) fn mend_reference(
        &mut self,
        index: usize,
        outcome: &Outcome,
        expected: &mut [Option<Arc<Tensor>>],
        reference: &mut Stream,
    ) -> Option<bool> {
        let mut is_mended = None;
        for (slot, judgement) in outcome.judgements.iter().enumerate() {
            let Some(faults) = judgement.as_ref().map(|it| &it.reference_faults).filter(|it| !it.is_empty())
            else {
                continue;
            };
            self.tally.add_reference_faults(self.setup.graph, faults);
            let name = &self.setup.graph.nodes()[index].outputs()[slot];
            let exact = faults.iter().all(|it| it.0 == index).then(|| reference.exact(name)).flatten();
            let exact = exact.filter(|it| reference.go_on_from(name, it));
            is_mended = Some(is_mended.unwrap_or(true) && exact.is_some());
            expected[slot] = exact.or(expected[slot].take());
        }
        is_mended
    }
}
