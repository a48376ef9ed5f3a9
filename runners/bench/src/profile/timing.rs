//! Loads a model and times its requests, one at a time.

use std::time::{Duration, Instant};

use accelrig_core::Context;
use accelrig_core::layers::{Named, source_of, specs};
use accelrig_core::noise::quantile;
use accelrig_core::watchdog::WatchedDevice;
use accelrig_feeds::{DType, Result, TemporaryFolder, Tensor, TensorSpec};
use accelrig_ffi::{Capabilities, Device, DeviceInfo, DeviceSpec, Kernel, LoadOptions, Model, Slot};
use accelrig_graph::OnnxModel;

/// With no `-n`, a model runs for about this long, but within these counts.
const USUAL_TIME: Duration = Duration::from_secs(1);
const USUAL_RUNS: [u64; 2] = [10, 200];
/// A profiler keeps an event for each kernel of each run, so the model is loaded again after this many.
const MOST_EVENTS: u64 = 60_000;
const MOST_SAMPLES: usize = 1024;
/// The profiled and the plain model take turns of about this length, so that a change in the host's speed hits both.
const TURN: Duration = Duration::from_millis(100);

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(values: &[f64]) -> [f64; 3] {
    [0.25, 0.5, 0.75].map(|share| quantile(values.iter().copied(), share))
}

/// Keeps the number of samples bounded, by dropping every other one.
fn thin(values: &mut Vec<f64>) {
    while values.len() > MOST_SAMPLES {
        *values = values.iter().copied().step_by(2).collect();
    }
}

pub struct Bench<'a> {
    pub device: DeviceSpec,
    pub options: LoadOptions,
    pub capabilities: Capabilities,
    pub warmup: u64,
    pub context: &'a Context,
}

pub struct Loaded {
    /// Declared first, so that it is released before its device.
    slot: Option<Box<Slot>>,
    device: WatchedDevice,
    /// The service time of the last request.
    latest_ns: f64,
}

/// Service times in nanoseconds, and the profiler's kernels.
#[derive(Default)]
pub struct Timings {
    pub runs: u64,
    pub plain: Vec<f64>,
    pub profiled: Vec<f64>,
    pub kernels: Vec<Kernel>,
}

impl Loaded {
    pub fn info(&self) -> &DeviceInfo {
        self.device.info()
    }
}

impl Bench<'_> {
    /// It has run once, and is then warmed up.
    pub fn load(
        &self,
        model: &Model,
        inputs: &Named,
        options: &LoadOptions,
        subject: &str,
    ) -> Result<Loaded> {
        let device = self.context.watchdog().load(&self.device, model, options, subject)?;
        let slot = device.run_in_slot(inputs.iter().map(|it| Tensor::clone(&it.1)).collect())?;
        let mut loaded = Loaded { latest_ns: service_ns(&slot), slot: Some(slot), device };
        self.run(&mut loaded, self.warmup.saturating_sub(1), &mut Vec::new())?;
        Ok(loaded)
    }

    pub fn run(&self, loaded: &mut Loaded, runs: u64, times: &mut Vec<f64>) -> Result<()> {
        for _ in 0..runs {
            self.context.check_cancelled()?;
            loaded.slot = loaded.slot.take().map(|slot| loaded.device.run_again(slot)).transpose()?;
            loaded.latest_ns = loaded.slot.as_deref().map_or(0.0, service_ns);
            times.push(loaded.latest_ns);
            thin(times);
        }
        Ok(())
    }

    /// The runs that take about `time`.
    fn runs_in(&self, loaded: &Loaded, time: Duration) -> u64 {
        (time.as_nanos() as f64 / loaded.latest_ns.max(1.0)) as u64
    }

    pub fn usual_runs(&self, loaded: &Loaded) -> u64 {
        let [fewest, most] = if loaded.info().simulated { [2, 2] } else { USUAL_RUNS };
        self.runs_in(loaded, USUAL_TIME).clamp(fewest, most)
    }

    /// The times of a model of our own making, for about `time`. All of it may be left to the CPU.
    pub fn time_part(
        &self,
        part: &OnnxModel,
        inputs: &Named,
        precision: &Model,
        time: Duration,
    ) -> Result<Vec<f64>> {
        let open = |name: &str| TensorSpec { name: name.into(), dtype: DType::F32, dims: None };
        let outputs = part.outputs().unwrap_or_else(|_| part.output_names().into_iter().map(open).collect());
        let mut model =
            Model::new(source_of(part, self.capabilities.maps_external_data)?.1, specs(inputs), outputs);
        (model.precision, model.quantised) = (precision.precision, part.is_quantised());
        let mut options = self.options.clone();
        options.is_part = true;
        let (mut loaded, mut times) =
            (self.load(&model, inputs, &options, "a part of the model")?, Vec::new());
        let runs = if loaded.info().simulated { 1 } else { self.runs_in(&loaded, time).clamp(5, 50) };
        self.run(&mut loaded, runs, &mut times).map(|()| times)
    }

    /// `plain` runs half as often as the profiled model. `nodes` is about the number of kernels.
    pub fn profile(
        &self,
        model: &Model,
        inputs: &Named,
        mut plain: Option<&mut Loaded>,
        runs: u64,
        nodes: usize,
    ) -> Result<Timings> {
        let mut timings = Timings { runs, ..Timings::default() };
        let mut left = runs;
        while left > 0 {
            let (folder, mut options) = (TemporaryFolder::new()?, self.options.clone());
            // A compiled model from the cache would have no counters.
            (options.profile_folder, options.is_part) = (Some(folder.path().into()), true);
            let mut profiled = self.load(model, inputs, &options, "the model with a profiler")?;
            let most = (MOST_EVENTS / nodes.max(1) as u64).max(USUAL_RUNS[0]);
            // A few more runs are not worth a load.
            let round = if 2 * left > 3 * most { most } else { left };
            let (mut done, mut began) = (0, Instant::now());
            for run in 1..=round {
                self.run(&mut profiled, 1, &mut timings.profiled)?;
                if let Some(plain) =
                    plain.as_mut().filter(|_| run == round || run - done >= 6 && began.elapsed() > TURN)
                {
                    self.run(plain, (run - done).div_ceil(2).max(runs.min(5)), &mut timings.plain)?;
                    (done, began) = (run, Instant::now());
                }
            }
            let kernels = profiled.device.kernels(round as usize)?;
            if timings.kernels.is_empty() {
                timings.kernels = kernels;
            } else {
                for (known, more) in timings.kernels.iter_mut().zip(kernels).filter(|it| it.0.op == it.1.op) {
                    known.times_ns.extend(more.times_ns);
                }
            }
            timings.kernels.iter_mut().for_each(|it| thin(&mut it.times_ns));
            left -= round;
        }
        Ok(timings)
    }
}

fn service_ns(slot: &Slot) -> f64 {
    slot.finished_at.saturating_sub(slot.started_at) as f64
}
