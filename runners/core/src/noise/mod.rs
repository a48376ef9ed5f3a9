//! The one rule that tells rounding from a fault: each element's error, over the noise that its number format
//! predicts. docs/accuracy.md explains it.

mod draws;
mod format;
mod operators;
mod outputs;
pub mod policies;
mod request;
mod score;
mod slices;
#[cfg(test)]
mod tests;

pub use draws::Arithmetic;
pub use format::{Format, Grid, coarsest, coarsest_in, has_16_bits, quantile, round, unit, values};
pub use operators::{has_sums, is_curve, is_product};
pub use outputs::{Judgement, OutputRule, batch_axis, usual_error};
pub use request::{Pair, Request};
pub use score::Score;
