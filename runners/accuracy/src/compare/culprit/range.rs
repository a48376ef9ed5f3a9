//! Values beyond the range of a quantiser or of float16, and whose doing that is.

use accelrig_core::layers::Live;
use accelrig_core::noise::policies::F16_MAX;
use accelrig_feeds::{DType, Tensor};
use accelrig_ffi::Precision;
use accelrig_graph::Node;

use super::Replayer;
use super::judge::Suspect;

fn any_value(tensor: &Tensor, test: impl Fn(f64) -> bool) -> bool {
    tensor.dtype().is_float() && tensor.values_f64().any(test)
}

impl<'a> Replayer<'a> {
    /// Of the output or of a model input, by the reference's values: what an earlier fault does is not the quantiser's.
    pub(super) fn clipping(&self, Suspect { part, reference, .. }: &Suspect, live: &Live) -> Option<String> {
        let inputs = part.inputs.iter().filter(|it| self.graph.producer(&it.0).is_none());
        let inputs = inputs.filter_map(|(name, _)| Some((name, &**live.get(name)?)));
        let mut tensors = reference.map(|it| (&part.outputs[0], it)).into_iter().chain(inputs);
        tensors.find_map(|(name, values)| self.quantisation.clips(part, name, values))
    }

    /// A converter's Cast that gives the output, or reads an input, beyond its type's range.
    pub(super) fn overflowing_cast(&self, Suspect { part, replayed, .. }: &Suspect) -> Option<&'a Node> {
        self.structure.as_ref()?.casts_within(part).into_iter().rfind(|cast| {
            let end = match cast.cast_type() {
                Some(DType::F16) => F16_MAX,
                Some(DType::I32) => i32::MAX.into(),
                _ => return false,
            };
            // A mask only has to mask still.
            let is_beyond =
                |it: &Tensor| it.values_f64().any(|value| (end..1e30).contains(&(value.abs() - 1.0)));
            part.inputs.iter().any(|it| cast.reads().contains(&it.0) && is_beyond(&it.1))
                || cast.outputs() == part.outputs && is_beyond(replayed)
        })
    }

    /// Runtimes differ on what NaN and infinity do, and only an earlier fault has brought those about.
    pub(super) fn only_passes_on_a_fault(&self, suspect: &Suspect) -> bool {
        let reads = |test: fn(f64) -> bool| suspect.part.inputs.iter().any(|it| any_value(&it.1, test));
        let leaves_range = |(own, replayed): (f64, f64)| own.abs() <= F16_MAX && replayed.abs() > F16_MAX;
        let overflows_anew = self.precision_and_range(suspect).1 == Precision::F16
            && suspect
                .reference
                .is_some_and(|it| it.values_f64().zip(suspect.replayed.values_f64()).any(leaves_range));
        let is_finite = |it: &Tensor| !any_value(it, |value| !value.is_finite());
        reads(f64::is_nan)
            || overflows_anew
            || reads(f64::is_infinite) && !(is_finite(suspect.replayed) && is_finite(suspect.actual))
    }
}
