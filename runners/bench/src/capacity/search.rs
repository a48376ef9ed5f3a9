//! Finds the highest rate that holds a latency limit. It sees the device and the clock only through [`Bench`].

use std::cmp::Reverse;

use accelrig_feeds::Result;

use super::aim::Aim;
use super::calibration::Calibration;
use super::miss::Miss;
use super::trial::{BLOCKS_A_RUN, Bench, Probe, Run, Stage};
use super::verdict::{Confirmed, FEWEST_RUNS, bounded, highest_confirmed, may_be_steady};
use super::whole_trace::{WholeTrace, share_covered};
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
    /// This many runs missed the limit by more than queueing explains.
    Stalls(usize),
    /// The trace has so many arrivals at one moment that even an ideal queue misses the limit at any rate.
    Bursts,
    /// Every probe missed the limit, down to this rate.
    NoneHeld(f64),
    /// There were too few requests to tell. It takes a budget of this many seconds, or more.
    Budget(f64),
}

/// The highest rate from `most` down to a quarter of it that at most one run counts against; else `most`.
fn clear_of_misses(runs: &[Run], most: f64) -> f64 {
    let mut rates = (0..14).map(|step| most * STEP_DOWN.powi(step));
    rates.find(|&rate| runs.iter().filter(|run| run.counts_against(rate)).count() <= 1).unwrap_or(most)
}

