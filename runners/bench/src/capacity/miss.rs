//! Whether a run that missed the limit would have held it at a lower rate.

use super::calibration::Calibration;
use super::queue::ideal_latency;
use crate::gate::Slo;
use crate::load::Load;

/// A real queue waits up to this many times as long as an ideal one, without any stall.
const IMPERFECTION: f64 = 1.5;
/// Runs near the limit scatter, so up to this many times the late requests that it allows show no stall.
const SCATTER: f64 = 2.0;

pub struct Miss {
    slo: Slo,
    rate: f64,
    /// For each arrival, the time since the one before it, and its latency.
    arrivals: Vec<(u64, u64)>,
    /// Whether an ideal queue waits about as long on the same arrivals.
    is_from_arrivals: bool,
}

impl Miss {
    /// `latencies` are in order of completion, which is near enough to that of arrival. `latency_ns` is their
    /// percentile.
    pub fn new(latencies: &[u64], latency_ns: u64, load: &Load, slo: Slo, calibration: &Calibration) -> Self {
        let gaps = load.schedule().scan(0, |before, due| Some(due - std::mem::replace(before, due)));
        let ideal_ns = ideal_latency(load, latencies.len() as u64, slo, calibration, calibration.peak_rate);
        let [ideal, real] = [ideal_ns, latency_ns].map(|it| calibration.excess(slo, it));
        let arrivals = gaps.zip(latencies.iter().copied()).collect();
        Self { slo, rate: load.rate, arrivals, is_from_arrivals: IMPERFECTION * ideal >= real }
    }

    /// Whether the miss was queueing, which says nothing against `rate`. The run is replayed with its arrivals
    /// further apart, each taking as much of the device's time as it did: a queue then drains, a stall stays.
    pub fn is_explained_at(&self, rate: f64) -> bool {
        if self.is_from_arrivals {
            return true;
        }
        let stretch = (self.rate / rate).max(1.0);
        let (mut before, mut replayed, mut late) = (0_u64, 0_u64, 0);
        for &(gap, latency) in &self.arrivals {
            let work = latency.saturating_sub(before.saturating_sub(gap));
            replayed = (replayed.saturating_sub((gap as f64 * stretch) as u64) + work).min(latency);
            (before, late) = (latency, late + u64::from(replayed > self.slo.limit_ns));
        }
        // The replay lasts longer than the run did, and would meet as many more stalls.
        late as f64 * stretch <= SCATTER * (1.0 - self.slo.quantile()) * self.arrivals.len() as f64
    }

    /// Whether some requests were within the limit, as they are between stalls.
    pub fn is_partial(&self) -> bool {
        self.arrivals.iter().any(|&(_, latency)| latency <= self.slo.limit_ns)
    }
}
