//! The result of a capacity search. Its fields are the keys of the JSON; rates are in items a second.

use std::fmt::{self, Display, Formatter};

use accelrig_core::document::{Execution, ModelId, Versions, nan_if_null};
use accelrig_core::units::plural;
use serde::{Deserialize, Serialize};

use crate::capacity::Probe;
use crate::gate::Slo;
use crate::verify::Check;

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CapacityReport {
    pub versions: Versions,
    pub model: ModelId,
    pub seed: u64,
    pub device: String,
    pub precision: String,
    #[serde(flatten)]
    pub execution: Execution,
    pub arrivals: String,
    pub max_batch_delay_ns: Option<u64>,
    pub slo: Slo,
    /// For one device; null where no rate was confirmed.
    pub max_rate: Option<f64>,
    /// The limit's percentile at that rate, and its upper confidence bound.
    pub latency_ns: Option<u64>,
    pub upper_bound_ns: Option<u64>,
    /// Why there is no rate.
    pub reason: Option<String>,
    /// The least budget worth trying, where this one was too short to tell.
    pub budget_needed_s: Option<f64>,
    pub best: Option<Tuning>,
    /// The part of a trace's arrivals that the device was sent, in the setting that was confirmed or tried last.
    pub trace_replayed: Option<f64>,
    /// Whether an ideal queue on the whole trace set `max_rate`.
    #[serde(default)]
    pub capped_by_trace: bool,
    pub demand: Option<f64>,
    pub headroom: f64,
    pub devices_needed: Option<u64>,
    pub price_per_hour: Option<f64>,
    pub cost_per_million_items: Option<f64>,
    pub settings: Vec<Candidate>,
    pub frontier: Vec<ProbeRow>,
    pub probes: Vec<ProbeRow>,
    pub model_loads: usize,
    pub budget_s: f64,
    pub elapsed_s: f64,
    pub complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Check>,
    pub warnings: Vec<String>,
}

/// One point of the sweep.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tuning {
    pub batch: u64,
    pub streams: usize,
    pub threads: Option<usize>,
    /// As `--dim` takes them.
    pub dims: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Candidate {
    #[serde(flatten)]
    pub tuning: Tuning,
    #[serde(deserialize_with = "nan_if_null")]
    pub peak_rate: f64,
    pub service_ns: u64,
    /// Unconfirmed.
    pub estimated_rate: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProbeRow {
    #[serde(flatten)]
    pub tuning: Tuning,
    #[serde(flatten)]
    pub probe: Probe,
}

impl CapacityReport {
    /// Whether the search finished, and confirmed a rate.
    pub fn passed(&self) -> bool {
        self.complete && self.max_rate.is_some()
    }

    /// Works out what follows from `max_rate` and the probes.
    pub(super) fn conclude(&mut self) {
        let usable = self.max_rate.map(|rate| rate * (1.0 - self.headroom));
        self.devices_needed = self.demand.zip(usable).map(|(demand, rate)| (demand / rate).ceil() as u64);
        // With a demand, whole devices are paid for, however little the last one does.
        let paid_rate = self.demand.zip(self.devices_needed).map(|(demand, count)| demand / count as f64);
        self.cost_per_million_items =
            self.price_per_hour.zip(paid_rate.or(usable)).map(|(price, rate)| price / (rate * 3600.0) * 1e6);

        // A probe that nothing beats in both rate and latency. Of those at one rate, the slowest stands for all.
        let mut rows: Vec<_> = self.probes.iter().filter(|row| row.probe.arrivals > 0).cloned().collect();
        let slowness = |row: &ProbeRow| (row.probe.saturated, row.probe.latency_ns);
        rows.sort_by(|a, b| b.probe.rate.total_cmp(&a.probe.rate).then(slowness(b).cmp(&slowness(a))));
        rows.dedup_by(|a, b| a.probe.rate == b.probe.rate && a.tuning == b.tuning);
        let mut lowest = u64::MAX;
        rows.retain(|ProbeRow { probe, .. }| {
            let is_unbeaten = !probe.saturated && probe.latency_ns < lowest;
            if is_unbeaten {
                lowest = probe.latency_ns;
            }
            is_unbeaten
        });
        rows.reverse();
        self.frontier = rows;
    }
}

impl Display for Tuning {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let threads = self.threads.map_or("default threads".into(), |threads| plural(threads, "thread"));
        write!(f, "batch {}, {} of {threads}", self.batch, plural(self.streams, "stream"))?;
        self.dims.iter().try_for_each(|dim| write!(f, ", {dim}"))
    }
}
