//! Which rate the trials confirm. All of the search's confidence comes from here.
//!
//! A short trial's late share is mostly the luck of its arrivals. So each has a twin, simulated on the same arrivals,
//! and the difference between the two corrects a long simulation.

use serde::{Deserialize, Serialize};

use super::model::{MOST_UTILISATION, Model, highest};
use super::queue::{count_over, first_of, share_over};
use super::service::BLOCKS;
use super::trial::Run;
use crate::confidence::{mean_and_error, samples_needed};

/// In percent.
pub const CONFIDENCE: u32 = 95;
/// Student's t at that confidence, for 16 blocks.
const T: f64 = 1.753;
const BLOCKS_A_RUN: usize = 2;
const TWINS: u64 = 3;
/// The least doubt about the device's speed. A trace's long bursts turn a small error into a long wait.
const SPEED_DOUBT: [f64; 2] = [0.01, 0.05];
/// How far the answer may lie above the highest rate that was tried.
const FURTHEST_BEYOND: f64 = 1.08;
const MOST_SCALE: f64 = 1.5;
const BISECTIONS: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub struct Confirmed {
    pub rate: f64,
    pub latency_ns: u64,
    pub upper_bound_ns: u64,
    /// Whether one trial was left out, for a stall.
    pub set_aside: bool,
    /// Whether bursts of a trace that no trial replayed set the rate.
    pub is_capped: bool,
}

/// The confirming trials beside their simulation, on the same arrivals.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Agreement {
    pub arrivals: u64,
    /// The shares of them that took longer than the limit.
    pub late_measured: f64,
    pub late_simulated: f64,
    /// `max_rate` over `predicted_rate`.
    pub confirmed_share: Option<f64>,
}

pub struct Evidence<'a> {
    model: &'a Model<'a>,
    /// Each trial's latencies, and those of its twins.
    trials: Vec<(&'a [u64], Vec<Vec<u64>>)>,
    arrivals: u64,
    highest_tried: f64,
}

/// How much slower than measured the device may well be.
pub fn slowdown(model: &Model) -> f64 {
    let least = SPEED_DOUBT[usize::from(model.setting.load.arrivals.trace().is_some())];
    // Where the service time nearly fills the limit, the margin must not take all the room to wait.
    let room = (model.setting.slo.limit_ns as f64 / model.service_ns().max(1) as f64 - 1.0) / 2.0;
    1.0 + (if room > 0.0 { least.min(room) } else { least }).max(T * model.service.speed_error)
}

