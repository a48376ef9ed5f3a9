//! Saves a model in a device's own compiled form.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use accelrig_feeds::{AtomicFile, Result, sha256};
use serde::{Deserialize, Serialize};

use super::outputs;
use crate::document::{Execution, ModelId, ResultFiles, Versions};
use crate::inputs::{InputOptions, MissingInput, Requests, ShapeOptions, fix_outputs};
use crate::model::ModelFile;
use crate::names::signature;
use crate::paths::has_extension;
use crate::trust::NamedFiles;
use crate::watchdog::TimeLimits;
use crate::{Context, DeviceOptions};

pub struct CompileOptions {
    pub model: PathBuf,
    pub output: PathBuf,
    pub saved: ResultFiles,
    pub device: DeviceOptions,
    pub shapes: ShapeOptions,
    pub timeout: Option<Duration>,
}

/// Its fields are the keys of the JSON.
#[derive(Serialize, Deserialize)]
pub struct CompileReport {
    pub versions: Versions,
    pub model: ModelId,
    pub output: ModelId,
    pub device: String,
    pub hardware: Option<String>,
    pub precision: String,
    #[serde(flatten)]
    pub execution: Execution,
    pub elapsed_s: f64,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub signature: String,
    #[serde(skip)]
    pub bytes: u64,
}

pub fn compile(options: &CompileOptions, context: &Context) -> Result<CompileReport> {
    let context = context.with_limits(TimeLimits::new(options.timeout, options.device.compile_timeout));
    context.job(&NamedFiles::default().models([&options.model]), |context| run(options, context))
}

fn run(options: &CompileOptions, context: &Context) -> Result<CompileReport> {
    let model = ModelFile::open(&options.model, context)?.fitted_to(std::slice::from_ref(&options.device));
    let inputs = [vec![options.model.clone()], model.side_files()].concat();
    outputs::check([&options.output].into_iter().chain(options.saved.paths()), &inputs, context)?;
    let (device, mut load_options) =
        (options.device.or(model.default_device())?, options.device.load_options());
    load_options.timeout = context.watchdog().limits().request().time;

    // The shapes are those that a benchmark with the same flags would run.
    let shapes = InputOptions::default().with_shapes(options.shapes.clone());
    let mut runnable = model.runnable.clone();
    runnable.inputs = Requests::new(&model, &shapes, &[], MissingInput::Random, context)?.common_specs()?;
    runnable.outputs = fix_outputs(&model.declared_inputs(), &runnable.inputs, &runnable.outputs);

    let began = Instant::now();
    let (spec, source, own_options) = (device.clone(), runnable.clone(), load_options.clone());
    let stage = format!("compiling {}", options.model.display());
    let compiled = context
        .watchdog()
        .prepare(&device, &load_options, &stage, move || accelrig_ffi::compile(&spec, &source, &own_options))
        .map_err(|error| error.context(options.model.display()))?;
    let (elapsed_s, info, id) = (began.elapsed().as_secs_f64(), &compiled.info, model.id(context)?);
    AtomicFile::save(&options.output, &compiled.bytes)?;

    let mut warnings = [context.take_warnings(), info.warnings.clone()].concat();
    let extension = device.capabilities(&load_options).compiled_extension;
    if let Some(usual) = extension.filter(|usual| !has_extension(&options.output, &[usual])) {
        warnings.push(format!("such a file may be known only by its usual ending, .{usual}"));
    }
    Ok(CompileReport {
        versions: Versions::with_runtime(&info.runtime),
        model: id,
        output: ModelId { path: options.output.display().to_string(), sha256: sha256(&compiled.bytes) },
        device: info.name.clone(),
        hardware: info.hardware.clone(),
        precision: info.precision.to_string(),
        execution: Execution::of(info),
        elapsed_s,
        warnings,
        signature: signature(&runnable.inputs, &runnable.outputs),
        bytes: compiled.bytes.len() as u64,
    })
}
