//! The result of a capacity search. Its fields are the keys of the JSON; rates are in items a second.

use std::fmt::{self, Display, Formatter};
use std::ops::Deref;

use accelrig_core::document::{Execution, ModelId, Versions, nan_if_null};
use accelrig_core::units::plural;
use serde::{Deserialize, Serialize};

use crate::capacity::{Agreement, Fleet, Probe, Stalls};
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
    /// Of the most demanding workload, if there are several.
    #[serde(flatten)]
    pub answer: Answer,
    /// One for each combination of the swept dimensions that are not the batch; empty if none is swept.
    #[serde(default)]
    pub workloads: Vec<WorkloadAnswer>,
    pub demand: Option<f64>,
    pub headroom: f64,
    pub price_per_hour: Option<f64>,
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

/// What one device can do for one workload.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// Null where no rate was confirmed.
    pub max_rate: Option<f64>,
    /// The limit's percentile at that rate, and its upper confidence bound.
    pub latency_ns: Option<u64>,
    pub upper_bound_ns: Option<u64>,
    /// Why there is no rate.
    pub reason: Option<String>,
    /// The least budget worth trying, where this one was too short to tell.
    pub budget_needed_s: Option<f64>,
    pub best: Option<Tuning>,
    /// The simulation's, with no margin. It is 0 if no rate holds, and null if the search was cut short.
    #[serde(default)]
    pub predicted_rate: Option<f64>,
    /// Whether the stalls leave no rate, so that the prediction is that without them.
    #[serde(default)]
    pub prediction_omits_stalls: bool,
    #[serde(default)]
    pub agreement: Option<Agreement>,
    #[serde(default)]
    pub stalls: Option<Stalls>,
    /// Of the anchor input's elements in the trials, the part that was padding.
    #[serde(default)]
    pub padding_share: Option<f64>,
    /// The part of a trace's arrivals that the device was sent, in the setting that was confirmed or tried last.
    pub trace_replayed: Option<f64>,
    /// Whether bursts of the trace that were only simulated set `max_rate`.
    #[serde(default)]
    pub capped_by_trace: bool,
    pub devices_needed: Option<u64>,
    #[serde(default)]
    pub fleet: Option<Fleet>,
    pub cost_per_million_items: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkloadAnswer {
    /// As `--dim` takes them.
    pub dims: Vec<String>,
    #[serde(flatten)]
    pub answer: Answer,
}

impl Deref for CapacityReport {
    type Target = Answer;

    fn deref(&self) -> &Answer {
        &self.answer
    }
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

    /// `rows` are the probes of the workload that the answer is for.
    pub(super) fn set_frontier(&mut self, mut rows: Vec<ProbeRow>) {
        // A probe that nothing beats in both rate and latency. Of those at one rate, the slowest stands for all.
        rows.retain(|row| row.probe.arrivals > 0);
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
