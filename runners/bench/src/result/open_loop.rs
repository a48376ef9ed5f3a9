//! What an open-loop run adds to a benchmark's result.

use accelrig_core::document::nan_if_null;
use accelrig_core::units::{significant, time};
use serde::{Deserialize, Serialize};

use crate::load::Load;
use crate::measure::{Distribution, Figures, Pacing};
use crate::result::Times;

/// A run is behind if it outlasts its schedule by this part of it, and by many service times.
const BEHIND: f64 = 0.1;
const BEHIND_SERVICE_TIMES: f64 = 20.0;
const BEHIND_NS: f64 = 50e6;
/// Batches that are filled this far on average cannot take more.
const FULL: f64 = 0.9;
const LATE_NS: u64 = 1_000_000;

/// Rates are in requests a second.
#[derive(Clone, Serialize, Deserialize)]
pub struct OpenLoop {
    pub arrivals: String,
    pub offered_rate: f64,
    #[serde(deserialize_with = "nan_if_null")]
    pub achieved_rate: f64,
    /// The part of the streams' time that the offered rate needs; of the busiest, for several devices.
    #[serde(deserialize_with = "nan_if_null")]
    pub utilisation: f64,
    pub saturated: bool,
    /// Whether a timed run ended with requests that were due but unsent.
    pub backlog_dropped: bool,
    pub generator_late_ns: Times,
    pub generator_late_histogram: Distribution,
}

impl OpenLoop {
    pub fn new(load: &Load, pacing: &Pacing, figures: &Figures, streams: usize) -> Self {
        let (service_ns, schedule_ns) = (figures.service.mean(), pacing.schedule_ns as f64);
        // A part of a trace has a rate of its own.
        let is_part = load
            .arrivals
            .trace()
            .is_some_and(|it| (figures.requests() + 1) * load.share.count <= it.arrivals());
        let offered_rate = match is_part && schedule_ns > 0.0 && !pacing.gave_up {
            true => figures.requests().saturating_sub(1) as f64 * 1e9 / schedule_ns,
            false => load.own_rate(),
        };
        let busy_ns = load
            .batching
            .map_or(service_ns, |_| figures.batches.service_ns as f64 / figures.requests() as f64);
        let utilisation = offered_rate * busy_ns / 1e9 / streams as f64;
        // A device that is always busy with part-filled batches still has room.
        let has_room = load.batching.is_some_and(|it| {
            (figures.requests() as f64) < FULL * (figures.batches.count * it.size as u64) as f64
        });
        let behind_ns = figures.elapsed_ns as f64 - schedule_ns;
        let is_behind =
            behind_ns > (BEHIND * schedule_ns).max(BEHIND_SERVICE_TIMES * service_ns).max(BEHIND_NS);
        Self {
            arrivals: load.arrivals.name().into(),
            offered_rate,
            achieved_rate: figures.requests() as f64 / figures.elapsed_s(),
            utilisation,
            saturated: utilisation >= 1.0 && !has_room || is_behind || pacing.gave_up,
            backlog_dropped: pacing.gave_up,
            generator_late_ns: Times::of(&pacing.lateness),
            generator_late_histogram: pacing.lateness.clone(),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.offered_rate += other.offered_rate;
        self.utilisation = self.utilisation.max(other.utilisation);
        self.saturated |= other.saturated;
        self.backlog_dropped |= other.backlog_dropped;
        self.generator_late_histogram.add(&other.generator_late_histogram);
        self.generator_late_ns = Times::of(&self.generator_late_histogram);
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let saturated = self.saturated.then(|| {
            let [offered, achieved] = [self.offered_rate, self.achieved_rate].map(|rate| significant(rate, 3));
            format!(
                "the device is saturated: {offered} requests a second were offered and {achieved} achieved, so \
                 latency grows with the length of the run; lower --rate"
            )
        });
        let dropped = self.backlog_dropped.then(|| {
            "the backlog was not worked off: the requests left unsent would have waited longer still".into()
        });
        let late = self.generator_late_ns.p99.filter(|&late| late > LATE_NS).map(|late| {
            let late = time(late as f64);
            format!("the generator sent 1% of the requests {late} or more late, which counts as latency; free a core")
        });
        [saturated, dropped, late].into_iter().flatten()
    }
}
