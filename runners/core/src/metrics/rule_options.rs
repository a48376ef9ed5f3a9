//! The caller's changes to the default rule.

use accelrig_feeds::{Error, Result};

use super::{Options, Rule};

/// Each field is the flag of the same name. `None` keeps the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RuleOptions {
    pub min_cosine: Option<f64>,
    pub max_rel_l2: Option<f64>,
    pub max_integer_differences: Option<u64>,
    pub max_nonfinite_mismatches: Option<u64>,
    /// An element is outside the tolerance if it is off by more than `atol + rtol * |reference|`.
    pub atol: Option<f64>,
    pub rtol: Option<f64>,
    pub max_outside: Option<u64>,
}

/// For the jobs.
#[doc(hidden)]
impl RuleOptions {
    /// A limit of NaN would let everything pass.
    pub fn check(&self) -> Result<()> {
        let limits = [self.min_cosine, self.max_rel_l2, self.atol, self.rtol];
        match limits.into_iter().flatten().all(|limit| limit.is_finite() && limit >= 0.0) {
            true => Ok(()),
            false => {
                Err(Error::input("min_cosine, max_rel_l2, atol and rtol must be finite, and at least 0"))
            }
        }
    }

    /// Whether a limit on the error of floats is set.
    pub fn is_stated(&self) -> bool {
        [self.min_cosine, self.max_rel_l2, self.atol, self.rtol].iter().any(Option::is_some)
    }

    pub fn rule(&self) -> Rule {
        self.rule_over(Rule::default())
    }

    /// `base`, with whatever is set here.
    pub fn rule_over(&self, base: Rule) -> Rule {
        // Someone who states a tolerance means it to be enforced.
        let implied = self.atol.or(self.rtol).map(|_| 0);
        Rule {
            min_cosine: self.min_cosine.unwrap_or(base.min_cosine),
            max_rel_l2: self.max_rel_l2.unwrap_or(base.max_rel_l2),
            max_integer_differences: self.max_integer_differences.unwrap_or(base.max_integer_differences),
            max_nonfinite_mismatches: self.max_nonfinite_mismatches.unwrap_or(base.max_nonfinite_mismatches),
            max_outside_tolerance: self.max_outside.or(implied).or(base.max_outside_tolerance),
        }
    }

    pub fn options(&self) -> Options {
        let base = Options::default();
        Options { atol: self.atol.unwrap_or(base.atol), rtol: self.rtol.unwrap_or(base.rtol), ..base }
    }
}
