//! The result of a benchmark or a real-data run. Its fields are the keys of the JSON.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::UNIX_EPOCH;

use accelrig_feeds::{Error, Result, TensorSpec};
use accelrig_ffi::{DeviceInfo, FedBy};
use serde::{Deserialize, Deserializer, Serialize};

use super::units::{significant, time};
use super::{Check, ModelId, OpenLoop, StageMeans, Versions};
use crate::confidence::{Bounds, Tail, samples_needed};
use crate::gate::{Comparison, SloVerdict};
use crate::measure::{Distribution, Ending, Feeding, Measurement, Plan, Settling, Stretch};
use crate::process;
use crate::ranks::{Rank, Written};

pub const PERCENTILES: [(&str, f64); 4] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999)];

/// What is known of a run before it starts.
#[derive(Clone)]
pub struct Setting {
    pub model: ModelId,
    pub quantised: bool,
    pub inputs: Vec<TensorSpec>,
    pub anchor: Option<String>,
    pub batch: u64,
    pub seed: u64,
    pub load_s: f64,
    pub warnings: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct BenchReport {
    pub versions: Versions,
    pub model: ModelId,
    pub seed: u64,
    pub device: String,
    pub hardware: Option<String>,
    pub precision: String,
    pub quantised: bool,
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
    pub window_requests_per_sec: Vec<f64>,
    pub unstable: bool,
    pub load_s: f64,
    pub first_request_ns: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Accuracy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_loop: Option<OpenLoop>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until_stable: Option<Settling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slo: Vec<SloVerdict>,
    pub warnings: Vec<String>,
    pub window: Window,
    pub histograms: Histograms,
    /// Empty in a merged result, whose parts have their own.
    #[serde(default)]
    pub course: Vec<Stretch>,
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
    name: String,
    dtype: String,
    /// Null for a size that differs between requests.
    shape: Option<Vec<Option<usize>>>,
}

/// All null when no request succeeded.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Times {
    pub min: Option<u64>,
    #[serde(deserialize_with = "nan_if_null")]
    pub mean: f64,
    pub p50: Option<u64>,
    pub p90: Option<u64>,
    pub p99: Option<u64>,
    pub p999: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Accuracy {
    pub output: String,
    pub items: u64,
    pub top1_correct: u64,
    /// Null where the model gives a class rather than scores.
    pub top5_correct: Option<u64>,
    /// Fractions of `items`.
    pub top1: f64,
    pub top5: Option<f64>,
}

pub(super) fn nan_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::NAN))
}

/// A benchmark's JSON, also after a shell or an editor has given it a byte-order mark or UTF-16.
pub fn read_result(path: &Path) -> Result<serde_json::Value> {
    let refusal =
        |cause: String| Error::in_file(path, cause).advice("name a file that a benchmark's --json wrote");
    let bytes = std::fs::read(path).map_err(|cause| Error::in_file(path, cause))?;
    let result: serde_json::Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|cause| refusal(format!("is not JSON: {cause}")))?;
    match (&result["kind"], &result["schema"]) {
        (kind, schema) if kind == "bench" && schema.as_f64() == Some(1.0) => Ok(result),
        (kind, schema) => {
            Err(refusal(format!("its kind is {kind} and its schema {schema}, not \"bench\" and 1")))
        }
    }
}

impl Accuracy {
    pub fn add(&mut self, other: &Self) {
        self.items = self.items.saturating_add(other.items);
        self.top1_correct = self.top1_correct.saturating_add(other.top1_correct);
        self.top5_correct = self.top5_correct.zip(other.top5_correct).map(|(a, b)| a.saturating_add(b));
        self.top1 = self.top1_correct as f64 / self.items as f64;
        self.top5 = self.top5_correct.map(|correct| correct as f64 / self.items as f64);
    }
}

