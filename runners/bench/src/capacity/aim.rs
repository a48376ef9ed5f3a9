//! Where the percentile is expected to meet the limit, going by the trials so far. Nothing here has confidence.

use super::calibration::Calibration;
use super::queue::ideal_latency;
use super::trial::Run;
use crate::confidence::{LONGEST_BURST, burst_behind};
use crate::gate::Slo;
use crate::load::Load;

/// One probe suggests odds within this factor of its own.
const LONGEST_STEP: f64 = 4.0;
/// A suggestion counts as at most this factor from the median one, so that one noisy probe misdirects nothing.
const WIDEST_DISSENT: f64 = 1.2;
const HIGHEST_ODDS: f64 = 50.0;
/// A schedule's luck is told from one this many times as long.
const TYPICAL_LENGTHS: u64 = 100;
/// Beyond this many arrivals, luck has averaged out.
const MOST_LUCKY_ARRIVALS: u64 = 25_000;
/// The part of the room under the limit that a candidate's bound is aimed at.
const ROOM_USED: f64 = 0.9;
/// About how far a bound lies beyond its percentile, in waiting times, over the root of the bursts seen.
const LOOSENESS: f64 = 1.35;

/// Rates are handled as odds, rate / (peak - rate), to which a queue's waiting time is nearly proportional.
pub struct Aim {
    slo: Slo,
    calibration: Calibration,
    odds: f64,
    /// Each trial's idea of the odds, and its weight.
    suggestions: Vec<(f64, f64)>,
    /// The same for the peak rate, which falls if the device slows down.
    peaks: Vec<(f64, f64)>,
}

fn odds_of(rate: f64, peak: f64) -> f64 {
    (rate / (peak - rate).max(0.0)).min(HIGHEST_ODDS)
}

/// Of pairs of a value and its weight; a tie goes to the higher.
fn median(pairs: &[(f64, f64)]) -> f64 {
    let mut pairs = pairs.to_vec();
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut left = pairs.iter().map(|pair| pair.1).sum::<f64>() / 2.0;
    let middle = pairs.iter().find(|pair| {
        left -= pair.1;
        left <= 0.0
    });
    middle.map_or(f64::NAN, |pair| pair.0)
}

impl Aim {
    pub fn new(slo: Slo, calibration: Calibration) -> Self {
        // In heavy traffic, the wait of an M/D/c queue is exponential with this mean for odds of 1.
        let mean_wait_ns = calibration.service_ns.max(1) as f64 / 2.0 / calibration.width() as f64;
        let room_ns = slo.limit_ns.saturating_sub(calibration.service_ns) as f64;
        let odds = (room_ns / (mean_wait_ns * -(1.0 - slo.quantile()).ln())).clamp(0.02, 9.0);
        Self { slo, calibration, odds, suggestions: Vec::new(), peaks: vec![(calibration.peak_rate, 1.0)] }
    }

    pub fn peak(&self) -> f64 {
        median(&self.peaks)
    }

    fn rate_at(&self, odds: f64) -> f64 {
        self.peak() * odds / (1.0 + odds)
    }

    pub fn rate(&self) -> f64 {
        self.rate_at(self.odds)
    }

    /// The rate at which waits are `factor` times those at `rate`.
    pub fn scaled(&self, rate: f64, factor: f64) -> f64 {
        self.rate_at(odds_of(rate, self.peak()) * factor)
    }

    fn excess(&self, latency_ns: u64) -> f64 {
        self.calibration.excess(self.slo, latency_ns)
    }

    /// How much longer than usual an ideal queue waits on this very schedule. Most of a short trial's noise
    /// is that, so taking it out lets a few seconds aim as well as a minute.
    fn luck(&self, load: &Load, count: u64, peak: f64) -> f64 {
        if count > MOST_LUCKY_ARRIVALS {
            return 1.0;
        }
        let service_ns = (1e9 * self.calibration.width() as f64 / peak) as u64;
        let wait = |count| {
            let latency_ns = ideal_latency(load, count, self.slo, &self.calibration, peak);
            // Half a service time keeps the ratio steady where there is hardly any wait.
            latency_ns.saturating_sub(service_ns / 2).max(1) as f64
        };
        wait(count) / wait((TYPICAL_LENGTHS * count).min(4 * MOST_LUCKY_ARRIVALS))
    }

    /// `load` is the one that `run` was offered.
    pub fn learn(&mut self, load: &Load, run: &Run) {
        let probe = &run.probe;
        let peak = (probe.rate / run.utilisation).min(self.calibration.peak_rate);
        self.peaks.push((peak, 1.0));
        let step = match self.excess(self.slo.limit_ns) / self.excess(probe.latency_ns) {
            _ if probe.saturated => 0.0,
            step if step > 2.0 * LONGEST_STEP => step,
            step => step * self.luck(load, probe.arrivals, peak),
        };
        let step = step.clamp(1.0 / LONGEST_STEP, LONGEST_STEP);
        // Waits are only nearly proportional, so a trial far from the limit says less.
        let weight = run.seconds / (1.0 + (3.0 * step.ln()).powi(2));
        self.suggestions.push(((odds_of(probe.rate, peak) * step).min(HIGHEST_ODDS), weight));

        let middle = median(&self.suggestions);
        let pull = |&(odds, weight): &(f64, f64)| {
            weight * (odds / middle).clamp(1.0 / WIDEST_DISSENT, WIDEST_DISSENT).ln()
        };
        let weights: f64 = self.suggestions.iter().map(|it| it.1).sum();
        self.odds = middle * (self.suggestions.iter().map(pull).sum::<f64>() / weights).exp();
    }

    /// The rate whose upper bound is expected to be within the limit after `runs` of `arrivals` each.
    pub fn candidate(&self, runs: usize, arrivals: f64) -> f64 {
        // The percentile at such a rate lies a little over half way to the limit.
        let waited = 0.6 * self.excess(self.slo.limit_ns) / self.calibration.service_ns.max(1) as f64;
        let burst = burst_behind(waited).max(self.calibration.width() as f64).min(LONGEST_BURST);
        let bursts = (runs as f64 * arrivals * (1.0 - self.slo.quantile())).max(1.0) / burst;
        let odds = self.odds * ROOM_USED / (1.0 + LOOSENESS / bursts.sqrt() + 2.5 / bursts);
        // A queue that starts empty takes about odds² arrivals to settle, and a run must be many times that.
        self.rate_at(odds.min(arrivals.sqrt() / 4.0))
    }
}
