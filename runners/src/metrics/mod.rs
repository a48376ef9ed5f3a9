//! How far a tensor is from its reference, and whether that is too far. See docs/metrics.md.

mod block;
mod channels;
mod divergence;
mod kernels;
mod local;
mod loops;
mod pass;
mod ranking;
mod rule;
mod stored;
mod summary;
#[cfg(test)]
mod tests;

use accelrig_feeds::Tensor;
use serde::Serialize;

use block::Elements;
use divergence::Divergence;
use kernels::Kernels;
pub use local::{LocalError, local_error};
use pass::Pass;
pub use rule::Rule;
pub use stored::measure_stored;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// An element is outside the tolerance if it is off by more than `atol + rtol * |reference|`.
    pub atol: f64,
    pub rtol: f64,
    /// Costs a second, slower pass.
    pub kl_divergence: bool,
    pub top_k: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { atol: 1e-5, rtol: 1e-5, kl_divergence: false, top_k: false }
    }
}

/// Sums and means cover the places where both sides are finite.
#[derive(Clone, Debug, Serialize)]
pub struct Metrics {
    pub elements: u64,
    pub mse: f64,
    pub rmse: f64,
    pub mae: f64,
    /// In percent, over the elements whose reference is not zero.
    pub mape: f64,
    pub r2: f64,
    pub cosine: f64,
    pub rel_l2: f64,
    pub max_abs: f64,
    pub max_rel: f64,
    pub mean_rel: f64,
    pub accumulated_rel: f64,
    pub reference_mean: f64,
    pub reference_std: f64,
    pub target_mean: f64,
    pub target_std: f64,
    pub reference_max_abs: f64,
    pub kl_divergence: Option<f64>,
    /// Includes the non-finite mismatches.
    pub outside_tolerance: u64,
    pub reference_nan: u64,
    pub target_nan: u64,
    pub reference_inf: u64,
    pub target_inf: u64,
    pub nonfinite_matches: u64,
    pub nonfinite_mismatches: u64,
    /// Exact. Zero if both sides are floats.
    pub integer_differences: u64,
    /// The first non-finite mismatch, or else the largest difference; `None` if nothing differs.
    pub worst_index: Option<u64>,
    /// The reference's value and the target's.
    pub worst_values: Option<(f64, f64)>,
    /// Whether the reference holds integers or bools.
    pub is_integer: bool,
    pub top1_agreement: Option<f64>,
    pub top5_agreement: Option<f64>,
    pub huge: HugeValues,
}

/// Mask values such as -3.4e38 swamp every norm, so they are judged apart from the ordinary elements.
#[derive(Clone, Debug, Serialize)]
pub struct HugeValues {
    pub count: u64,
    pub mismatches: u64,
    pub ordinary_cosine: f64,
    pub ordinary_rel_l2: f64,
    pub ordinary_max_abs: f64,
    pub ordinary_reference_max_abs: f64,
}

/// Compares two tensors of any types, without allocating. Panics if their element counts differ.
pub fn measure(reference: &Tensor, target: &Tensor, options: &Options) -> Metrics {
    measure_with(kernels::fastest(), reference, target, options)
}

fn measure_with(kernels: &dyn Kernels, reference: &Tensor, target: &Tensor, options: &Options) -> Metrics {
    assert_eq!(reference.len(), target.len(), "shapes are checked before values");
    let mut pass = Pass::new(kernels, [reference.dtype(), target.dtype()], reference.shape(), options);
    let (reference, target) = (Elements::of(reference), Elements::of(target));
    pass.add(0, reference, target);
    let mut metrics = pass.metrics();
    if options.kl_divergence {
        let mut divergence = Divergence::new(kernels, pass.ranges());
        divergence.add(reference, target);
        metrics.kl_divergence = Some(divergence.value());
    }
    metrics
}
