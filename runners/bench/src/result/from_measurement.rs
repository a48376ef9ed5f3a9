//! Makes a benchmark's result, with its warnings, from what was measured.

use std::time::UNIX_EPOCH;

use accelrig_core::document::{Execution, ModelId, Versions};
use accelrig_core::units::{significant, time};
use accelrig_feeds::TensorSpec;
use accelrig_ffi::{DeviceInfo, FedBy};

use super::{BatchingSummary, BenchReport, Histograms, Input, Window};
use crate::confidence::{Bounds, PERCENTILES, Tail, samples_needed};
use crate::measure::{Distribution, Ending, Measurement, Plan, Settling};
use crate::result::{Checks, Latency, OpenLoop, Setup, Sharing, StageMeans, Startup, Steadiness, Throughput};

/// What is known of a run before it starts.
#[derive(Clone)]
pub struct RunInfo {
    pub model: ModelId,
    pub quantised: bool,
    pub inputs: Vec<TensorSpec>,
    pub anchor: Option<String>,
    pub batch: u64,
    pub seed: u64,
    pub batching: Option<BatchingSummary>,
    pub preprocessing: Option<String>,
    pub load_s: f64,
    pub warnings: Vec<String>,
}

impl BenchReport {
    pub(crate) fn new(setting: RunInfo, device: &DeviceInfo, plan: &Plan, measurement: &Measurement) -> Self {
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
            setup: Setup {
                versions: Versions::with_runtime(&device.runtime),
                model: setting.model,
                seed: setting.seed,
                device: device.name.clone(),
                hardware: device.hardware.clone(),
                precision: device.precision.to_string(),
                quantised: setting.quantised,
                execution: Execution::of(device),
                feeding: plan.feeding,
                fed_by: if device.fed_by == FedBy::Runtime { "runtime" } else { "adapter" }.into(),
                streams: device.streams,
                threads: device.threads,
                inflight: plan.inflight,
                warmup: plan.warmup,
                inputs: setting.inputs.iter().map(describe).collect(),
                anchor: setting.anchor,
                batch: setting.batch,
                preprocessing: setting.preprocessing,
            },
            throughput: Throughput {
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
                padding_share: figures.batches.padding as f64 / figures.batches.elements.max(1) as f64,
                batching: setting.batching.map(|it| BatchingSummary {
                    batches: figures.batches.count,
                    mean_items: figures.items as f64 / figures.batches.count.max(1) as f64,
                    ..it
                }),
            },
            latency: Latency {
                latency_bounds_ns: PERCENTILES.iter().map(bounds).collect(),
                stages_ns: StageMeans::of(figures),
                // In an open loop, a stream is idle by design.
                overhead_ns: if plan.load.is_some() { f64::NAN } else { figures.overhead_ns(streams) },
                ..Latency::default()
            },
            steadiness: Steadiness {
                window_requests_per_sec: measurement.stability.window_rates.clone(),
                unstable: instability.is_some(),
                until_stable: measurement.settling.clone(),
            },
            startup: Startup {
                load_s: setting.load_s,
                cold_load_s: device
                    .compilation
                    .map(|it| if it.was_cached { it.seconds } else { setting.load_s }),
                cached_load_s: device.compilation.filter(|it| it.was_cached).map(|_| setting.load_s),
                first_request_ns: measurement.first_request_ns,
                peak_memory_bytes: peak_memory_bytes(),
            },
            checks: Checks::default(),
            sharing: Sharing { progress: measurement.progress.clone(), ..Sharing::default() },
            open_loop: paced.map(|(load, pacing)| OpenLoop::new(load, pacing, figures, streams)),
            warnings: [setting.warnings, device.warnings.clone()].concat(),
            window: Window { start_unix_s, end_unix_s: start_unix_s + length_ns as f64 / 1e9 },
            histograms: Histograms {
                latency: figures.latency.clone(),
                waiting: figures.waiting.clone(),
                service: figures.service.clone(),
            },
            time_series: measurement.time_series.clone(),
        };
        report.summarise();
        report.with_warnings(instability)
    }

    fn with_warnings(mut self, instability: Option<String>) -> Self {
        self.warnings.extend(instability);
        self.warnings.extend(self.open_loop.iter().flat_map(OpenLoop::warnings));
        let unsupported = PERCENTILES.iter().filter(|(name, _)| self.is_unsupported(name));
        let needs: Vec<_> =
            unsupported.map(|(name, it)| format!("{name} needs {}", samples_needed(*it))).collect();
        if self.throughput.requests > 0 && !needs.is_empty() {
            self.warnings.push(format!(
                "percentiles unsupported by {} requests: {}",
                self.throughput.requests,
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

/// The most memory that the process has held.
fn peak_memory_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kibibytes.trim().trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}
