//! One setting of the sweep under search, with its rates put into items a second.

use accelrig_core::units::{significant, time};

use super::report::{Candidate, CapacityReport, ProbeRow, Tuning};
use crate::capacity::{Calibration, Confirmed, Obstacle, Probe, Search};

pub struct Explored {
    pub tuning: Tuning,
    pub search: Search,
    pub calibration: Calibration,
    pub items_per_arrival: f64,
}

impl Explored {
    pub fn beats(&self, other: &Self) -> bool {
        self.search.merit(self.items_per_arrival) > other.search.merit(other.items_per_arrival)
    }

    fn items(&self, rate: f64) -> String {
        format!("{} items / sec", significant(rate * self.items_per_arrival, 3))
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

    pub fn answer(&self, confirmed: Confirmed, report: &mut CapacityReport) {
        let delay_ns = report.max_batch_delay_ns.filter(|_| self.tuning.batch > 1).unwrap_or(0);
        if delay_ns + self.calibration.service_ns > report.slo.limit_ns {
            let warning =
                "lower rates miss the limit, since their batches wait out --max-batch-delay; shorten it";
            report.warnings.push(warning.into());
        }
        report.warnings.extend(confirmed.set_aside.map(|Probe { rate, latency_ns, .. }| {
            format!(
                "one run was set aside: at {} its {} was {}, which queueing does not explain. If the device or \
                 its host often stalls like that, the rate will not hold; raise --budget to find out",
                self.items(rate),
                report.slo.name(),
                time(latency_ns as f64)
            )
        }));
        (report.latency_ns, report.upper_bound_ns) =
            (Some(confirmed.latency_ns), Some(confirmed.upper_bound_ns));
        (report.max_rate, report.best) =
            (Some(confirmed.rate * self.items_per_arrival), Some(self.tuning.clone()));
        report.capped_by_trace = confirmed.is_capped;
    }

    /// For a search that confirmed no rate.
    pub fn explain(&self, report: &mut CapacityReport) {
        let (slo, service) = (report.slo, time(self.calibration.service_ns as f64));
        let items = |rate: f64| self.items(rate);
        let reason = match self.search.obstacle(report.budget_s) {
            Obstacle::Limit if self.calibration.service_ns > slo.limit_ns => {
                format!("no rate can hold {slo}, since one request alone takes {service}; relax --slo")
            }
            Obstacle::Limit => format!(
                "no rate can hold {slo}: a request alone usually takes {service}, but too many take longer \
                 than the limit; relax --slo"
            ),
            Obstacle::Stalls(runs) => format!(
                "the device or its host stalls: {runs} runs missed {slo} by more than queueing explains; \
                 find the cause, or relax --slo"
            ),
            Obstacle::Bursts => format!(
                "no rate can hold {slo}, since too many of the trace's arrivals come at one moment; check that \
                 its timestamps are fine enough, or relax --slo"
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
        };
        report.reason = Some(format!("with {}, {reason}", self.tuning));
    }
}