impl Times {
    pub(super) fn of(times: &Distribution) -> Self {
        let known = |value| (times.count() > 0).then_some(value);
        let [p50, p90, p99, p999] = PERCENTILES.map(|(_, quantile)| known(times.quantile(quantile)));
        Self { min: known(times.min), mean: times.mean(), p50, p90, p99, p999, max: known(times.max) }
    }
}

impl BenchReport {
    pub fn new(setting: Setting, device: &DeviceInfo, plan: &Plan, measurement: &Measurement) -> Self {
        let figures = &measurement.figures;
        let requests = figures.requests();
        let describe = |spec: &TensorSpec| Input {
            name: spec.name.clone(),
            dtype: spec.dtype.to_string(),
            shape: spec.dims.as_ref().map(|dims| dims.iter().map(|dim| dim.fixed()).collect()),
        };
        let same_work = setting.inputs.iter().all(|input| input.fixed_shape().is_some());
        let instability = match &measurement.settling {
            Some(settling) => unsettled(settling),
            None => instability(measurement).filter(|_| same_work),
        };
        let (tail, streams) = (Tail::of(&measurement.blocks), device.streams.min(plan.inflight));
        let bounds = |&(name, quantile): &(&str, f64)| {
            let (estimate, Distribution { min, max, .. }) =
                (figures.latency.quantile(quantile), &figures.latency);
            // The blocks hold rounded values, which may lie just beyond the exact extremes.
            let around = |it: Bounds| Bounds {
                low: it.low.clamp(*min, *max).min(estimate),
                high: it.high.max(estimate),
            };
            (name.to_owned(), tail.bounds(quantile).map(around))
        };
        let paced = plan.load.as_ref().zip(measurement.pacing.as_ref());
        let start_unix_s = measurement.began.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let length_ns = measurement.progress.last().map_or(0, |(at, _)| *at);
        let mut report = Self {
            versions: Versions::with_runtime(&device.runtime),
            model: setting.model,
            seed: setting.seed,
            device: device.name.clone(),
            hardware: device.hardware.clone(),
            precision: device.precision.to_string(),
            quantised: setting.quantised,
            feeding: plan.feeding,
            fed_by: if device.fed_by == FedBy::Runtime { "runtime" } else { "adapter" }.into(),
            streams: device.streams,
            threads: device.threads,
            inflight: plan.inflight,
            warmup: plan.warmup,
            inputs: setting.inputs.iter().map(describe).collect(),
            anchor: setting.anchor,
            batch: setting.batch,
            requests,
            items: figures.items,
            failed: figures.failed,
            complete: matches!(measurement.ending, Ending::Complete),
            error: match &measurement.ending {
                Ending::Complete => None,
                Ending::Interrupted => Some("interrupted".into()),
                Ending::RequestFailed(error) | Ending::Aborted(error) => Some(error.to_string()),
            },
            elapsed_s: figures.elapsed_s(),
            items_per_sec: figures.items as f64 / figures.elapsed_s(),
            requests_per_sec: requests as f64 / figures.elapsed_s(),
            latency_ns: Times::default(),
            latency_bounds_ns: PERCENTILES.iter().map(bounds).collect(),
            waiting_ns: Times::default(),
            service_ns: Times::default(),
            stages_ns: StageMeans::of(figures),
            unsupported_percentiles: Vec::new(),
            // In an open loop, a stream is idle by design.
            overhead_ns: if plan.load.is_some() { f64::NAN } else { figures.overhead_ns(streams) },
            window_requests_per_sec: measurement.stability.window_rates.clone(),
            unstable: instability.is_some(),
            load_s: setting.load_s,
            first_request_ns: measurement.first_request_ns,
            peak_memory_bytes: process::peak_memory_bytes(),
            accuracy: None,
            warnings: [setting.warnings, device.warnings.clone()].concat(),
            open_loop: paced.map(|(load, pacing)| OpenLoop::new(load, pacing, figures, streams)),
            until_stable: measurement.settling.clone(),
            check: None,
            verify: None,
            baseline: None,
            slo: Vec::new(),
            window: Window { start_unix_s, end_unix_s: start_unix_s + length_ns as f64 / 1e9 },
            histograms: Histograms {
                latency: figures.latency.clone(),
                waiting: figures.waiting.clone(),
                service: figures.service.clone(),
            },
            course: measurement.course.clone(),
            rank: None,
            feed_share: None,
            output: None,
            progress: measurement.progress.clone(),
            overlap_s: None,
            parts: Vec::new(),
        };
        report.summarise();
        report.with_warnings(instability)
    }

