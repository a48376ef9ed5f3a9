//! The flags that say when a tensor is too far from its reference.

use accelrig_core::metrics::RuleOptions;
use clap::Args;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Rule")]
pub struct RuleArgs {
    /// A tensor fails below this cosine similarity [default: 0.98].
    #[arg(long = "min_cosine", value_name = "X", value_parser = fraction, allow_negative_numbers = true)]
    pub min_cosine: Option<f64>,
    /// A tensor fails above this relative L2 error [default: 0.05].
    #[arg(long = "max_rel_l2", value_name = "X", value_parser = not_negative, allow_negative_numbers = true)]
    pub max_rel_l2: Option<f64>,
    /// How many integers of a tensor may differ [default: 0].
    #[arg(long = "max_integer_differences", value_name = "N", allow_negative_numbers = true)]
    pub max_integer_differences: Option<u64>,
    /// At how many places NaN or infinity may be on one side only [default: 0].
    #[arg(long = "max_nonfinite_mismatches", value_name = "N", allow_negative_numbers = true)]
    pub max_nonfinite_mismatches: Option<u64>,
    /// An element is outside the tolerance if it is off by more than atol + rtol * |reference| [default: 1e-5].
    #[arg(long, value_name = "X", value_parser = not_negative, allow_negative_numbers = true)]
    pub atol: Option<f64>,
    /// See --atol [default: 1e-5].
    #[arg(long, value_name = "X", value_parser = not_negative, allow_negative_numbers = true)]
    pub rtol: Option<f64>,
    /// How many elements may be outside the tolerance [default: 0 with --atol or --rtol, else any number].
    #[arg(long = "max_outside", value_name = "N", allow_negative_numbers = true)]
    pub max_outside: Option<u64>,
}

impl RuleArgs {
    pub fn options(&self) -> RuleOptions {
        let mut options = RuleOptions::default();
        (options.min_cosine, options.max_rel_l2) = (self.min_cosine, self.max_rel_l2);
        options.max_integer_differences = self.max_integer_differences;
        options.max_nonfinite_mismatches = self.max_nonfinite_mismatches;
        (options.atol, options.rtol, options.max_outside) = (self.atol, self.rtol, self.max_outside);
        options
    }
}

pub fn not_negative(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    number.ok_or("expected a finite number of at least 0")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    not_negative(text).ok().filter(|value| *value <= 1.0).ok_or("expected a number from 0 to 1")
}
