//! The parts of the service time, on a device that times its copies apart from its arithmetic.

use serde::{Deserialize, Serialize};

use crate::measure::Figures;

/// In nanoseconds, over `requests`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct StageMeans {
    pub requests: u64,
    pub copy_in: f64,
    pub compute: f64,
    pub copy_out: f64,
}

impl StageMeans {
    pub(super) fn of(figures: &Figures) -> Option<Self> {
        let requests = figures.requests();
        let [copy_in, compute, copy_out] = figures.stage_sums_ns.map(|sum| sum as f64 / requests as f64);
        (requests > 0 && figures.stage_sums_ns != [0; 3]).then_some(Self {
            requests,
            copy_in,
            compute,
            copy_out,
        })
    }

    pub fn add(&mut self, other: &Self) {
        self.requests = self.requests.saturating_add(other.requests);
        let weight = other.requests as f64 / self.requests as f64;
        self.copy_in += weight * (other.copy_in - self.copy_in);
        self.compute += weight * (other.compute - self.compute);
        self.copy_out += weight * (other.copy_out - self.copy_out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_means_are_weighted_by_requests() {
        let mut all = StageMeans { requests: 3, copy_in: 1.0, compute: 10.0, copy_out: 6.0 };
        all.add(&StageMeans { requests: 1, copy_in: 5.0, compute: 30.0, copy_out: 2.0 });
        assert_eq!((all.requests, all.copy_in, all.compute, all.copy_out), (4, 2.0, 15.0, 5.0));
    }
}
