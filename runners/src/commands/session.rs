//! What the benchmarks and real-data share: loading the device, measuring, and reporting.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use accelrig_feeds::{Error, Result, Tensor, TensorSpec};
use accelrig_ffi::{Device, DeviceSpec};

use super::{anchor, outputs};
use crate::cli::RunArgs;
use crate::console;
use crate::inputs::{Guesses, Requests, files_named, fix_outputs};
use crate::measure::{self, Ending, Feeding, Limit, Measurement, Plan, Samples, Sink};
use crate::model::ModelFile;
use crate::process::{self, Exit};
use crate::report::{self, BenchReport, Setting};

/// A model on its device, ready to be measured.
pub struct Session<'a> {
    args: &'a RunArgs,
    device: Arc<dyn Device>,
    setting: Setting,
    guesses: Guesses,
    pub plan: Plan,
    pub anchor: usize,
    pub outputs: Vec<TensorSpec>,
}

pub fn check_outputs(args: &RunArgs, also: Option<&PathBuf>, mut inputs: Vec<PathBuf>) -> Result<()> {
    inputs.extend(files_named(&args.inputs.input_data));
    outputs::check(args.json.iter().chain(&args.hlog).chain(also), &inputs)
}

impl<'a> Session<'a> {
    pub fn load(
        model: ModelFile,
        requests: &Requests,
        args: &'a RunArgs,
        feeding: Feeding,
        limit: Limit,
    ) -> Result<Self> {
        let device = args.device.device.clone().unwrap_or_else(|| model.default_device());
        let id = model.id()?;
        let quantised = model.graph.as_ref().is_some_and(|graph| graph.is_quantised());
        let declared = model.declared_inputs();
        // Our own copy of the weights goes before the runtime loads its own, so that peak memory is the device's.
        let ModelFile { mut runnable, graph, .. } = model;
        drop(graph);

        runnable.inputs = requests.common_specs()?;
        runnable.outputs = fix_outputs(&declared, &runnable.inputs, &runnable.outputs);
        console::say(report::anchors(&runnable.inputs, &runnable.outputs))?;
        let shapes = requests.shapes(0)?;
        let (anchor, guess) = anchor::choose(&runnable.inputs, &shapes, args.anchor.as_deref())?;

        let mut options = args.device.load_options();
        (options.streams, options.inflight) = (args.streams, args.inflight.unwrap_or(2 * args.streams));
        let mut warnings = Vec::from_iter(guess);
        if options.inflight < options.streams {
            warnings.push(format!(
                "--inflight {} leaves some of the {} streams idle",
                options.inflight, args.streams
            ));
        }
        if matches!(device, DeviceSpec::Null(_)) {
            warnings.push(
                "the null device computes nothing: these figures and outputs say nothing of the model".into(),
            );
        }

        let loading = Instant::now();
        let device =
            accelrig_ffi::load(&device, &runnable, &options).map_err(|error| error.context(&id.path))?;
        let setting = Setting {
            load_s: loading.elapsed().as_secs_f64(),
            model: id,
            quantised,
            anchor: runnable.inputs.get(anchor).map(|input| input.name.clone()),
            batch: shapes.get(anchor).and_then(|shape| shape.first()).map_or(1, |&rows| rows as u64),
            inputs: runnable.inputs,
            seed: args.inputs.seed,
            warnings,
        };
        let plan = Plan {
            feeding,
            limit,
            warmup: args.warmup.unwrap_or(3 * args.streams as u64),
            inflight: options.inflight,
            timeout: args.timeout,
            keep_intervals: args.hlog.is_some(),
        };
        let guesses = requests.guesses();
        Ok(Self { args, device: device.into(), setting, guesses, plan, anchor, outputs: runnable.outputs })
    }

    pub fn measure(self, samples: Samples, sink: Option<Sink>) -> Result<Finished<'a>> {
        process::catch_interrupts();
        let mut measurement = measure::run(&self.device, samples, &self.plan, sink)?;
        if let Ending::RequestFailed(error) = &mut measurement.ending {
            *error = self.guesses.blame(error.clone());
        }
        let began = SystemTime::now() - std::time::Duration::from_nanos(measurement.figures.elapsed_ns);
        let report = BenchReport::new(self.setting, self.device.info(), &self.plan, &measurement);
        Ok(Finished { args: self.args, report, measurement, began, outputs: self.outputs })
    }
}

pub struct Finished<'a> {
    args: &'a RunArgs,
    began: SystemTime,
    outputs: Vec<TensorSpec>,
    pub report: BenchReport,
    pub measurement: Measurement,
}

pub fn is_all_nan(tensor: &Tensor) -> bool {
    tensor.dtype().is_float() && !tensor.is_empty() && tensor.values_f64().all(f64::is_nan)
}

impl Finished<'_> {
    /// `counts` says, for each output, in how many of `checked` requests it was all NaN.
    pub fn warn_of_nan(&mut self, counts: impl IntoIterator<Item = u64>, checked: u64) {
        for (output, count) in self.outputs.iter().zip(counts).filter(|(_, count)| *count > 0) {
            let name = &output.name;
            self.report
                .warnings
                .push(format!("output '{name}' is all NaN in {count} of {checked} requests checked"));
        }
    }

    /// Turns a run that was measured to the end into a failed one.
    pub fn fail(&mut self, error: Error) {
        (self.report.complete, self.report.error) = (false, Some(error.to_string()));
        self.measurement.ending = Ending::Aborted(error);
    }

    /// Every view is attempted, so that one failing loses no other.
    pub fn publish(self) -> Result<Exit> {
        self.report.warnings.iter().for_each(console::warn);
        let views = [
            console::say(&self.report),
            self.args.json.as_ref().map_or(Ok(()), |path| report::save_json(path, "bench", &self.report)),
            self.args
                .hlog
                .as_ref()
                .map_or(Ok(()), |path| report::save_hlog(path, self.began, &self.measurement.intervals)),
        ];
        let published = views.into_iter().collect::<Result<()>>();
        match self.measurement.ending {
            Ending::Complete => published.map(|()| Exit::Success),
            Ending::Interrupted => published.map(|()| Exit::Interrupted),
            Ending::RequestFailed(error) | Ending::Aborted(error) => Err(error),
        }
    }
}
