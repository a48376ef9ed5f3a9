//! Finds the highest rate that holds a latency limit. It sees the device and the clock only through [`Bench`].

use accelrig_feeds::Result;
use serde::Serialize;

use crate::confidence::{Block, Tail, blocks_of, samples_needed};
use crate::gate::Slo;

const EXPLORING_PROBES: usize = 4;
const CONFIRMING_RUNS: usize = 3;
const BLOCKS_A_RUN: usize = 7;
const MOST_ATTEMPTS: usize = 4;
/// Bounds the memory that a run's latencies take.
const MOST_ARRIVALS: u64 = 500_000;
const FEWEST_ARRIVALS: u64 = 20;
/// One probe moves the odds by no more than this factor, so that a noisy one cannot misdirect the rest.
const LONGEST_STEP: f64 = 4.0;
const HIGHEST_ODDS: f64 = 50.0;
/// The part of the room under the limit that a candidate's bound is aimed at.
const AIM: f64 = 0.92;

pub struct Trial {
    /// In order of completion.
    pub latencies: Vec<u64>,
    /// Whether the backlog grew so long that the trial was cut short.
    pub gave_up: bool,
}

pub trait Bench {
    /// Offers `count` arrivals at `rate` a second, on a schedule that no earlier trial had.
    fn offer(&mut self, rate: f64, count: u64) -> Result<Trial>;

    fn now_s(&self) -> f64;
}

/// What a closed loop shows of a setting.
#[derive(Clone, Copy)]
pub struct Calibration {
    /// Arrivals a second, with the device never idle.
    pub peak_rate: f64,
    /// The median.
    pub service_ns: u64,
    /// How many arrivals are served at once.
    pub width: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Explore,
    Confirm,
}

#[derive(Clone, Debug)]
pub struct Probe {
    pub stage: Stage,
    pub rate: f64,
    pub arrivals: u64,
    /// At the limit's percentile.
    pub latency_ns: u64,
    /// Arrivals that took longer than the limit.
    pub violations: u64,
    pub saturated: bool,
    /// Whether this run alone was within the limit.
    pub held: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Confirmed {
    pub rate: f64,
    pub latency_ns: u64,
    pub upper_bound_ns: u64,
}

/// Rates are handled as odds, rate / (peak - rate), to which a queue's waiting time is nearly proportional.
pub struct Search {
    slo: Slo,
    calibration: Calibration,
    /// Where the percentile is expected to meet the limit.
    odds: f64,
    /// How much further than the percentile its bound lay from the service time, times the root of the arrivals.
    looseness: Vec<f64>,
    pub probes: Vec<Probe>,
}

impl Search {
    pub fn new(slo: Slo, calibration: Calibration) -> Self {
        // In heavy traffic, the wait of an M/D/c queue is exponential with this mean for odds of 1.
        let mean_wait_ns = calibration.service_ns.max(1) as f64 / 2.0 / calibration.width as f64;
        let room_ns = slo.limit_ns.saturating_sub(calibration.service_ns) as f64;
        let odds = room_ns / (mean_wait_ns * -(1.0 - slo.quantile()).ln());
        Self { slo, calibration, odds: odds.clamp(0.02, 9.0), looseness: Vec::new(), probes: Vec::new() }
    }

    /// Whether a request takes longer than the limit even without waiting.
    pub fn is_hopeless(&self) -> bool {
        self.calibration.service_ns > self.slo.limit_ns && self.slo.quantile() >= 0.5
    }

    fn rate_at(&self, odds: f64) -> f64 {
        self.calibration.peak_rate * odds / (1.0 + odds)
    }

    fn odds_at(&self, rate: f64) -> f64 {
        (rate / (self.calibration.peak_rate - rate).max(0.0)).min(HIGHEST_ODDS)
    }

    /// Where the percentile is expected to meet the limit, without any confidence; `None` if no probe held it.
    pub fn estimate(&self) -> Option<f64> {
        self.probes.iter().any(|probe| probe.held).then(|| self.rate_at(self.odds))
    }

    /// How far a latency lies beyond the service time.
    fn excess(&self, latency_ns: u64) -> f64 {
        latency_ns.saturating_sub(self.calibration.service_ns.min(self.slo.limit_ns * 9 / 10)).max(1) as f64
    }

    /// The factor on the odds that would bring `latency_ns` to the limit.
    fn step(&self, latency_ns: u64) -> f64 {
        (self.excess(self.slo.limit_ns) / self.excess(latency_ns)).clamp(1.0 / LONGEST_STEP, LONGEST_STEP)
    }

    fn probe(
        &mut self,
        bench: &mut dyn Bench,
        stage: Stage,
        rate: f64,
        count: u64,
    ) -> Result<(Probe, Vec<u64>)> {
        let Trial { latencies, gave_up } = bench.offer(rate, count)?;
        let latency_ns = Tail::of(&blocks_of(&latencies, 1)).quantile(self.slo.quantile());
        let probe = Probe {
            stage,
            rate,
            arrivals: latencies.len() as u64,
            latency_ns,
            violations: latencies.iter().filter(|&&latency| latency > self.slo.limit_ns).count() as u64,
            saturated: gave_up,
            held: !gave_up && !latencies.is_empty() && latency_ns <= self.slo.limit_ns,
        };
        self.probes.push(probe.clone());
        Ok((probe, latencies))
    }

