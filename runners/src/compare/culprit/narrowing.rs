//! What a 16-bit type does to values beyond its range, where that harms no result: masks, and tiny constants.

use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;

use super::limits::round;

/// No healthy activation is this low, and masks start at -1e9.
const HIGHEST_MASK: f64 = -1e8;
/// Converters move a mask to -1e4 or -65504. A score is then added to it, which may reach minus infinity.
const HIGHEST_FLOAT16_MASK: f64 = -9e3;

/// Whether a converter may turn the constant `wide` into `narrow`.
pub fn is_converted(wide: f64, narrow: f64, to: Precision) -> bool {
    // They also move what float16 cannot hold to its ends: 1e-7, and 1e4 or 65504.
    let is_tiny = wide.abs().max(narrow.abs()) < 2e-7;
    let is_clamped = wide * narrow >= 0.0 && (is_tiny || narrow.abs() >= 1e4 && wide.abs() >= narrow.abs());
    round(wide, to) == narrow || wide.is_nan() && narrow.is_nan() || to == Precision::F16 && is_clamped
}

/// Whether a constant differs only by its move into float16. Its readers show what harm that does.
pub fn is_converted_constant(wide: &Tensor, narrow: &Tensor, precision: Precision) -> bool {
    precision == Precision::F16
        && wide.dtype().is_float()
        && wide.shape() == narrow.shape()
        && wide.values_f64().zip(narrow.values_f64()).all(|(a, b)| is_converted(a, b, precision))
}

fn is_mask(value: f64, precision: Precision) -> bool {
    value.is_finite() && value <= if precision == Precision::F16 { HIGHEST_MASK } else { -1e30 }
}

fn still_masks(value: f64, precision: Precision) -> bool {
    value <= if precision == Precision::F16 { HIGHEST_FLOAT16_MASK } else { -1e30 }
}

/// The pair with zeros wherever `reference` has a mask and both still mask. `None` if there is no such place.
pub fn without_masks(reference: &Tensor, pair: [&Tensor; 2], precision: Precision) -> Option<[Tensor; 2]> {
    if !matches!(precision, Precision::F16 | Precision::BF16)
        || pair.iter().any(|it| it.shape() != reference.shape() || !it.dtype().is_float())
        || !reference.values_f64().any(|value| is_mask(value, precision))
    {
        return None;
    }
    let values = reference.values_f64().zip(pair[0].values_f64().zip(pair[1].values_f64()));
    let is_masked: Vec<_> = values
        .map(|(wide, (a, b))| {
            is_mask(wide, precision) && still_masks(a, precision) && still_masks(b, precision)
        })
        .collect();
    let zeroed = |tensor: &Tensor| {
        let mut zeroed = tensor.clone();
        let elements = zeroed.bytes_mut().chunks_exact_mut(tensor.dtype().size());
        elements.zip(&is_masked).filter(|(_, is_masked)| **is_masked).for_each(|(bytes, _)| bytes.fill(0));
        zeroed
    };
    is_masked.contains(&true).then(|| pair.map(zeroed))
}
