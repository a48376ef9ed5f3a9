//! What the search sees of a device, and what one trial says on its own.

use accelrig_feeds::Result;
use serde::{Deserialize, Serialize};

use super::calibration::Calibration;
use super::miss::Miss;
use super::queue::quantile_of;
use crate::confidence::{Block, blocks_of};
use crate::gate::Slo;
use crate::load::Load;

pub const BLOCKS_A_RUN: usize = 5;

pub trait Bench {
    /// Offers the first `count` arrivals of `load`.
    fn offer(&mut self, load: &Load, count: u64) -> Result<Trial>;

    fn now_s(&self) -> f64;
}

pub struct Trial {
    /// In order of completion.
    pub latencies: Vec<u64>,
    pub mean_service_ns: f64,
    /// The part of the requests whose service alone took longer than the limit.
    pub too_slow: f64,
    /// Whether the backlog grew so long that the trial was cut short.
    pub gave_up: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Explore,
    Confirm,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Probe {
    #[serde(default)]
    pub stage: Stage,
    pub rate: f64,
    pub arrivals: u64,
    /// At the limit's percentile.
    pub latency_ns: u64,
    /// Arrivals that took longer than the limit.
    #[serde(default)]
    pub violations: u64,
    pub saturated: bool,
    /// Whether this run alone was within the limit, and not saturated.
    pub held: bool,
}

pub struct Run {
    pub probe: Probe,
    /// As scheduled.
    pub seconds: f64,
    pub utilisation: f64,
    pub too_slow: f64,
    pub gave_up: bool,
    pub blocks: Vec<Block>,
    /// `None` if the run held the limit.
    pub miss: Option<Miss>,
}

impl Run {
    pub fn new(trial: Trial, stage: Stage, load: &Load, slo: Slo, calibration: &Calibration) -> Self {
        let Trial { latencies, mean_service_ns, too_slow, gave_up } = trial;
        let (rate, arrivals) = (load.rate, latencies.len() as u64);
        let (blocks, seconds) = (blocks_of(&latencies, BLOCKS_A_RUN), arrivals.max(1) as f64 / rate);

        // Any limit holds for a while under a growing backlog, so the latencies alone cannot be trusted.
        let utilisation =
            rate * (mean_service_ns + calibration.overhead_ns) / 1e9 / calibration.width() as f64;
        let latency_ns = quantile_of(&mut latencies.clone(), slo.quantile());
        let violations = latencies.iter().filter(|&&latency| latency > slo.limit_ns).count() as u64;
        let saturated = gave_up || utilisation >= 1.0;
        let held = !saturated && arrivals > 0 && latency_ns <= slo.limit_ns;
        let probe = Probe { stage, rate, arrivals, latency_ns, violations, saturated, held };
        let miss = (!held).then(|| Miss::new(&latencies, latency_ns, load, slo, calibration));
        Self { probe, seconds, utilisation, too_slow, gave_up, blocks, miss }
    }

    /// Whether it missed the limit in a way that `rate` would not cure.
    pub fn counts_against(&self, rate: f64) -> bool {
        self.miss.as_ref().is_some_and(|miss| !miss.is_explained_at(rate))
    }
}
