//! The result of a benchmark or a real-data run. Its fields are the keys of the JSON.

use accelrig_feeds::TensorSpec;
use accelrig_ffi::{DeviceInfo, FedBy};
use serde::Serialize;

use super::units::{significant, time};
use super::{ModelId, Versions};
use crate::measure::{Distribution, Ending, Feeding, Measurement, Plan};
use crate::process;

pub const PERCENTILES: [(&str, f64); 4] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999)];

/// What is known of a run before it starts.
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

#[derive(Serialize)]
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
    pub fed_by: &'static str,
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
    pub items_per_sec: f64,
    pub requests_per_sec: f64,
    pub latency_ns: Times,
    pub waiting_ns: Times,
    pub service_ns: Times,
    pub unsupported_percentiles: Vec<&'static str>,
    pub overhead_ns: f64,
    pub window_requests_per_sec: Vec<f64>,
    pub unstable: bool,
    pub load_s: f64,
    pub first_request_ns: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Accuracy>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub latency: Distribution,
}

#[derive(Serialize)]
pub struct Input {
    name: String,
    dtype: String,
    /// Null for a size that differs between requests.
    shape: Option<Vec<Option<usize>>>,
}

/// All null when no request succeeded.
#[derive(Serialize)]
pub struct Times {
    pub min: Option<u64>,
    pub mean: f64,
    pub p50: Option<u64>,
    pub p90: Option<u64>,
    pub p99: Option<u64>,
    pub p999: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Clone, Serialize)]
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

impl Times {
    fn of(times: &Distribution) -> Self {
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
        let unsupported =
            PERCENTILES.iter().filter(|(_, quantile)| requests < Distribution::samples_needed(*quantile));
        let same_work = setting.inputs.iter().all(|input| input.fixed_shape().is_some());
        let instability = instability(measurement).filter(|_| same_work);
        Self {
            versions: Versions::with_runtime(&device.runtime),
            model: setting.model,
            seed: setting.seed,
            device: device.name.clone(),
            hardware: device.hardware.clone(),
            precision: device.precision.to_string(),
            quantised: setting.quantised,
            feeding: plan.feeding,
            fed_by: if device.fed_by == FedBy::Runtime { "runtime" } else { "adapter" },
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
            latency_ns: Times::of(&figures.latency),
            waiting_ns: Times::of(&figures.waiting),
            service_ns: Times::of(&figures.service),
            unsupported_percentiles: unsupported.map(|(name, _)| *name).collect(),
            overhead_ns: figures.overhead_ns(device.streams.min(plan.inflight)),
            window_requests_per_sec: measurement.stability.window_rates.clone(),
            unstable: instability.is_some(),
            load_s: setting.load_s,
            first_request_ns: measurement.first_request_ns,
            peak_memory_bytes: process::peak_memory_bytes(),
            accuracy: None,
            warnings: [setting.warnings, device.warnings.clone()].concat(),
            latency: figures.latency.clone(),
        }
        .with_warnings(instability)
    }

    fn with_warnings(mut self, instability: Option<String>) -> Self {
        self.warnings.extend(instability);
        let unsupported = PERCENTILES.iter().filter(|(name, _)| self.unsupported_percentiles.contains(name));
        let needs: Vec<_> = unsupported
            .map(|(name, it)| format!("{name} needs {}", Distribution::samples_needed(*it)))
            .collect();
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

fn instability(measurement: &Measurement) -> Option<String> {
    let stability = &measurement.stability;
    let spread =
        match (stability.rate_range().filter(|_| stability.rate_varies()), stability.service_split_ns) {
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
