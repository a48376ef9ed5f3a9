//! One setting of the sweep, loaded and under search, with its rates put into items a second.

use crate::capacity::{Calibration, DeviceBench, Obstacle, Probe, Search};
use crate::report::units::{significant, time};
use crate::report::{Candidate, CapacityReport, ProbeRow, Tuning};

pub struct Explored {
    pub tuning: Tuning,
    pub bench: DeviceBench,
    pub search: Search,
    pub calibration: Calibration,
    pub items_per_arrival: f64,
}

impl Explored {
    /// Among settings that never held the limit, the quickest is the likeliest to.
    pub fn merit(&self) -> (Option<f64>, i128) {
        (
            self.search.estimate().map(|rate| rate * self.items_per_arrival),
            -i128::from(self.calibration.service_ns),
        )
    }

    pub fn candidate(&self) -> Candidate {
        Candidate {
            tuning: self.tuning.clone(),
            peak_rate: self.calibration.peak_rate * self.items_per_arrival,
            service_ns: self.calibration.service_ns,
            estimated_rate: self.search.estimate().map(|rate| rate * self.items_per_arrival),
        }
    }

    pub fn rows(&self, skipped: usize) -> impl Iterator<Item = ProbeRow> {
        self.search.probes[skipped..].iter().map(|probe| ProbeRow {
            tuning: self.tuning.clone(),
            probe: Probe { rate: probe.rate * self.items_per_arrival, ..*probe },
        })
    }

    /// For a search that confirmed no rate.
    pub fn explain(&self, report: &mut CapacityReport) {
        let (slo, service) = (report.slo, time(self.calibration.service_ns as f64));
        let items = |rate: f64| format!("{} items / sec", significant(rate * self.items_per_arrival, 3));
        report.reason = Some(match self.search.obstacle(report.budget_s) {
            Obstacle::Limit if self.calibration.service_ns > slo.limit_ns => {
                format!("no rate can hold {slo}, since one request alone takes {service}; relax --slo")
            }
            Obstacle::Limit => format!(
                "no rate can hold {slo}: a request alone usually takes {service}, but too many take longer \
                 than the limit; relax --slo"
            ),
            Obstacle::NoneHeld(lowest) => format!(
                "no rate tried held {slo}, down to {}; relax --slo, or raise --budget to try lower ones",
                items(lowest)
            ),
            Obstacle::Budget(needed_s) => {
                report.budget_needed_s = Some(needed_s);
                let guess = self.search.estimate().map(|rate| format!(", though about {} may", items(rate)));
                format!(
                    "the budget was too short to tell which rate holds {slo}{}; raise --budget to {needed_s}s or more",
                    guess.unwrap_or_default()
                )
            }
        });
    }
}
