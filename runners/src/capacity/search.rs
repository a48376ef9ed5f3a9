//! Finds the highest rate that holds a latency limit. It sees the device and the clock only through [`Bench`].

use accelrig_feeds::Result;

use super::aim::Aim;
use super::trial::{BLOCKS_A_RUN, Bench, Calibration, Probe, Run, Stage};
use super::verdict::{Confirmed, FEWEST_RUNS, bounded, highest_confirmed, may_be_steady};
use crate::confidence::{samples_needed, student_t};
use crate::gate::Slo;
use crate::load::Load;

const EXPLORING_PROBES: usize = 4;
const CONFIRMING_RUNS: usize = 12;
/// The verdict is first asked for after this many.
const FIRST_LOOK: usize = 8;
/// Bounds the memory that a run's latencies take.
const MOST_ARRIVALS: u64 = 200_000;
const FEWEST_ARRIVALS: u64 = 20;
/// A new attempt aims at no more than this part of the waits of the last.
const STEP_DOWN: f64 = 0.9;
/// How far over the limit, in waiting time, a bound may be and still come under it on twice the runs.
const SLACK: f64 = 0.35;
/// The rate follows the aim only when that has moved the waits by more than this factor.
const LEAST_MOVE: f64 = 1.18;

/// Why no rate was confirmed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// Requests take longer than the limit even without waiting.
    Limit,
    /// Every probe missed the limit, down to this rate.
    NoneHeld(f64),
    /// There were too few requests to tell. It takes a budget of this many seconds, or more.
    Budget(f64),
}

pub struct Search {
    slo: Slo,
    calibration: Calibration,
    load: Load,
    aim: Aim,
    /// For each probe, the part of its requests whose service alone broke the limit.
    too_slow: Vec<f64>,
    pub probes: Vec<Probe>,
}

impl Search {
    /// The rate of `load` is ignored.
    pub fn new(slo: Slo, calibration: Calibration, load: Load) -> Self {
        Self {
            slo,
            calibration,
            load,
            aim: Aim::new(slo, calibration),
            too_slow: Vec::new(),
            probes: Vec::new(),
        }
    }

