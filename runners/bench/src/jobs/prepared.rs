//! A model made ready to measure: its shapes fixed, and loaded on a device.

use std::sync::Arc;
use std::time::Instant;

use accelrig_core::document::ModelId;
use accelrig_core::inputs::{GuessedInputs, Requests, fix_outputs, named_batch_axes};
use accelrig_core::model::ModelFile;
use accelrig_core::names::signature;
use accelrig_core::{Context, DeviceOptions};
use accelrig_feeds::{Dim, Result, TensorSpec};
use accelrig_ffi::{Capabilities, Device, DeviceSpec, LoadOptions, Model};

use super::anchor;
use crate::measure::{Ending, Feeding, Measurement, Plan};
use crate::options::MeasureOptions;
use crate::result::{BenchReport, RunInfo};

/// A model without our own copy of its weights, so that peak memory is the device's.
pub struct ModelUnderTest {
    pub id: ModelId,
    runnable: Model,
    declared: Vec<TensorSpec>,
    default_device: DeviceSpec,
    quantised: bool,
    warnings: Vec<String>,
    context: Context,
}

/// A model with the shapes of its requests.
pub struct PreparedModel {
    pub runnable: Model,
    pub anchor: usize,
    pub setting: RunInfo,
    pub guesses: GuessedInputs,
    /// Each input's batch dimension, as the model has it.
    pub batch_dims: Vec<Option<Dim>>,
    /// The inputs and outputs as the model has them.
    declared: Vec<TensorSpec>,
    declared_outputs: Vec<TensorSpec>,
    default_device: DeviceSpec,
    context: Context,
}

impl ModelUnderTest {
    pub fn of(model: &ModelFile, context: &Context) -> Result<Self> {
        Ok(Self {
            id: model.id(context)?,
            runnable: model.hashed(),
            declared: model.declared_inputs(),
            default_device: model.default_device(),
            quantised: model.runnable.quantised,
            warnings: context.take_warnings(),
            context: context.clone(),
        })
    }

    pub fn prepare(&self, requests: &Requests, anchor: Option<&str>, seed: u64) -> Result<PreparedModel> {
        let mut runnable = self.runnable.clone();
        runnable.inputs = requests.common_specs()?;
        runnable.outputs = fix_outputs(&self.declared, &runnable.inputs, &runnable.outputs);
        let shapes = requests.shapes(0)?;
        let (axes, is_named) = (
            requests.batch_axes(),
            Vec::from_iter(named_batch_axes(&self.declared).iter().map(Option::is_some)),
        );
        let (anchor, guess) =
            anchor::choose(&runnable.inputs, &shapes, (axes, &is_named), anchor, &self.context)?;
        let setting = RunInfo {
            load_s: 0.0,
            model: self.id.clone(),
            quantised: self.quantised,
            anchor: runnable.inputs.get(anchor).map(|input| input.name.clone()),
            batch: shapes
                .get(anchor)
                .and_then(|shape| shape.get(axes[anchor]))
                .map_or(1, |&rows| rows as u64),
            inputs: runnable.inputs.clone(),
            seed,
            batching: None,
            preprocessing: requests.preprocessing(),
            warnings: self.warnings.iter().cloned().chain(guess).collect(),
        };
        let (guesses, default_device) = (requests.guesses(), self.default_device.clone());
        Ok(PreparedModel {
            runnable,
            anchor,
            setting,
            guesses,
            batch_dims: self
                .declared
                .iter()
                .zip(axes)
                .map(|(input, &axis)| input.dims.as_ref()?.get(axis).cloned())
                .collect(),
            declared: self.declared.clone(),
            declared_outputs: self.runnable.outputs.clone(),
            default_device,
            context: self.context.clone(),
        })
    }
}

impl PreparedModel {
    /// For a job that runs one choice of shapes.
    pub fn new(
        model: ModelFile,
        requests: &Requests,
        options: &MeasureOptions,
        context: &Context,
    ) -> Result<Self> {
        ModelUnderTest::of(&model, context)?.prepare(
            requests,
            options.request.anchor.as_deref(),
            options.inputs.seed,
        )
    }

    pub fn set_inputs(&mut self, inputs: Vec<TensorSpec>) {
        self.runnable.outputs = fix_outputs(&self.declared, &inputs, &self.declared_outputs);
        (self.setting.inputs, self.runnable.inputs) = (inputs.clone(), inputs);
    }

    pub fn capabilities(&self, chosen: &DeviceOptions) -> Result<Capabilities> {
        Ok(chosen.capabilities(&chosen.or(self.default_device.clone())?))
    }

    /// Says what it takes and gives.
    pub fn announce(&self) {
        self.context.announce(signature(&self.runnable.inputs, &self.runnable.outputs));
    }

    pub fn load(
        &self,
        chosen: &DeviceOptions,
        streams: usize,
        plan: &Plan,
    ) -> Result<(Arc<dyn Device>, RunInfo)> {
        let (device, inflight) = (chosen.or(self.default_device.clone())?, plan.inflight);
        let mut options: LoadOptions = chosen.load_options();
        (options.streams, options.inflight) = (streams, inflight);
        (options.use_queues, options.timeout) = (plan.feeding == Feeding::Queues, plan.timeout);
        let mut setting = self.setting.clone();
        if inflight < streams {
            setting.warnings.push(format!("--inflight {inflight} leaves some of the {streams} streams idle"));
        }
        if device.capabilities(&options).computes_nothing {
            setting.warnings.push(
                "the null device computes nothing: these figures and outputs say nothing of the model".into(),
            );
        }
        let loading = Instant::now();
        let device = self
            .context
            .watchdog()
            .load(&device, &self.runnable, &options, &setting.model.path)
            .map_err(|error| error.context(&setting.model.path))?;
        let load_s = loading.elapsed().as_secs_f64();
        self.context.trust().confirm()?;
        Ok((Arc::new(device), RunInfo { load_s, ..setting }))
    }

    pub fn report(
        &self,
        setting: RunInfo,
        device: &dyn Device,
        plan: &Plan,
        measured: &mut Measurement,
    ) -> BenchReport {
        if let Ending::RequestFailed(error) = &mut measured.ending {
            *error = self.guesses.blame(error.clone());
        }
        BenchReport::new(setting, device.info(), plan, measured)
    }

    /// `counts` says, for each output, in how many of `checked` requests it was all NaN.
    pub fn nan_warnings(&self, counts: impl IntoIterator<Item = u64>, checked: u64) -> Vec<String> {
        let found = self.runnable.outputs.iter().zip(counts).filter(|(_, count)| *count > 0);
        found
            .map(|(it, count)| {
                format!("output '{}' is all NaN in {count} of {checked} requests checked", it.name)
            })
            .collect()
    }
}
