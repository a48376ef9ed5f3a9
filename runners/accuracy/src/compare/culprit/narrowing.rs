//! What a converter may do to a constant on its way into a 16-bit type.

use accelrig_feeds::{DType, Tensor};
use accelrig_ffi::Precision;

use super::limits::{coarsest, has_16_bits, round};
use super::masks::is_narrowed_mask;

pub const F16_MAX: f64 = 65504.0;
/// Where ONNX Runtime's converter has put float16's end in many of its versions.
const CONVERTERS_MAX: f64 = 1e4;

/// The precision whose range the values have had to fit. bfloat16 is coarser than float16, but far wider.
pub fn narrowest(device: Precision, dtypes: impl Iterator<Item = DType> + Clone) -> Precision {
    let has_half = device == Precision::F16 || dtypes.clone().any(|it| it == DType::F16);
    if has_half { Precision::F16 } else { coarsest(device, dtypes) }
}

pub fn fits_float16(tensor: &Tensor) -> bool {
    tensor.values_f64().all(|value| value.abs() <= F16_MAX)
}

/// Whether a converter may turn the constant `wide` into `narrow`.
pub fn is_converted(wide: f64, narrow: f64, to: Precision) -> bool {
    // They also move what float16 cannot hold to its ends.
    let is_tiny = wide.abs().max(narrow.abs()) < 2e-7;
    let is_end = narrow.abs() == CONVERTERS_MAX || wide.abs() > F16_MAX && narrow.abs() >= CONVERTERS_MAX;
    let is_clamped = wide * narrow >= 0.0 && (is_tiny || is_end && wide.abs() >= narrow.abs());
    round(wide, to) == narrow
        || wide.is_nan() && narrow.is_nan()
        || to == Precision::F16 && is_clamped
        || is_narrowed_mask(wide, narrow, to)
}

pub fn is_converted_tensor(wide: &Tensor, narrow: &Tensor, to: Precision) -> bool {
    wide.dtype().is_float()
        && wide.shape() == narrow.shape()
        && wide.values_f64().zip(narrow.values_f64()).all(|(a, b)| is_converted(a, b, to))
}

/// Whether a constant differs only by its move into 16 bits. Its readers show what harm that does.
pub fn is_converted_constant(wide: &Tensor, narrow: &Tensor, to: Precision) -> bool {
    has_16_bits(to) && is_converted_tensor(wide, narrow, to)
}