    /// Whether the service time alone breaks the limit: always, or in all probes by more than they differ.
    pub fn is_hopeless(&self) -> bool {
        let count = self.too_slow.len() as f64;
        let mean = self.too_slow.iter().sum::<f64>() / count;
        let variance = self.too_slow.iter().map(|share| (share - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let least = || mean - student_t(self.too_slow.len() - 1) * (variance / count).sqrt();
        self.calibration.fastest_ns > self.slo.limit_ns || count >= 3.0 && least() > 1.0 - self.slo.quantile()
    }

    /// Where the percentile is expected to meet the limit, without any confidence; `None` if it was over the
    /// limit in every probe.
    pub fn estimate(&self) -> Option<f64> {
        let is_within = |probe: &Probe| probe.arrivals > 0 && probe.latency_ns <= self.slo.limit_ns;
        self.probes.iter().any(is_within).then(|| self.aim.rate())
    }

    /// Each probe has a schedule that no earlier one had.
    fn run(&mut self, bench: &mut dyn Bench, stage: Stage, rate: f64, count: u64) -> Result<Run> {
        (self.load.rate, self.load.round) = (rate, self.load.round + 1);
        let trial = bench.offer(&self.load, count.min(MOST_ARRIVALS))?;
        Ok(Run::new(trial, stage, &self.load, self.slo, &self.calibration))
    }

    fn probe(&mut self, bench: &mut dyn Bench, stage: Stage, rate: f64, count: u64) -> Result<Run> {
        let run = self.run(bench, stage, rate, count)?;
        self.aim.learn(&self.load, &run);
        self.probes.push(run.probe);
        self.too_slow.push(run.too_slow);
        Ok(run)
    }

    /// Looks for the rate at which the percentile meets the limit.
    pub fn explore(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<()> {
        for left in (1..=EXPLORING_PROBES).rev() {
            let (rate, time_left) = (self.aim.rate(), until_s - bench.now_s());
            let count = ((rate * time_left / left as f64) as u64).max(FEWEST_ARRIVALS);
            if self.is_hopeless() || count as f64 / rate > time_left * 1.01 {
                break;
            }
            self.probe(bench, Stage::Explore, rate, count)?;
        }
        Ok(())
    }

    /// The arrivals that a confirmation cannot do without.
    fn fewest_to_confirm(&self) -> u64 {
        samples_needed(self.slo.quantile()).max(FIRST_LOOK as u64 * FEWEST_ARRIVALS)
    }

    /// Runs on fresh schedules, a little under the expected limit, until they confirm a rate.
    pub fn confirm(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<Option<Confirmed>> {
        // An attempt is the runs from `first` on. One that cannot succeed gives way to another at a lower rate.
        let (mut runs, mut first, mut ceiling) = (Vec::<Run>::new(), 0, f64::INFINITY);
        while runs.len() < CONFIRMING_RUNS && !self.is_hopeless() {
            let (time_left, runs_left) = (until_s - bench.now_s(), CONFIRMING_RUNS - runs.len());
            let seconds = time_left / runs_left as f64;
            if runs_left >= FEWEST_RUNS && self.is_lost(&runs[first..], runs_left) {
                (first, ceiling) = (runs.len(), self.under(&runs[first..], runs_left));
            }
            // The last runs are held back for a last attempt.
            let planned = (CONFIRMING_RUNS - first).saturating_sub(FEWEST_RUNS).max(FEWEST_RUNS);
            let arrivals = (self.aim.rate() * seconds).min(MOST_ARRIVALS as f64);
            let candidate = self.aim.candidate(planned, arrivals).min(ceiling);
            let is_near = |rate: &f64| {
                (self.aim.scaled(*rate, 1.0 / LEAST_MOVE)..self.aim.scaled(*rate, LEAST_MOVE))
                    .contains(&candidate)
            };
            let rate = runs[first..].last().map(|run| run.probe.rate).filter(is_near).unwrap_or(candidate);
            // Slower than this, too few requests would arrive in the time that is left.
            let missing =
                self.fewest_to_confirm().saturating_sub(runs.iter().map(|it| it.probe.arrivals).sum());
            let rate = rate.max(missing as f64 / time_left).max(BLOCKS_A_RUN as f64 / seconds);
            if time_left <= 0.0 || rate >= self.calibration.peak_rate {
                break;
            }
            runs.push(self.probe(bench, Stage::Confirm, rate, (rate * seconds).ceil() as u64)?);
            if runs.len() >= FIRST_LOOK
                && let Some(confirmed) = highest_confirmed(self.slo, &runs)
            {
                return Ok(Some(confirmed));
            }
        }
        Ok(highest_confirmed(self.slo, &runs))
    }

    /// Whether more runs are unlikely to save an attempt.
    fn is_lost(&self, attempt: &[Run], runs_left: usize) -> bool {
        let (runs, spare): (Vec<_>, _) = (attempt.iter().collect(), runs_left - FEWEST_RUNS);
        if !may_be_steady(&runs, spare) {
            return true;
        }
        let room_used = |latency_ns| self.aim.excess(latency_ns) / self.aim.excess(self.slo.limit_ns);
        // Bounding many latencies takes time from the budget, so it is left out where they are far from the limit.
        runs.iter().any(|run| room_used(run.probe.latency_ns) > 0.25)
            && bounded(self.slo, &runs)
                .is_some_and(|(_, high)| room_used(high) > 1.0 + SLACK * spare as f64 / runs.len() as f64)
    }

    /// The highest rate worth trying after a lost attempt.
    fn under(&self, attempt: &[Run], runs_left: usize) -> f64 {
        // The last attempt has to succeed, even on a host that has become much busier.
        let part = if runs_left == FEWEST_RUNS { 0.5 } else { 0.75 };
        let under = |Run { probe, utilisation, .. }: &Run| match probe.saturated {
            true => part * probe.rate / utilisation.max(1.0),
            false => self.aim.scaled(probe.rate, STEP_DOWN),
        };
        attempt.iter().map(under).fold(f64::INFINITY, f64::min)
    }

    /// For a search that confirmed nothing in `seconds`.
    pub fn obstacle(&self, seconds: f64) -> Obstacle {
        if self.is_hopeless() {
            return Obstacle::Limit;
        }
        // Bounds are loose on the fewest requests, and the runs stay well under the estimate.
        let needed_s = 5.0 * self.fewest_to_confirm() as f64 / self.aim.rate();
        let has_missed_throughout = self.probes.len() >= FIRST_LOOK && self.estimate().is_none();
        match self.probes.iter().map(|probe| probe.rate).reduce(f64::min) {
            Some(lowest) if has_missed_throughout => Obstacle::NoneHeld(lowest),
            _ => Obstacle::Budget(needed_s.max(2.0 * seconds).ceil()),
        }
    }

    /// Whether a confirmation that never moves from `rate` passes at any of its looks.
    #[cfg(test)]
    pub fn ever_passes(&mut self, bench: &mut dyn Bench, rate: f64, arrivals: u64) -> bool {
        let count = arrivals / CONFIRMING_RUNS as u64;
        let runs: Vec<_> =
            (0..CONFIRMING_RUNS).flat_map(|_| self.run(bench, Stage::Confirm, rate, count)).collect();
        (FIRST_LOOK..=CONFIRMING_RUNS).any(|done| highest_confirmed(self.slo, &runs[..done]).is_some())
    }
}
