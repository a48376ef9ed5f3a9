//! What no rounding describes. Each policy looks at tensors alone.

use accelrig_feeds::{DType, Tensor, bf16};
use accelrig_ffi::Precision;

use super::format::{Grid, coarsest, has_16_bits, round};

pub const F16_MAX: f64 = 65504.0;
/// BERT's mask is -1e4, and converters move larger ones there. A score is then added to it.
pub(super) const HIGHEST_MASK: f64 = -9e3;
/// No healthy activation is this low, and the masks that float16 cannot hold start at -1e9.
const HIGHEST_WIDE_MASK: f64 = -1e8;
/// Where ONNX Runtime's converter has put float16's end in many of its versions.
const CONVERTERS_MAX: f64 = 1e4;

/// The precision whose range the values have had to fit. bfloat16 is coarser than float16, but far wider.
pub fn narrowest(device: Precision, dtypes: &[DType]) -> Precision {
    let has_half = device == Precision::F16 || dtypes.contains(&DType::F16);
    if has_half { Precision::F16 } else { coarsest(device, dtypes.iter().copied()) }
}

/// Exact settings: counts, masks of 0 and 1, exponents and scales carry no rounding.
pub fn is_exact(tensor: &Tensor, precision: Precision) -> bool {
    let parts = if tensor.len() <= 8 { 16.0 } else { 1.0 };
    tensor.values_f64().all(|value| (value * parts).fract() == 0.0 && round(value, precision) == value)
}

/// Whether `wide` is a mask that the precision cannot hold, and `narrow` still masks.
fn is_narrowed_mask(wide: f64, narrow: f64, to: Precision) -> bool {
    match to {
        Precision::F16 => wide <= HIGHEST_WIDE_MASK && narrow <= HIGHEST_MASK,
        Precision::BF16 => wide <= -1e30 && narrow <= -1e30,
        _ => false,
    }
}

/// Narrowed masks: both tensors with 0 in place of those, if they have any. `reference` is the reference's own run,
/// which tells a mask from an overflow.
pub fn without_masks(reference: &Tensor, sides: [&Tensor; 2], range: Precision) -> Option<[Tensor; 2]> {
    let is_narrowed = |it: &Tensor| {
        if it.dtype().is_float() { has_16_bits(range) } else { reference.dtype() == DType::I64 }
    };
    if sides.iter().any(|it| it.shape() != reference.shape() || !is_narrowed(it)) {
        return None;
    }
    let values = reference.values_f64().zip(sides[0].values_f64().zip(sides[1].values_f64()));
    let is_masked = Vec::from_iter(values.map(|(wide, (a, b))| {
        // float32's largest number, the mask of a minimum, rounds to infinity.
        let is_rounded_up =
            range == Precision::BF16 && b.is_infinite() && bf16::from_f32(a as f32).to_f64() == b;
        // An end of int64 stands for "no limit", or is what a cast makes of infinity. Many devices have only int32.
        let is_end = |value: f64, end: f64| (value / end.copysign(wide) - 1.0).abs() < 1e-6;
        if !reference.dtype().is_float() {
            return is_end(wide, i64::MAX as f64) && is_end(b, i32::MAX.into());
        }
        is_rounded_up || is_narrowed_mask(wide, a, range) && is_narrowed_mask(wide, b, range)
    }));
    let zeroed = |tensor: &Tensor| {
        let mut zeroed = tensor.clone();
        let elements = zeroed.bytes_mut().chunks_exact_mut(tensor.dtype().size());
        elements.zip(&is_masked).filter(|(_, is_masked)| **is_masked).for_each(|(bytes, _)| bytes.fill(0));
        zeroed
    };
    is_masked.contains(&true).then(|| sides.map(zeroed))
}

/// Converters' clamps: whether one may turn the constant `wide` into `narrow`.
pub fn is_converted(wide: f64, narrow: f64, to: Precision) -> bool {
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

/// Overflow: the first value beyond float16's range that became infinite or, as on an NPU, stopped growing.
pub fn first_overflow(expected: &Tensor, actual: &Tensor) -> Option<usize> {
    let saturates = |a: f64, b: f64| {
        [F16_MAX, 2.0 * F16_MAX].iter().any(|end| (b / end - 1.0).abs() < 1e-5) && b < a * 0.9998
    };
    let mut sizes = expected.values_f64().zip(actual.values_f64()).map(|(a, b)| (a.abs(), b.abs()));
    sizes.position(|(a, b)| a.is_finite() && a > F16_MAX && (b.is_infinite() || saturates(a, b)))
}

/// Integer kernels: runtimes round a quantiser's halfway values differently, which moves few results, and by one
/// step. A kernel for a whole unit also rounds its scales and bias, and in 16 bits is no finer than float16.
/// Truncating would move half.
pub fn is_requantised([expected, actual]: [&Tensor; 2], step: f64, is_unit: bool) -> bool {
    let (largest, usual) = match expected.dtype() {
        DType::U16 | DType::I16 if is_unit => (512.0, 64.0),
        dtype if dtype.is_float() || dtype.size() <= 2 => (1.0, 0.0),
        _ => return false,
    };
    let errors = || expected.values_f64().zip(actual.values_f64()).map(|(a, b)| ((a - b) / step).abs());
    let most = if is_unit { expected.len().div_ceil(4).max(4) } else { expected.len().div_ceil(100) };
    errors().all(|it| it.round() <= largest && (it - it.round()).abs() < 0.1)
        && errors().filter(|&it| it.round() > usual).count() <= most
}

/// Clipping: the share of the values that `grid` cuts off and the relative L2 error of that, if it is over 5% and
/// dwarfs the grid's rounding. Calibration gives up a few outliers on purpose.
pub fn clipping(tensor: &Tensor, grid: Grid) -> Option<(f64, f64)> {
    let (mut count, mut lost, mut all) = (0.0, 0.0, 0.0);
    for value in tensor.values_f64().filter(|it| (HIGHEST_MASK..1e30).contains(it)) {
        let error = value - value.clamp(grid.lowest, grid.highest);
        (count, lost, all) = (count + f64::from(error != 0.0), lost + error * error, all + value * value);
    }
    let (error, size) = ((lost / all).sqrt(), tensor.len() as f64);
    (error > 0.05 && (lost / size).sqrt() > grid.step).then_some((count / size, error))
}

/// Random draws: whether two samples could be of one distribution, going by their means and deviations.
pub fn are_drawn_alike(expected: &Tensor, actual: &Tensor) -> bool {
    let [(ours, our_spread), (theirs, their_spread)] = [expected, actual].map(|tensor| {
        let mean = tensor.values_f64().sum::<f64>() / tensor.len() as f64;
        (mean, (tensor.values_f64().map(|it| (it - mean).powi(2)).sum::<f64>() / tensor.len() as f64).sqrt())
    });
    // Six standard errors of a difference, and the rounding of 16 bits.
    let slack = 9.0 / (expected.len().min(actual.len()) as f64).sqrt() + 0.01;
    let is_near = (ours - theirs).abs() <= slack * our_spread + 0.01 * ours.abs()
        && (their_spread / our_spread).ln().abs() <= slack;
    !ours.is_finite() || theirs.is_finite() && (expected.len() < 32 || our_spread == 0.0 || is_near)
}