pub struct Search {
    slo: Slo,
    calibration: Calibration,
    load: Load,
    aim: Aim,
    /// For each probe, the part of its requests whose service alone broke the limit.
    too_slow: Vec<f64>,
    /// The highest rate at which an ideal queue holds the limit over the whole trace; infinite without one.
    trace_cap: f64,
    /// For each probe of a trace, its first arrival and their number.
    replayed: Vec<(u64, u64)>,
    /// The runs that missed the limit. An exploring one may count against a rate, but never for one.
    missed: Vec<Run>,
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
            trace_cap: f64::INFINITY,
            replayed: Vec::new(),
            missed: Vec::new(),
            probes: Vec::new(),
        }
    }

    /// Whether no rate can hold the limit.
    pub fn is_hopeless(&self) -> bool {
        self.is_too_slow() || self.trace_cap == 0.0
    }

    /// Whether the service time alone breaks the limit: always, or in all probes by more than they differ.
    fn is_too_slow(&self) -> bool {
        let count = self.too_slow.len() as f64;
        let mean = self.too_slow.iter().sum::<f64>() / count;
        let variance = self.too_slow.iter().map(|share| (share - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let least = || mean - student_t(self.too_slow.len() - 1) * (variance / count).sqrt();
        self.calibration.fastest_ns > self.slo.limit_ns || count >= 3.0 && least() > 1.0 - self.slo.quantile()
    }

    /// Where the percentile is expected to meet the limit, without any confidence; `None` if it was over the
    /// limit in every probe, or the search is hopeless.
    pub fn estimate(&self) -> Option<f64> {
        let is_within = |probe: &Probe| probe.arrivals > 0 && probe.latency_ns <= self.slo.limit_ns;
        (self.probes.iter().any(is_within) && !self.is_hopeless())
            .then(|| self.aim.rate().min(self.trace_cap))
    }

    /// Orders settings by their promise. Among those that never held the limit, the quickest is the likeliest to.
    pub fn merit(&self, items_per_arrival: f64) -> impl PartialOrd + use<> {
        let estimate = self.estimate().map(|rate| rate * items_per_arrival);
        (!self.is_hopeless(), estimate, Reverse(self.calibration.service_ns))
    }

    /// The part of a trace's arrivals that any probe sent to the device.
    pub fn share_replayed(&self) -> Option<f64> {
        self.load.arrivals.trace().map(|trace| share_covered(trace.arrivals(), &self.replayed))
    }

    fn whole_trace(&self) -> Option<WholeTrace> {
        WholeTrace::of(&self.load, self.slo, self.calibration, self.aim.peak())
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
        let first = self.load.arrivals.trace().map(|trace| self.load.first_of(trace));
        self.replayed.extend(first.map(|first| (first, run.probe.arrivals)));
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
            let run = self.probe(bench, Stage::Explore, rate, count)?;
            self.missed.extend(run.miss.is_some().then_some(run));
        }
        self.trace_cap = self.whole_trace().map_or(f64::INFINITY, |trace| trace.cap(self.aim.peak()));
        Ok(())
    }

    /// The arrivals that a confirmation cannot do without.
    fn fewest_to_confirm(&self) -> u64 {
        samples_needed(self.slo.quantile()).max(FIRST_LOOK as u64 * FEWEST_ARRIVALS)
    }

    /// Runs on fresh schedules, a little under the expected limit, until they confirm a rate.
    pub fn confirm(&mut self, bench: &mut dyn Bench, until_s: f64) -> Result<Option<Confirmed>> {
        let mut runs = std::mem::take(&mut self.missed);
        let confirmed = self.run_until_confirmed(bench, until_s, &mut runs);
        runs.retain(|run| run.miss.is_some());
        self.missed = runs;
        Ok(confirmed?.and_then(|confirmed| self.over_whole_trace(confirmed)))
    }

    /// The cap is checked again, since the runs may have shown the device to be slower than it first seemed.
    fn over_whole_trace(&mut self, confirmed: Confirmed) -> Option<Confirmed> {
        let Some(trace) = self.whole_trace() else { return Some(confirmed) };
        let rate = trace.cap(confirmed.rate.min(self.trace_cap));
        if rate < confirmed.rate {
            self.trace_cap = rate;
        }
        (rate > 0.0).then(|| Confirmed {
            rate,
            latency_ns: confirmed.latency_ns.max(trace.latency_ns(rate)),
            upper_bound_ns: confirmed.upper_bound_ns.max(trace.upper_bound_ns(rate)),
            is_capped: rate >= self.trace_cap,
            ..confirmed
        })
    }

    /// Adds to `runs`, which starts with the exploring runs that missed.
    fn run_until_confirmed(
        &mut self,
        bench: &mut dyn Bench,
        until_s: f64,
        runs: &mut Vec<Run>,
    ) -> Result<Option<Confirmed>> {
        let (explored, end) = (runs.len(), runs.len() + CONFIRMING_RUNS);
        // An attempt is the runs from `first` on. One that cannot succeed gives way to another at a lower rate.
        let (mut first, mut ceiling) = (explored, self.trace_cap);
        while runs.len() < end && !self.is_hopeless() {
            let (time_left, runs_left) = (until_s - bench.now_s(), end - runs.len());
            let seconds = time_left / runs_left as f64;
            if runs_left >= FEWEST_RUNS && self.is_lost(&runs[first..], runs_left) {
                ceiling = clear_of_misses(runs, self.under(&runs[first..], runs_left).min(self.trace_cap));
                first = runs.len();
            }
            // The last runs are held back for a last attempt.
            let planned = (end - first).saturating_sub(FEWEST_RUNS).max(FEWEST_RUNS);
            let arrivals = (self.aim.rate() * seconds).min(MOST_ARRIVALS as f64);
            let candidate = self.aim.candidate(planned, arrivals).min(ceiling);
            let is_near = |rate: &f64| {
                (self.aim.scaled(*rate, 1.0 / LEAST_MOVE)..self.aim.scaled(*rate, LEAST_MOVE))
                    .contains(&candidate)
            };
            let rate = runs[first..].last().map(|run| run.probe.rate).filter(is_near).unwrap_or(candidate);
            // Slower than this, too few requests would arrive in the time that is left.
            let missing = self
                .fewest_to_confirm()
                .saturating_sub(runs[explored..].iter().map(|it| it.probe.arrivals).sum());
            let rate = rate.max(missing as f64 / time_left).max(BLOCKS_A_RUN as f64 / seconds);
            if time_left <= 0.0 || rate >= self.calibration.peak_rate {
                break;
            }
            runs.push(self.probe(bench, Stage::Confirm, rate, (rate * seconds).ceil() as u64)?);
            // A stall is forgiven only once all the runs have had their chance to show another.
            if runs.len() >= explored + FIRST_LOOK
                && let Some(confirmed) = highest_confirmed(self.slo, runs)
                && confirmed.set_aside.is_none()
            {
                return Ok(Some(confirmed));
            }
        }
        Ok(highest_confirmed(self.slo, runs))
    }

    /// Whether more runs are unlikely to save an attempt.
    fn is_lost(&self, attempt: &[Run], runs_left: usize) -> bool {
        let (runs, spare): (Vec<_>, _) = (attempt.iter().collect(), runs_left - FEWEST_RUNS);
        if !may_be_steady(&runs, spare) {
            return true;
        }
        let excess = |latency_ns| self.calibration.excess(self.slo, latency_ns);
        let room_used = |latency_ns| excess(latency_ns) / excess(self.slo.limit_ns);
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
            return if self.is_too_slow() { Obstacle::Limit } else { Obstacle::Bursts };
        }
        // Bounds are loose on the fewest requests, and the runs stay well under the estimate.
        let needed_s = 5.0 * self.fewest_to_confirm() as f64 / self.aim.rate();
        let has_missed_throughout = self.probes.len() >= FIRST_LOOK && self.estimate().is_none();
        let lowest = self.probes.iter().map(|probe| probe.rate).fold(f64::INFINITY, f64::min);
        let is_stalled =
            |run: &&Run| run.counts_against(lowest) && run.miss.as_ref().is_some_and(Miss::is_partial);
        let stalled = self.missed.iter().filter(is_stalled).count();
        if stalled > 1 {
            Obstacle::Stalls(stalled)
        } else if has_missed_throughout {
            Obstacle::NoneHeld(lowest)
        } else {
            Obstacle::Budget(needed_s.max(2.0 * seconds).ceil())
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
