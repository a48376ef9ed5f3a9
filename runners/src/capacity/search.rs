//! Finds the highest rate that holds a latency limit. It sees the device and the clock only through [`Bench`].

use accelrig_feeds::Result;
use serde::Serialize;

use crate::confidence::{Block, LONGEST_BURST, Tail, blocks_of, burst_behind, samples_needed};
use crate::gate::Slo;

const EXPLORING_PROBES: usize = 4;
const CONFIRMING_RUNS: usize = 10;
/// The verdict is first asked for after this many. The runs that remain are for stepping down.
const PLANNED_RUNS: usize = 7;
const FEWEST_RUNS: usize = 2;
const BLOCKS_A_RUN: usize = 5;
/// Bounds the memory that a run's latencies take.
const MOST_ARRIVALS: u64 = 200_000;
const FEWEST_ARRIVALS: u64 = 20;
/// One probe moves the odds by no more than this factor, so that a noisy one cannot misdirect the rest.
const LONGEST_STEP: f64 = 4.0;
const HIGHEST_ODDS: f64 = 50.0;
/// The part of the room under the limit that a candidate's bound is aimed at.
const AIM: f64 = 0.95;
/// About how far a bound lies beyond its percentile, in waiting times, over the root of the bursts seen.
const LOOSENESS: f64 = 1.35;
/// The factor on the odds for each run after the planned ones.
const STEPS_DOWN: [f64; CONFIRMING_RUNS - PLANNED_RUNS] = [0.8, 0.7, 0.6];
const MISSES_ALLOWED_ONE_IN: usize = 5;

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
    /// The arrivals behind that expectation.
    evidence: f64,
    pub probes: Vec<Probe>,
}

