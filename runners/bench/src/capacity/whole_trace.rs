//! Probes replay only stretches of a trace. The ideal queue takes all of it, so that no burst goes unseen.

use super::calibration::Calibration;
use super::queue::ideal_latency;
use crate::gate::Slo;
use crate::load::Load;

/// A long burst turns a small error in the service time into a large one in the wait. So the trace must also
/// hold on a device with this part of the measured speed.
const SPEED_TRUSTED: f64 = 0.95;
const STEP_DOWN: f64 = 0.7;
const MOST_STEPS: i32 = 20;
const BISECTIONS: usize = 6;

pub struct WholeTrace {
    load: Load,
    arrivals: u64,
    slo: Slo,
    calibration: Calibration,
    peak: f64,
}

impl WholeTrace {
    /// `None` unless `load` replays a trace.
    pub fn of(load: &Load, slo: Slo, calibration: Calibration, peak: f64) -> Option<Self> {
        let arrivals = load.arrivals.trace()?.arrivals();
        Some(Self { load: Load { round: 0, ..load.clone() }, arrivals, slo, calibration, peak })
    }

    fn latency(&self, rate: f64, peak: f64) -> u64 {
        ideal_latency(&Load { rate, ..self.load.clone() }, self.arrivals, self.slo, &self.calibration, peak)
    }

    pub fn latency_ns(&self, rate: f64) -> u64 {
        self.latency(rate, self.peak)
    }

    pub fn upper_bound_ns(&self, rate: f64) -> u64 {
        // Where the service time nearly fills the limit, the margin must not take all the room to wait.
        let service_ns = 1e9 * self.calibration.width() as f64 / self.peak;
        let half_way = 2.0 * service_ns / (service_ns + self.slo.limit_ns as f64);
        self.latency(rate, self.peak * half_way.clamp(SPEED_TRUSTED, 1.0))
    }

    /// The highest rate up to `most` that holds the limit; 0 if none does.
    pub fn cap(&self, most: f64) -> f64 {
        let holds = |rate: &f64| self.upper_bound_ns(*rate) <= self.slo.limit_ns;
        // From the top, since with batching the lowest rates may miss too.
        let Some(mut low) = (0..MOST_STEPS).map(|step| most * STEP_DOWN.powi(step)).find(holds) else {
            return 0.0;
        };
        let mut high = (low / STEP_DOWN).min(most);
        for _ in 0..if low < most { BISECTIONS } else { 0 } {
            let middle = (low + high) / 2.0;
            (low, high) = if holds(&middle) { (middle, high) } else { (low, middle) };
        }
        low
    }
}

/// The part of a trace of `length` that lies in any of the stretches, each a first arrival and a count.
pub fn share_covered(length: u64, stretches: &[(u64, u64)]) -> f64 {
    let mut is_covered = vec![false; length as usize];
    for &(first, count) in stretches {
        (first..first + count.min(length)).for_each(|at| is_covered[(at % length) as usize] = true);
    }
    is_covered.iter().filter(|&&it| it).count() as f64 / length as f64
}
