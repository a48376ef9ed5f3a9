//! A run of elements of any type, and the rules for single pairs of them.

use accelrig_feeds::{DType, Tensor};
use bytemuck::cast_slice;

/// A run of elements, aligned for their type.
#[derive(Clone, Copy)]
pub struct Elements<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
}

impl<'a> Elements<'a> {
    pub fn of(tensor: &'a Tensor) -> Self {
        Self { dtype: tensor.dtype(), bytes: tensor.bytes() }
    }

    pub fn part(self, first: usize, len: usize) -> Self {
        let size = self.dtype.size();
        Self { dtype: self.dtype, bytes: &self.bytes[first * size..][..len * size] }
    }

    /// What rounding the element at `index` to the float64 `widened` took away.
    pub fn remainder(self, index: usize, widened: f64) -> f64 {
        match self.dtype {
            DType::I64 => (i128::from(cast_slice::<u8, i64>(self.bytes)[index]) - widened as i128) as f64,
            DType::U64 => (i128::from(cast_slice::<u8, u64>(self.bytes)[index]) - widened as i128) as f64,
            _ => 0.0,
        }
    }
}

/// The magnitude from which a pair counts as huge. It holds for both sides, so that 65400 in float32
/// matches its own rounding to float16.
pub fn huge_threshold(dtypes: [DType; 2]) -> f64 {
    if dtypes.contains(&DType::F16) { 65000.0 } else { 1e30 }
}

#[inline(always)]
pub fn huge_pair_matches(reference: f64, target: f64) -> bool {
    (target - reference).abs() <= 0.01 * reference.abs()
}

#[inline(always)]
pub fn nonfinite_pair_matches(reference: f64, target: f64) -> bool {
    (reference == target) | (reference.is_nan() & target.is_nan())
}

/// A power of two that brings `magnitude` to where its square neither overflows nor underflows.
pub fn safe_scale(magnitude: f64) -> f64 {
    const UP: f64 = f64::from_bits((1023 + 700) << 52);
    match magnitude {
        1e100.. => 1.0 / UP,
        ..1e-100 if magnitude > 0.0 => UP,
        _ => 1.0,
    }
}

/// The size of an error against the size of its reference. No error is 0, even against nothing.
pub fn relative(error: f64, reference: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error / reference }
}
