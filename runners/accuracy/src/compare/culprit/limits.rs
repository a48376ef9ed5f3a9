//! How much local error a precision explains.

use accelrig_core::metrics::{LocalError, local_error};
use accelrig_feeds::{DType, Tensor, bf16, f16};
use accelrig_ffi::Precision;

/// One wrong weight hardly moves the relative L2, so the largest error and the worst channel are judged too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub rel_l2: f64,
    pub peak: f64,
    pub channel_l2: f64,
}

/// A probe is one draw of the noise, so an error may exceed it by this much and still be of its kind.
const NOISE_MARGIN: f64 = 4.0;

impl Limits {
    /// A few times the largest that healthy operators of real models reach.
    pub fn of(precision: Precision) -> Self {
        match precision {
            Precision::BF16 => Self { rel_l2: 1.2e-2, peak: 1.8e-2, channel_l2: 3.6e-2 },
            Precision::F16 => Self { rel_l2: 2e-3, peak: 4e-3, channel_l2: 6e-3 },
            _ => Self { rel_l2: 4e-6, peak: 8e-6, channel_l2: 1.2e-5 },
        }
    }

    pub fn reached_by(error: &LocalError) -> Self {
        let finite = |value: f64| if value.is_finite() { value } else { 0.0 };
        Self { rel_l2: finite(error.rel_l2), peak: finite(error.peak), channel_l2: finite(error.channel_l2) }
    }

    fn combine(&self, other: &Self, pick: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            rel_l2: pick(self.rel_l2, other.rel_l2),
            peak: pick(self.peak, other.peak),
            channel_l2: pick(self.channel_l2, other.channel_l2),
        }
    }

    pub fn times(&self, factor: f64) -> Self {
        self.combine(self, |limit, _| limit * factor)
    }

    pub fn max(&self, other: &Self) -> Self {
        self.combine(other, f64::max)
    }

    /// Wide enough for an operator on which rounding was seen to cause `noise`.
    pub fn widened(&self, noise: &Self) -> Self {
        self.max(&noise.times(NOISE_MARGIN))
    }

    pub fn admit(&self, error: &LocalError, dtype: DType) -> bool {
        let is_near =
            error.rel_l2 <= self.rel_l2 && error.peak <= self.peak && error.channel_l2 <= self.channel_l2;
        let is_close = if dtype.is_float() { is_near } else { error.integer_differences == 0 };
        is_close && error.nonfinite_mismatches + error.huge_mismatches == 0
    }
}

pub fn has_16_bits(precision: Precision) -> bool {
    matches!(precision, Precision::F16 | Precision::BF16)
}

/// The largest relative change that rounding a value to this precision makes.
pub fn rounding_unit(precision: Precision) -> f64 {
    match precision {
        Precision::BF16 => 2_f64.powi(-8),
        Precision::F16 => 2_f64.powi(-11),
        _ => 2_f64.powi(-24),
    }
}

/// Values beyond the precision's range stay as they are: overflow is a fault, not noise.
pub fn round(value: f64, precision: Precision) -> f64 {
    let rounded = match precision {
        Precision::BF16 => bf16::from_f32(value as f32).to_f64(),
        Precision::F16 => f16::from_f32(value as f32).to_f64(),
        _ => f64::from(value as f32),
    };
    if rounded.is_finite() { rounded } else { value }
}

pub fn coarsest(device: Precision, dtypes: impl Iterator<Item = DType>) -> Precision {
    let coarser = |a: Precision, b: Precision| if rounding_unit(b) > rounding_unit(a) { b } else { a };
    dtypes.filter_map(Precision::of).fold(device, coarser)
}

/// Whole numbers and simple fractions, which every precision holds exactly.
pub fn is_round_number(value: f64) -> bool {
    (value * 16.0).fract() == 0.0
}

/// A warning, if an output with every layer exposed is not that of the untouched model.
pub fn changed_by_exposing(
    name: &str,
    exposed: &Tensor,
    untouched: &Tensor,
    precision: Precision,
) -> Option<String> {
    // Rounding adds up over a whole network.
    let limit = match coarsest(precision, [untouched.dtype()].into_iter()) {
        Precision::BF16 => 5e-2,
        Precision::F16 => 1e-2,
        _ => 1e-4,
    };
    let change = if exposed.shape() == untouched.shape() {
        let error = local_error(untouched, exposed);
        let limits = Limits { rel_l2: limit, peak: f64::INFINITY, channel_l2: f64::INFINITY };
        (!limits.admit(&error, untouched.dtype())).then(|| format!("relative L2 {:.2e}", error.rel_l2))?
    } else {
        format!("shape {:?}, not {:?}", exposed.shape(), untouched.shape())
    };
    Some(format!(
        "exposing every layer changes output '{name}' ({change}): a fusion in the untouched model matters"
    ))
}
