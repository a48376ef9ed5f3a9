//! When an output is too far from the reference's.

use accelrig_core::metrics::{self, Metrics, Options, Rule};
use accelrig_feeds::Tensor;

/// A rule with its tolerances.
pub struct Tolerance {
    rule: Rule,
    options: Options,
}

impl Tolerance {
    pub fn new(rule: Rule, options: Options) -> Self {
        Self { rule, options }
    }

    /// The metrics if the output passes, or else why it fails.
    pub fn compare(&self, expected: &Tensor, actual: &Tensor) -> std::result::Result<Metrics, String> {
        if expected.shape() != actual.shape() {
            return Err(format!("the shape is {:?}, not {:?}", actual.shape(), expected.shape()));
        }
        let metrics = metrics::measure(expected, actual, &self.options);
        self.rule.failure(&metrics).map_or(Ok(metrics), Err)
    }

    pub fn describe(&self) -> String {
        match self.rule.max_outside_tolerance {
            Some(_) => format!("{} (atol {:e}, rtol {:e})", self.rule, self.options.atol, self.options.rtol),
            None => self.rule.to_string(),
        }
    }
}
