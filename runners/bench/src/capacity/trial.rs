//! What the search sees of a device, and what one trial says on its own.

use accelrig_feeds::Result;
use serde::{Deserialize, Serialize};

use super::host::Look;
use super::queue::{State, Streams, count_over, quantile_of};
use super::setting::Setting;
use crate::load::{Load, Size};
use crate::measure::Served;

pub trait Bench {
    /// Offers the first `count` arrivals of `load`.
    fn offer(&mut self, load: &Load, count: u64) -> Result<Trial>;

    fn now_s(&self) -> f64;
}

pub struct Trial {
    /// In order of completion.
    pub latencies: Vec<u64>,
    pub served: Vec<Served>,
    /// Whether the backlog grew so long that the trial was cut short.
    pub gave_up: bool,
    pub host: Vec<Look>,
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

/// One request. Its occupancy runs from when it could have begun, so it covers all that delays the next one:
/// waking up, putting the batch together and checking it.
#[derive(Clone, Copy)]
pub struct Observation {
    pub size: Size,
    pub state: State,
    pub began_ns: u64,
    pub occupancy_ns: u64,
}

pub struct Run {
    pub load: Load,
    /// `None` for a run at full speed.
    pub probe: Option<Probe>,
    pub latencies: Vec<u64>,
    pub observations: Vec<Observation>,
    pub length_ns: u64,
    pub host: Vec<Look>,
}

impl Run {
    /// `paced` is the stage, and the rate from which the device cannot keep up.
    pub fn new(trial: Trial, load: Load, setting: &Setting, paced: Option<(Stage, f64)>) -> Self {
        let Trial { latencies, mut served, gave_up, host } = trial;
        served.sort_unstable_by_key(|it| it.ticket.request);
        let mut streams = Streams::new(setting.streams);
        let observe = |request: &Served| {
            let (began_ns, state) = streams.begin(request.ready_ns);
            streams.finish(request.finished_ns.max(began_ns));
            let occupancy_ns = request.finished_ns.saturating_sub(began_ns).max(1);
            Observation { size: (setting.size_of)(request.ticket), state, began_ns, occupancy_ns }
        };
        let probe = paced.map(|(stage, peak)| {
            let (slo, arrivals) = (setting.slo, latencies.len() as u64);
            let (latency_ns, violations) = (
                quantile_of(&mut latencies.clone(), slo.quantile()),
                count_over(&latencies, slo.limit_ns) as u64,
            );
            // Any limit holds for a while under a growing backlog, so the latencies alone cannot be trusted.
            let saturated = gave_up || load.rate >= peak;
            let held = !saturated && arrivals > 0 && latency_ns <= slo.limit_ns;
            Probe { stage, rate: load.rate, arrivals, latency_ns, violations, saturated, held }
        });
        let length_ns = served.iter().map(|it| it.finished_ns).max().unwrap_or(0);
        let latencies =
            if probe.is_some_and(|it| it.stage == Stage::Confirm) { latencies } else { Vec::new() };
        Self { load, probe, latencies, observations: served.iter().map(observe).collect(), length_ns, host }
    }

    pub fn confirming(&self) -> Option<Probe> {
        self.probe.filter(|it| it.stage == Stage::Confirm)
    }
}
