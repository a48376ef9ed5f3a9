//! Attention masks: their exact size does not matter, and would swamp the values beside them in every norm.

use accelrig_core::metrics::LocalError;
use accelrig_feeds::{Tensor, bf16};
use accelrig_ffi::Precision;

use super::limits::has_16_bits;

/// BERT's mask is -1e4, and converters move larger ones there. A score is then added to it.
pub const HIGHEST_MASK: f64 = -9e3;
/// No healthy activation is this low, and the masks that float16 cannot hold start at -1e9.
const HIGHEST_WIDE_MASK: f64 = -1e8;
/// How many times larger than every other value a mask is.
const GAP: f64 = 10.0;

/// Whether `wide` is a mask that the precision cannot hold, and `narrow` still masks.
pub fn is_narrowed_mask(wide: f64, narrow: f64, to: Precision) -> bool {
    match to {
        Precision::F16 => wide <= HIGHEST_WIDE_MASK && narrow <= HIGHEST_MASK,
        Precision::BF16 => wide <= -1e30 && narrow <= -1e30,
        _ => false,
    }
}

/// Whether the values up to [`HIGHEST_MASK`] stand apart from the others, as no tail of activations does.
fn has_masks(tensor: &Tensor) -> bool {
    let (mut nearest_mask, mut largest_other) = (None::<f64>, None::<f64>);
    for value in tensor.values_f64().filter(|it| it.is_finite()) {
        match value <= HIGHEST_MASK {
            true => nearest_mask = Some(nearest_mask.map_or(-value, |it| it.min(-value))),
            false => largest_other = Some(largest_other.map_or(value.abs(), |it| it.max(value.abs()))),
        }
    }
    nearest_mask.zip(largest_other).is_some_and(|(mask, other)| mask >= GAP * other)
}

/// The elements at which two tensors both mask.
pub struct Masks(Vec<bool>);

impl Masks {
    /// Spares nearly every tensor the search.
    pub fn may_affect(error: &LocalError) -> bool {
        let is_swamped = error.reference_max_abs >= -HIGHEST_MASK && error.worst_index.is_some();
        is_swamped || error.huge_mismatches + error.nonfinite_mismatches > 0
    }

    /// `reference` is the reference's own run, which tells a mask from an overflow. Masks within the range
    /// count only with a relative `tolerance`, which each must meet. `None` if there is no mask.
    pub fn find(
        reference: &Tensor,
        [expected, actual]: [&Tensor; 2],
        range: Precision,
        tolerance: Option<f64>,
    ) -> Option<Self> {
        if [expected, actual].iter().any(|it| it.shape() != reference.shape() || !it.dtype().is_float()) {
            return None;
        }
        let tolerance = tolerance.filter(|_| has_masks(expected));
        let is_narrowed =
            has_16_bits(range) && reference.values_f64().any(|value| value.abs() >= -HIGHEST_WIDE_MASK);
        if tolerance.is_none() && !is_narrowed {
            return None;
        }
        let values = reference.values_f64().zip(expected.values_f64().zip(actual.values_f64()));
        let is_masked: Vec<_> = values
            .map(|(wide, (a, b))| {
                let is_kept = a <= HIGHEST_MASK && tolerance.is_some_and(|it| ((a - b) / a).abs() <= it);
                // float32's largest number, the mask of a minimum, rounds to infinity.
                let is_rounded_up =
                    range == Precision::BF16 && b.is_infinite() && bf16::from_f32(a as f32).to_f64() == b;
                is_kept || is_rounded_up || [a, b].iter().all(|&it| is_narrowed_mask(wide, it, range))
            })
            .collect();
        is_masked.contains(&true).then_some(Self(is_masked))
    }

    pub fn zeroed_in(&self, tensor: &Tensor) -> Tensor {
        let mut zeroed = tensor.clone();
        let elements = zeroed.bytes_mut().chunks_exact_mut(tensor.dtype().size());
        elements.zip(&self.0).filter(|(_, is_masked)| **is_masked).for_each(|(bytes, _)| bytes.fill(0));
        zeroed
    }
}