    /// Works out the figures that follow from the histograms.
    pub fn summarise(&mut self) {
        let Histograms { latency, waiting, service } = &self.histograms;
        [self.latency_ns, self.waiting_ns, self.service_ns] = [latency, waiting, service].map(Times::of);
        self.requests = latency.count();
        let unsupported =
            PERCENTILES.iter().filter(|(_, quantile)| self.requests < samples_needed(*quantile));
        self.unsupported_percentiles = unsupported.map(|(name, _)| (*name).to_owned()).collect();
    }

    /// Whether every check that was asked for passed.
    pub fn passed(&self) -> bool {
        self.check.iter().chain(&self.verify).all(Check::passed)
            && self.slo.iter().all(|slo| slo.met)
            && self.baseline.as_ref().is_none_or(|baseline| !baseline.regressed)
            && self.parts.iter().all(Self::passed)
    }

    /// What this result is called as part `index` of a merged one.
    pub fn title(&self, index: usize) -> String {
        format!("{} {index} ({})", if self.rank.is_some() { "rank" } else { "device" }, self.device)
    }

    pub(super) fn is_unsupported(&self, percentile: &str) -> bool {
        self.unsupported_percentiles.iter().any(|name| name == percentile)
    }

    fn with_warnings(mut self, instability: Option<String>) -> Self {
        self.warnings.extend(instability);
        self.warnings.extend(self.open_loop.iter().flat_map(OpenLoop::warnings));
        let unsupported = PERCENTILES.iter().filter(|(name, _)| self.is_unsupported(name));
        let needs: Vec<_> =
            unsupported.map(|(name, it)| format!("{name} needs {}", samples_needed(*it))).collect();
        if self.requests > 0 && !needs.is_empty() {
            self.warnings.push(format!(
                "percentiles unsupported by {} requests: {}",
                self.requests,
                needs.join(", ")
            ));
        }
        self
    }
}

fn unsettled(settling: &Settling) -> Option<String> {
    let range = |values: Vec<f64>| {
        values.into_iter().fold([f64::INFINITY, 0.0], |[low, high], it| [it.min(low), it.max(high)])
    };
    let [slowest, fastest] =
        range(settling.windows.iter().map(|it| it.items_per_sec).collect()).map(|it| significant(it, 3));
    let [least, most] = range(settling.windows.iter().map(|it| it.mean_latency_ns).collect()).map(time);
    (!settling.stable).then(|| {
        format!(
            "unstable: no three of {} windows in a row agreed; they ran at {slowest} to {fastest} items / sec, \
             with a mean latency of {least} to {most}",
            settling.windows.len()
        )
    })
}

fn instability(measurement: &Measurement) -> Option<String> {
    let stability = &measurement.stability;
    // In an open loop, the rate follows the arrivals.
    let rate_varies = measurement.pacing.is_none() && stability.rate_varies();
    let spread = match (stability.rate_range().filter(|_| rate_varies), stability.service_split_ns) {
        (Some((slowest, fastest)), _) => {
            format!(
                "the rate moved between {} and {} requests / sec",
                significant(slowest, 3),
                significant(fastest, 3)
            )
        }
        (None, Some((fast, slow))) => {
            format!(
                "a tenth of the requests took {} or less, and a tenth {} or more",
                time(fast as f64),
                time(slow as f64)
            )
        }
        (None, None) => return None,
    };
    Some(format!("unstable: {spread}; look for other load, throttling or too short a warm-up"))
}
