//! The result of a benchmark or a run, in parts by subject.

use std::collections::BTreeMap;

use accelrig_core::document::{Execution, ModelId, Versions, nan_if_null};
use serde::{Deserialize, Serialize};

use super::{Accuracy, OpenLoop, StageMeans, Times};
use crate::confidence::{Bounds, PERCENTILES, samples_needed};
use crate::gate::{BaselineVerdict, Gates, Slo, SloVerdict};
use crate::measure::{Distribution, Feeding, Settling, TimeSlice};
use crate::ranks::{Rank, Written};
use crate::verify::Check;

/// Its fields, and those of its flattened parts, are the keys of the JSON.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BenchReport {
    #[serde(flatten)]
    pub setup: Setup,
    #[serde(flatten)]
    pub throughput: Throughput,
    #[serde(flatten)]
    pub latency: Latency,
    #[serde(flatten)]
    pub steadiness: Steadiness,
    #[serde(flatten)]
    pub startup: Startup,
    #[serde(flatten)]
    pub checks: Checks,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_loop: Option<OpenLoop>,
    pub warnings: Vec<String>,
    pub window: Window,
    pub histograms: Histograms,
    /// Empty in a merged result, whose parts have their own.
    #[serde(default, rename = "course")]
    pub time_series: Vec<TimeSlice>,
    #[serde(flatten)]
    pub sharing: Sharing,
}

/// What ran, where, and how it was fed.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup {
    pub versions: Versions,
    pub model: ModelId,
    pub seed: u64,
    pub device: String,
    pub hardware: Option<String>,
    pub precision: String,
    pub quantised: bool,
    #[serde(flatten)]
    pub execution: Execution,
    pub feeding: Feeding,
    /// `runtime` or `adapter`.
    pub fed_by: String,
    pub streams: usize,
    pub threads: Option<usize>,
    pub inflight: usize,
    pub warmup: u64,
    pub inputs: Vec<Input>,
    pub anchor: Option<String>,
    /// Of the first request; `items` is the total.
    pub batch: u64,
    /// What was done to the feed's images.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preprocessing: Option<String>,
}

/// How much was done, and whether that was all.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Throughput {
    pub requests: u64,
    pub items: u64,
    pub failed: u64,
    pub complete: bool,
    pub error: Option<String>,
    pub elapsed_s: f64,
    #[serde(deserialize_with = "nan_if_null")]
    pub items_per_sec: f64,
    #[serde(deserialize_with = "nan_if_null")]
    pub requests_per_sec: f64,
    /// Of the anchor input's elements that were run, the part that was padding.
    #[serde(default)]
    pub padding_share: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batching: Option<BatchingSummary>,
}

/// The batches that were formed from single items.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BatchingSummary {
    pub max_delay_ns: u64,
    pub buckets: Vec<usize>,
    /// Whether each ran at its full size, however few items it held.
    pub padded_to_full: bool,
    pub batches: u64,
    pub mean_items: f64,
}

/// Latency is waiting plus service. Overhead is the harness's own time for each request.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Latency {
    pub latency_ns: Times,
    /// By percentile; null where the run was too short.
    pub latency_bounds_ns: BTreeMap<String, Option<Bounds>>,
    pub waiting_ns: Times,
    pub service_ns: Times,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stages_ns: Option<StageMeans>,
    pub unsupported_percentiles: Vec<String>,
    #[serde(deserialize_with = "nan_if_null")]
    pub overhead_ns: f64,
}

/// Whether the speed held over the run.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Steadiness {
    pub window_requests_per_sec: Vec<f64>,
    pub unstable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until_stable: Option<Settling>,
}

/// The cost of getting ready.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Startup {
    pub load_s: f64,
    /// Where compilations are cached: the load that compiled, now or earlier, and this one if it did not.
    pub cold_load_s: Option<f64>,
    pub cached_load_s: Option<f64>,
    pub first_request_ns: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
}

/// Each is present only if it was asked for.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checks {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Accuracy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<BaselineVerdict>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slo: Vec<SloVerdict>,
}

/// For one of several ranks, or for a result that was merged from ranks or devices.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sharing {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<Rank>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed_share: Option<FeedShare>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Written>,
    /// A rank's nanoseconds since its start, and the items done by then.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub progress: Vec<(u64, u64)>,
    /// Of a merged result: the time in which all parts ran, which its throughput covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap_s: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<BenchReport>,
}

/// When the measurement ran, by the host's wall clock.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Window {
    pub start_unix_s: f64,
    pub end_unix_s: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Histograms {
    pub latency: Distribution,
    pub waiting: Distribution,
    pub service: Distribution,
}

/// Where a rank's requests begin among those `of` all ranks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FeedShare {
    pub first: u64,
    pub of: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub dtype: String,
    /// Null for a size that differs between requests.
    pub shape: Option<Vec<Option<usize>>>,
}

impl BenchReport {
    /// A run that ended early is not judged; it fails for its own reason.
    #[doc(hidden)]
    pub fn judge(&mut self, gates: &Gates) {
        if !self.throughput.complete {
            return;
        }
        let saturated = self.open_loop.as_ref().is_some_and(|load| load.saturated);
        let judge =
            |slo: &Slo| slo.judge(&self.histograms.latency, &self.latency.latency_bounds_ns, saturated);
        self.checks.slo = gates.slos.iter().map(judge).collect();
        self.warnings.extend(self.checks.slo.iter().filter_map(SloVerdict::doubt));
        if let Some(baseline) = &gates.baseline {
            let now = serde_json::to_value(&*self).unwrap_or_default();
            self.checks.baseline = Some(baseline.compare(&now, &mut self.warnings));
        }
    }

    /// Works out the figures that follow from the histograms.
    pub(super) fn summarise(&mut self) {
        let Histograms { latency, waiting, service } = &self.histograms;
        [self.latency.latency_ns, self.latency.waiting_ns, self.latency.service_ns] =
            [latency, waiting, service].map(Times::of);
        self.throughput.requests = latency.count();
        let unsupported =
            PERCENTILES.iter().filter(|(_, quantile)| self.throughput.requests < samples_needed(*quantile));
        self.latency.unsupported_percentiles = unsupported.map(|(name, _)| (*name).to_owned()).collect();
    }

    /// Whether every check that was asked for passed.
    pub fn passed(&self) -> bool {
        self.checks.check.iter().chain(&self.checks.verify).all(Check::passed)
            && self.checks.slo.iter().all(|slo| slo.met)
            && self.checks.baseline.as_ref().is_none_or(|baseline| !baseline.regressed)
            && self.sharing.parts.iter().all(Self::passed)
    }

    pub fn runtime(&self) -> &str {
        &self.setup.versions.runtime
    }

    /// What this result is called as part `index` of a merged one.
    pub fn title(&self, index: usize) -> String {
        format!(
            "{} {index} ({})",
            if self.sharing.rank.is_some() { "rank" } else { "device" },
            self.setup.device
        )
    }

    pub fn is_unsupported(&self, percentile: &str) -> bool {
        self.latency.unsupported_percentiles.iter().any(|name| name == percentile)
    }
}
