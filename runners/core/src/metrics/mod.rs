//! How far a tensor is from its reference, and whether that is too far. See docs/metrics.md.

mod block;
mod channels;
mod divergence;
mod elements;
mod figures;
mod kernels;
mod local;
mod loops;
mod pass;
mod ranking;
mod rule;
mod rule_options;
mod stored;
mod summary;
mod sums;
#[cfg(test)]
mod tests;

use accelrig_feeds::Tensor;

use divergence::Divergence;
use elements::Elements;
pub use figures::{HugeValues, Metrics};
use kernels::Kernels;
pub use local::{FAR, LocalError, distance, local_error};
use pass::Pass;
pub use rule::Rule;
pub use rule_options::RuleOptions;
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