impl Search {
    pub fn new(slo: Slo, calibration: Calibration) -> Self {
        // In heavy traffic, the wait of an M/D/c queue is exponential with this mean for odds of 1.
        let mean_wait_ns = calibration.service_ns.max(1) as f64 / 2.0 / calibration.width as f64;
        let room_ns = slo.limit_ns.saturating_sub(calibration.service_ns) as f64;
        let odds = room_ns / (mean_wait_ns * -(1.0 - slo.quantile()).ln());
        Self { slo, calibration, odds: odds.clamp(0.02, 9.0), evidence: 0.0, probes: Vec::new() }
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

    /// Each probe near the limit adds to the evidence for where that is, so their noise averages out.
    fn probe(&mut self, bench: &mut dyn Bench, stage: Stage, rate: f64, count: u64) -> Result<Run> {
        let Trial { latencies, gave_up } = bench.offer(rate, count.min(MOST_ARRIVALS))?;
        let blocks = blocks_of(&latencies, BLOCKS_A_RUN);
        let (arrivals, latency_ns) =
            (latencies.len() as u64, Tail::of(&blocks).quantile(self.slo.quantile()));
        let violations = latencies.iter().filter(|&&latency| latency > self.slo.limit_ns).count() as u64;
        let held = !gave_up && arrivals > 0 && latency_ns <= self.slo.limit_ns;
        let probe = Probe { stage, rate, arrivals, latency_ns, violations, saturated: gave_up, held };
        self.probes.push(probe.clone());

        let step = if gave_up { 1.0 / LONGEST_STEP } else { self.step(latency_ns) };
        let weight = count as f64 * if (0.4..2.5).contains(&step) { 1.0 } else { 0.3 };
        self.evidence += weight;
        let suggested = (self.odds_at(rate) * step).min(HIGHEST_ODDS);
        self.odds *= (suggested / self.odds).powf(weight / self.evidence);
        Ok(Run { probe, blocks })
    }

    /// Looks for the rate at which the percentile meets the limit.
    pub fn explore(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<()> {
        for left in (1..=EXPLORING_PROBES).rev() {
            let (rate, time_left) = (self.rate_at(self.odds), until_s - bench.now_s());
            let count = ((rate * time_left / left as f64) as u64).max(FEWEST_ARRIVALS);
            if self.is_hopeless() || count as f64 / rate > time_left * 1.01 {
                break;
            }
            self.probe(bench, Stage::Explore, rate, count)?;
        }
        // Short runs seldom meet the long bursts, so the longer ones that follow count for more.
        self.evidence /= 2.0;
        Ok(())
    }

    /// The arrivals that a confirmation cannot do without.
    pub fn fewest_to_confirm(&self) -> u64 {
        samples_needed(self.slo.quantile()).max(PLANNED_RUNS as u64 * FEWEST_ARRIVALS)
    }

    /// The rate whose upper bound is expected to be within the limit after `seconds`.
    fn candidate(&self, seconds: f64) -> f64 {
        let arrivals = (self.rate_at(self.odds) * seconds).min((PLANNED_RUNS as u64 * MOST_ARRIVALS) as f64);
        // The percentile at such a rate lies a little over half way to the limit.
        let burst =
            burst_behind(0.6 * self.excess(self.slo.limit_ns) / self.calibration.service_ns.max(1) as f64);
        let longest = burst.max(self.calibration.width as f64).min(LONGEST_BURST);
        let bursts = (arrivals * (1.0 - self.slo.quantile())).max(1.0) / longest;
        self.rate_at(self.odds * AIM / (1.0 + LOOSENESS / bursts.sqrt() + 2.5 / bursts))
    }

    /// Runs on fresh schedules, a little under the expected limit, until they confirm a rate.
    pub fn confirm(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<Option<Confirmed>> {
        let (mut runs, mut rate) = (Vec::<Run>::new(), f64::INFINITY);
        let planned_s = (until_s - bench.now_s()) * PLANNED_RUNS as f64 / CONFIRMING_RUNS as f64;
        for done in 0..CONFIRMING_RUNS {
            let (time_left, runs_left) = (until_s - bench.now_s(), (CONFIRMING_RUNS - done) as f64);
            let candidate = self.candidate(planned_s);
            if done >= PLANNED_RUNS {
                rate = self.rate_at(self.odds_at(rate) * STEPS_DOWN[done - PLANNED_RUNS]).min(candidate);
            } else if done == 0 || !(0.9..1.1).contains(&(self.odds_at(candidate) / self.odds_at(rate))) {
                rate = candidate;
            }
            // Slower than this, too few requests would arrive in the time that is left.
            let missing =
                self.fewest_to_confirm().saturating_sub(runs.iter().map(|it| it.probe.arrivals).sum());
            rate = rate.max(missing as f64 / time_left);
            if self.is_hopeless() || time_left <= 0.0 || rate >= self.calibration.peak_rate {
                break;
            }
            let count = (rate * time_left / runs_left).ceil() as u64;
            runs.push(self.probe(bench, Stage::Confirm, rate, count)?);
            if let Some(confirmed) =
                (runs.len() >= PLANNED_RUNS).then(|| self.highest_confirmed(&runs)).flatten()
            {
                return Ok(Some(confirmed));
            }
        }
        Ok(self.highest_confirmed(&runs))
    }

    /// A run at a higher rate is a harder test, so it may vouch for a lower one. Runs are chosen by their
    /// rates and never by their results, except that one which missed the limit at a lower rate counts too.
    fn highest_confirmed(&self, runs: &[Run]) -> Option<Confirmed> {
        let mut rates: Vec<_> = runs.iter().map(|run| run.probe.rate).collect();
        rates.sort_by(|a, b| b.total_cmp(a));
        rates.dedup();
        let mut ranges = (0..rates.len()).flat_map(|low| (0..=low).map(move |high| (low, high)));
        ranges.find_map(|(low, high)| {
            let counts = |run: &&Run| {
                run.probe.rate <= rates[high] && (run.probe.rate >= rates[low] || !run.probe.held)
            };
            self.judge(rates[low], &runs.iter().filter(counts).collect::<Vec<_>>())
        })
    }

    /// A rate passes if the upper bound from the blocks of all its runs is within the limit.
    fn judge(&self, rate: f64, runs: &[&Run]) -> Option<Confirmed> {
        let missed = runs.iter().filter(|run| !run.probe.held).count();
        let is_steady =
            MISSES_ALLOWED_ONE_IN * missed <= runs.len() && runs.iter().all(|run| !run.probe.saturated);
        if runs.len() < FEWEST_RUNS || !is_steady {
            return None;
        }
        let blocks: Vec<_> = runs.iter().flat_map(|run| &run.blocks).cloned().collect();
        let tail = Tail::of(&blocks);
        let upper_bound_ns = tail.bounds(self.slo.quantile())?.high;
        let confirmed = Confirmed { rate, latency_ns: tail.quantile(self.slo.quantile()), upper_bound_ns };
        (upper_bound_ns <= self.slo.limit_ns).then_some(confirmed)
    }

    /// Whether a confirmation that never moves from `rate` passes at any of its looks.
    #[cfg(test)]
    pub fn ever_passes(&mut self, bench: &mut dyn Bench, rate: f64, arrivals: u64) -> bool {
        let count = arrivals / CONFIRMING_RUNS as u64;
        let runs: Vec<_> =
            (0..CONFIRMING_RUNS).flat_map(|_| self.probe(bench, Stage::Confirm, rate, count)).collect();
        (PLANNED_RUNS..=CONFIRMING_RUNS).any(|done| self.highest_confirmed(&runs[..done]).is_some())
    }
}

struct Run {
    probe: Probe,
    blocks: Vec<Block>,
}