impl<'a> Evidence<'a> {
    /// A trial that was cut short lacks its worst latencies, so only its service times count.
    pub fn new(model: &'a Model<'a>, runs: impl Iterator<Item = &'a Run>) -> Self {
        let runs = Vec::from_iter(runs.filter(|run| run.confirming().is_some_and(|it| !it.saturated)));
        let twins = |run: &'a Run| {
            let twin = |number| {
                model
                    .run(
                        first_of(&run.load, run.latencies.len() as u64),
                        &run.load,
                        (1, 1.0),
                        1 + run.load.round * TWINS + number,
                    )
                    .0
            };
            (&run.latencies[..], (0..TWINS).map(twin).collect())
        };
        Self {
            model,
            trials: runs.iter().map(|run| twins(run)).collect(),
            arrivals: runs.iter().map(|run| run.latencies.len() as u64).sum(),
            highest_tried: runs.iter().map(|run| run.load.rate).fold(0.0, f64::max),
        }
    }

    /// The share over `limit_ns` in the twins, how much greater it was in the trials, and the error of that.
    fn excess(&self, limit_ns: u64) -> [f64; 3] {
        let (mut blocks, mut simulated) = (Vec::new(), 0.0);
        for (real, twins) in &self.trials {
            for block in 0..BLOCKS_A_RUN {
                let part = block * real.len() / BLOCKS_A_RUN..(block + 1) * real.len() / BLOCKS_A_RUN;
                let in_twins =
                    twins.iter().map(|twin| count_over(&twin[part.clone()], limit_ns)).sum::<f64>()
                        / TWINS as f64;
                blocks.push([count_over(&real[part.clone()], limit_ns) - in_twins, part.len() as f64]);
                simulated += in_twins;
            }
        }
        let [mean, error] = mean_and_error(&blocks);
        [simulated / self.arrivals.max(1) as f64, mean, error]
    }

    /// The long-run share over `limit_ns`, and its upper bound, from simulations at the usual and the doubted speed.
    fn share(
        &self,
        [usual, slow]: &[Vec<u64>; 2],
        limit_ns: u64,
        [simulated, excess, error]: [f64; 3],
    ) -> [f64; 2] {
        let allowed = self.model.setting.allowed();
        let blocks =
            usual.chunks(usual.len().div_ceil(BLOCKS)).map(|it| [count_over(it, limit_ns), it.len() as f64]);
        let [long, own_error] = mean_and_error(&Vec::from_iter(blocks));
        // A whole trace is no sample.
        let own_error = if self.model.setting.load.arrivals.trace().is_some() { 0.0 } else { own_error };
        // The trials ran at other rates, or on calmer or wilder arrivals. Calm ones can excuse only so much.
        let scale = ((long + allowed / 10.0) / (simulated + allowed / 10.0)).min(MOST_SCALE);
        let estimate = (long + scale * excess).max(long / 2.0);
        // Were the share at the limit, it would scatter more than it did.
        let widening = (allowed / estimate).clamp(1.0, 4.0).sqrt();
        let unseen = 3.0 / self.arrivals as f64;
        let doubts = [
            T * widening * scale * error,
            T * own_error,
            (share_over(slow, limit_ns) - long).max(0.0),
            unseen,
        ];
        [estimate, estimate + doubts.iter().map(|it| it * it).sum::<f64>().sqrt()]
    }

    fn simulated(&self, rate: f64) -> [Vec<u64>; 2] {
        [1.0, slowdown(self.model)].map(|factor| self.model.latencies(rate, factor))
    }

    /// The highest rate, up to `most`, whose bound is within the limit.
    pub fn highest_rate(&self, most: f64) -> Option<f64> {
        let (setting, model) = (self.model.setting, self.model);
        if self.arrivals < samples_needed(setting.slo.quantile()) || self.trials.len() < 2 {
            return None;
        }
        let (limit_ns, excess) = (setting.slo.limit_ns, self.excess(setting.slo.limit_ns));
        let top = most
            .min(FURTHEST_BEYOND * self.highest_tried)
            .min(MOST_UTILISATION * model.peak / slowdown(model));
        highest(top, BISECTIONS, |rate| {
            self.share(&self.simulated(rate), limit_ns, excess)[1] <= setting.allowed()
        })
    }

    /// For a rate that is confirmed.
    pub fn describe(&self, rate: f64) -> Confirmed {
        let (setting, simulated) = (self.model.setting, self.simulated(rate));
        let lowest = |which: usize, mut high: u64| {
            let mut low = 0;
            while high - low > high / 500 + 1 {
                let middle = low + (high - low) / 2;
                let is_within =
                    self.share(&simulated, middle, self.excess(middle))[which] <= setting.allowed();
                (low, high) = if is_within { (low, middle) } else { (middle, high) };
            }
            high
        };
        let (limit_ns, upper_bound_ns) = (setting.slo.limit_ns, lowest(1, setting.slo.limit_ns));
        let whole = setting.load.arrivals.trace().map(|_| share_over(&simulated[1], limit_ns));
        let is_capped =
            whole.is_some_and(|late| late > setting.allowed() / 4.0 && late > 4.0 * self.excess(limit_ns)[0]);
        Confirmed { rate, latency_ns: lowest(0, upper_bound_ns), upper_bound_ns, set_aside: false, is_capped }
    }

    pub fn agreement(&self) -> Option<Agreement> {
        let [late_simulated, excess, _] = self.excess(self.model.setting.slo.limit_ns);
        let late_measured = (late_simulated + excess).max(0.0);
        (self.arrivals > 0).then_some(Agreement {
            arrivals: self.arrivals,
            late_measured,
            late_simulated,
            confirmed_share: None,
        })
    }
}