    /// Closes in on the limit by ever smaller steps (Robbins and Monro), which averages the probes' noise out.
    pub fn explore(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<()> {
        let mut near_probes = 0.0;
        for left in (1..=EXPLORING_PROBES).rev() {
            let (rate, time_left) = (self.rate_at(self.odds), until_s - bench.now_s());
            let count = ((rate * time_left / left as f64) as u64).clamp(FEWEST_ARRIVALS, MOST_ARRIVALS);
            if self.is_hopeless() || count as f64 / rate > time_left * 1.01 {
                break;
            }
            let (probe, latencies) = self.probe(bench, Stage::Explore, rate, count)?;
            let step = if probe.saturated { 1.0 / LONGEST_STEP } else { self.step(probe.latency_ns) };
            if (0.5..2.0).contains(&step) {
                near_probes += 1.0;
            }
            self.odds = (self.odds * step.powf(1.0 / f64::max(near_probes, 1.0))).min(HIGHEST_ODDS);
            let blocks = blocks_of(&latencies, CONFIRMING_RUNS * BLOCKS_A_RUN);
            if let Some(bounds) = Tail::of(&blocks).bounds(self.slo.quantile()) {
                let beyond = self.excess(bounds.high) / self.excess(probe.latency_ns) - 1.0;
                self.looseness.push(beyond * (count as f64).sqrt());
            }
        }
        Ok(())
    }

    /// The arrivals that a confirmation cannot do without.
    pub fn fewest_to_confirm(&self) -> u64 {
        samples_needed(self.slo.quantile()).max((5 * CONFIRMING_RUNS * BLOCKS_A_RUN) as u64)
    }

    /// The rate at which a confirmation of `seconds` is expected just to pass.
    fn candidate(&self, seconds: f64) -> f64 {
        let unknown = 5.0 / (1.0 - self.slo.quantile()).sqrt();
        let mean = self.looseness.iter().sum::<f64>() / self.looseness.len() as f64;
        let looseness = if self.looseness.is_empty() { unknown } else { mean };
        let arrivals =
            (self.rate_at(self.odds) * seconds).min((CONFIRMING_RUNS as u64 * MOST_ARRIVALS) as f64);
        self.rate_at(self.odds * AIM / (1.0 + looseness / arrivals.max(1.0).sqrt()))
    }

    /// Tests rates on fresh schedules: lower after a failure, and higher after a pass with room to spare.
    pub fn confirm(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<Option<Confirmed>> {
        let (mut best, mut failed_at) = (None::<Confirmed>, f64::INFINITY);
        let mut rate = self.candidate((until_s - bench.now_s()) / 2.0);
        for attempt in 0..MOST_ATTEMPTS {
            let (time_left, fewest) = (until_s - bench.now_s(), self.fewest_to_confirm() as f64);
            // Slower than this, too few requests would arrive in the time that is left.
            rate = rate.max(fewest / time_left);
            let is_news = rate < failed_at && best.is_none_or(|best| rate > 1.02 * best.rate);
            if self.is_hopeless() || time_left <= 0.0 || rate >= self.calibration.peak_rate || !is_news {
                break;
            }
            // Time is kept back for a second try, until there is something to report.
            let part = [0.5, 0.6, 0.7, 1.0][if best.is_some() { MOST_ATTEMPTS - 1 } else { attempt }];
            let (outcome, step) = self.test(bench, rate, (rate * time_left * part).max(fewest) as u64)?;
            let odds = self.odds_at(rate) * step;
            if outcome.is_some() {
                (best, rate) = (outcome, self.rate_at((odds * AIM).min(HIGHEST_ODDS)));
            } else {
                // The next try is shorter, so its bound is looser.
                (failed_at, rate) = (rate, self.rate_at(odds * 0.75).min(0.97 * rate));
            }
        }
        Ok(best)
    }

    /// A rate passes if each run holds the limit, and so does the upper bound from all their blocks.
    /// Also gives the factor on the odds that would bring that bound to the limit.
    pub fn test(
        &mut self,
        bench: &mut dyn Bench,
        rate: f64,
        arrivals: u64,
    ) -> Result<(Option<Confirmed>, f64)> {
        let mut blocks: Vec<Block> = Vec::new();
        for _ in 0..CONFIRMING_RUNS {
            let count = arrivals.div_ceil(CONFIRMING_RUNS as u64).min(MOST_ARRIVALS);
            let (probe, latencies) = self.probe(bench, Stage::Confirm, rate, count)?;
            if !probe.held {
                return Ok((
                    None,
                    if probe.saturated { 1.0 / LONGEST_STEP } else { self.step(probe.latency_ns) },
                ));
            }
            blocks.extend(blocks_of(&latencies, BLOCKS_A_RUN));
        }
        let tail = Tail::of(&blocks);
        let upper_bound_ns = tail.bounds(self.slo.quantile()).map_or(u64::MAX, |bounds| bounds.high);
        let confirmed = Confirmed { rate, latency_ns: tail.quantile(self.slo.quantile()), upper_bound_ns };
        Ok(((upper_bound_ns <= self.slo.limit_ns).then_some(confirmed), self.step(upper_bound_ns)))
    }
}
