//! When a tensor fails.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Metrics;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rule {
    pub min_cosine: f64,
    pub max_rel_l2: f64,
    pub max_integer_differences: u64,
    pub max_nonfinite_mismatches: u64,
    /// With `None`, the count is only reported.
    pub max_outside_tolerance: Option<u64>,
}

impl Default for Rule {
    fn default() -> Self {
        Self {
            min_cosine: 0.98,
            max_rel_l2: 0.05,
            max_integer_differences: 0,
            max_nonfinite_mismatches: 0,
            max_outside_tolerance: None,
        }
    }
}

impl Rule {
    /// Why the tensor fails, in a few words, or `None` if it passes.
    pub fn failure(&self, metrics: &Metrics) -> Option<String> {
        let huge = &metrics.huge;
        let too_many = |count: u64, limit: u64, what: &str| {
            (count > limit).then(|| format!("{what} at {count} of {} elements", metrics.elements))
        };
        let scope = if huge.count > 0 { " without the huge values" } else { "" };
        let (cosine, rel_l2) = (huge.ordinary_cosine, huge.ordinary_rel_l2);
        // Stated as what passes, so that NaN does not.
        let (is_aligned, is_near) = (cosine >= self.min_cosine, rel_l2 <= self.max_rel_l2);
        too_many(metrics.nonfinite_mismatches, self.max_nonfinite_mismatches, "NaN or infinity mismatch")
            .or_else(|| {
                too_many(metrics.integer_differences, self.max_integer_differences, "integers differ")
            })
            .or_else(|| too_many(huge.mismatches, 0, "huge values differ"))
            .or_else(|| {
                let side = if huge.ordinary_reference_max_abs == 0.0 { "reference" } else { "target" };
                cosine.is_nan().then(|| format!("only the {side} is all zero{scope}"))
            })
            .or_else(|| {
                let limit = self.min_cosine;
                (!is_aligned).then(|| format!("cosine {} < {limit}{scope}", beside(cosine, limit)))
            })
            .or_else(|| {
                let limit = self.max_rel_l2;
                (!is_near).then(|| format!("relative L2 {} > {limit}{scope}", beside(rel_l2, limit)))
            })
            .or_else(|| too_many(metrics.outside_tolerance, self.max_outside_tolerance?, "outside tolerance"))
    }
}

/// `value` in four digits, or in all of them if four would not show on which side of `limit` it is.
fn beside(value: f64, limit: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    format!("{:?}", if rounded.partial_cmp(&limit) == value.partial_cmp(&limit) { rounded } else { value })
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let beyond = |limit: u64, one: &str, many: &str| match limit {
            0 => format!("any {one}"),
            1 => format!("more than 1 {one}"),
            _ => format!("more than {limit} {many}"),
        };
        write!(f, "a tensor fails on cosine < {}, relative L2 > {}, ", self.min_cosine, self.max_rel_l2)?;
        if let Some(limit) = self.max_outside_tolerance {
            write!(f, "{} outside tolerance, ", beyond(limit, "element", "elements"))?;
        }
        write!(
            f,
            "{}, {}, or a shape or huge-value mismatch",
            beyond(self.max_integer_differences, "integer difference", "integer differences"),
            beyond(self.max_nonfinite_mismatches, "NaN/infinity mismatch", "NaN/infinity mismatches"),
        )
    }
}
