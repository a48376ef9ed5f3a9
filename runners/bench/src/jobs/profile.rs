//! A profile of one request.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use accelrig_core::document::{Execution, ResultFiles, Versions};
use accelrig_core::inputs::{InputOptions, MissingInput, Requests, files_named, fix_outputs};
use accelrig_core::layers::{Named, specs};
use accelrig_core::model::ModelFile;
use accelrig_core::noise::has_16_bits;
use accelrig_core::trust::NamedFiles;
use accelrig_core::watchdog::TimeLimits;
use accelrig_core::{Context, DeviceOptions, outputs, warnings};
use accelrig_feeds::{DType, Error, Result};
use accelrig_ffi::{Model, Precision};

use crate::profile::{self, Attributed, Bench, ProfileMethod, ProfileReport, Shapes, Timings, quartiles};

/// A profile. A field without a comment is the flag of the same name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProfileOptions {
    pub model: PathBuf,
    pub feed: Vec<OsString>,
    /// `None` is about a second's worth.
    pub requests: Option<u64>,
    pub warmup: Option<u64>,
    /// Time parts of the graph, even if the runtime has a profiler.
    pub estimate: bool,
    pub parts: usize,
    pub baseline: Option<PathBuf>,
    pub tolerance: f64,
    pub check: bool,
    pub csv: Option<PathBuf>,
    pub trace: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub device: DeviceOptions,
    pub inputs: InputOptions,
    pub saved: ResultFiles,
}

impl ProfileOptions {
    pub fn new(model: impl Into<PathBuf>) -> Self {
        let (feed, requests, warmup, baseline, csv, trace, timeout, device, inputs, saved) =
            Default::default();
        Self {
            model: model.into(),
            feed,
            requests,
            warmup,
            estimate: false,
            parts: 32,
            baseline,
            tolerance: 0.15,
            check: false,
            csv,
            trace,
            timeout,
            device,
            inputs,
            saved,
        }
    }
}

pub fn profile(options: &ProfileOptions, context: &Context) -> Result<ProfileReport> {
    if options.requests == Some(0) || options.parts == 0 || !(0.0..).contains(&options.tolerance) {
        return Err(Error::input("requests and parts must be at least 1, and tolerance at least 0"));
    }
    let data = [
        files_named(&options.feed),
        files_named(&options.inputs.input_data),
        Vec::from_iter(options.baseline.clone()),
    ]
    .concat();
    let files = NamedFiles::default().models([&options.model]).data(&data);
    let context = context.with_limits(TimeLimits::new(options.timeout, options.device.compile_timeout));
    context.job(&files, |context| run(options, data, context))
}

fn prepare<'a>(
    options: &ProfileOptions,
    file: &ModelFile,
    context: &'a Context,
) -> Result<(Bench<'a>, Model, Named, Requests)> {
    let device = options.device.computing(file.default_device())?;
    let (capabilities, mut load_options) =
        (options.device.capabilities(&device), options.device.load_options());
    load_options.timeout = context.watchdog().limits().request().time;
    let if_missing = if options.feed.is_empty() { MissingInput::Random } else { MissingInput::Refuse };
    let mut requests = Requests::new(file, &options.inputs, &options.feed, if_missing, context)?;
    requests.warn_of_steering(file, context);
    let (inputs, mut model) = (requests.named_sample(0)?, file.hashed());
    model.inputs = specs(&inputs);
    model.outputs = fix_outputs(&file.declared_inputs(), &model.inputs, &model.outputs);
    let warmup = options.warmup.unwrap_or(if capabilities.simulated { 1 } else { 3 });
    let bench = Bench { device, options: load_options, capabilities, warmup, context };
    Ok((bench, model, inputs, requests))
}

/// The time of each row, under its name, from a few runs and with no other figure. Empty for a device whose
/// profiler, if it has one, says nothing of hardware.
pub fn quick_times(options: &ProfileOptions, context: &Context) -> Result<Vec<(String, u64)>> {
    const RUNS: u64 = 7;
    let context = context.with_limits(TimeLimits::new(options.timeout, options.device.compile_timeout));
    context.job(&NamedFiles::default(), |context| {
        let file = ModelFile::open_on(std::slice::from_ref(&options.model), &options.device, context)?;
        let ((bench, model, inputs, _), graph) =
            (prepare(options, &file, context)?, file.layers("profiled")?);
        if !bench.capabilities.profiles || bench.capabilities.simulated {
            return Ok(Vec::new());
        }
        let (timings, mut shapes) = (bench.profile(&model, &inputs, None, RUNS, 1)?, Shapes::new(&*graph));
        shapes.measure(&inputs)?;
        let rows =
            profile::operators(profile::attribute(timings.kernels, &shapes), Some(&shapes), None, None, 0.0);
        Ok(rows.into_iter().map(|it| (it.name, it.time_ns)).collect())
    })
}

fn run(options: &ProfileOptions, data: Vec<PathBuf>, context: &Context) -> Result<ProfileReport> {
    let file = ModelFile::open_on(std::slice::from_ref(&options.model), &options.device, context)?;
    let written = options.saved.paths().chain(&options.csv).chain(&options.trace);
    outputs::check(written, &[vec![options.model.clone()], file.side_files(), data].concat(), context)?;
    let baseline = options.baseline.as_deref().map(profile::open_baseline).transpose()?;
    let (bench, model, inputs, requests) = prepare(options, &file, context)?;
    let nodes = || file.graph.iter().flat_map(|it| it.nodes());
    // A profiler records every step of every iteration, which takes far more time and memory than the loop itself.
    let has_loop = nodes().any(|it| it.has_bodies() && it.op() != "If");
    let has_profiler = bench.capabilities.profiles && !options.estimate && !has_loop;
    let method = if has_profiler { ProfileMethod::Profiler } else { ProfileMethod::Estimate };
    if !has_profiler || options.check {
        file.onnx(if options.check { "checked" } else { "profiled part by part" })?;
    }
    if nodes().any(|it| !it.name_in_file().is_empty() && it.name_in_file() != it.name()) {
        context.warn("some nodes share a name, so they are numbered here, and their kernels may be confused");
    }
    if !inputs.is_empty() && inputs.iter().all(|it| it.1.is_empty()) {
        return Err(Error::input(
            "the inputs are empty, so there is nothing to profile; check --dim and --input_shape",
        ));
    }
    let loaded = bench.load(&model, &inputs, &bench.options, &options.model.display().to_string());
    let mut plain = loaded.map_err(|error| requests.guesses().blame(error))?;
    let (info, runs) = (plain.info().clone(), options.requests.unwrap_or_else(|| bench.usual_runs(&plain)));

    let graph = file.layers("profiled").ok();
    let mut timings = Timings { runs, ..Timings::default() };
    match method {
        ProfileMethod::Profiler => {
            timings = bench.profile(
                &model,
                &inputs,
                Some(&mut plain),
                runs,
                graph.as_ref().map_or(500, |it| it.nodes().len()),
            )?;
        }
        ProfileMethod::Estimate => bench.run(&mut plain, runs, &mut timings.plain)?,
    }
    drop(plain);
    let [low, total, high] = quartiles(&timings.plain);
    let profiled = Some(quartiles(&timings.profiled)[1]).filter(|&it| it > 0.0);
    let removed_ns = profile::remove_overhead(&mut timings.kernels, total, profiled.unwrap_or(0.0)) as u64;
    let mut shapes = graph.as_deref().map(Shapes::new);
    if let Some(Err(error)) = shapes.as_mut().map(|it| it.measure(&inputs)) {
        context.check_cancelled()?;
        context.warn(format!(
            "FLOPs and bytes are not known, since the reference runtime cannot run the model: {error}"
        ));
    }
    let kernels = match (&shapes, &file.graph) {
        (Some(shapes), Some(graph)) if method == ProfileMethod::Estimate => {
            profile::by_parts(&bench, (graph, shapes), (&model, &inputs), &timings.plain, options.parts)?
        }
        (Some(shapes), _) => profile::attribute(timings.kernels, shapes),
        (None, _) => {
            let kernels = timings.kernels.into_iter().filter(|it| it.fused.is_none());
            kernels.map(|kernel| Attributed { kernel, nodes: Vec::new(), is_added: false }).collect()
        }
    };
    let wants_peak = !info.simulated && file.graph.is_some();
    let dtype = if model.precision == Precision::F16 { DType::F16 } else { DType::F32 };
    let element_bytes = if has_16_bits(info.precision) { 2 } else { 4 };
    let peak =
        wants_peak.then(|| profile::measure_peak(&bench, &model, dtype, element_bytes)).and_then(|peak| {
            peak.inspect_err(|error| {
                context.warn(format!("the device's peak could not be measured: {error}"))
            })
            .ok()
        });
    context.check_cancelled()?;

    let operators = profile::operators(
        kernels,
        shapes.as_ref(),
        info.placement.as_ref(),
        peak,
        total.min(profiled.unwrap_or(total)),
    );
    let attributed: f64 = operators.iter().filter(|it| !it.nodes.is_empty()).map(|it| it.share).sum();
    if !info.simulated && timings.plain.len() >= 4 && high > 1.25 * low {
        context.warn(format!(
            "the runs vary by {:.0}% between their quartiles, so the host may be busy",
            100.0 * (high / low - 1.0)
        ));
    }
    let mut report = ProfileReport {
        versions: Versions::with_runtime(&info.runtime),
        seed: options.inputs.seed,
        model: file.id(context)?,
        execution: Execution::of(&info),
        device: info.name,
        hardware: info.hardware,
        precision: info.precision.to_string(),
        threads: info.threads,
        inputs: model.inputs.iter().map(|it| format!("{}: {}", it.name, it.shape_text())).collect(),
        method,
        runs: timings.runs,
        total_ns: total as u64,
        total_quartiles_ns: [low as u64, high as u64],
        overhead: profiled.map(|it| it / total.max(1.0) - 1.0),
        removed_ns,
        unattributed_share: (1.0 - attributed).max(0.0),
        peak,
        by_op: profile::totals(&operators, |it| [it.op.as_str()]),
        by_scope: profile::totals(&operators, |it| it.scopes()),
        operators,
        baseline: None,
        check_passed: None,
        warnings: warnings::grouped([context.take_warnings(), info.warnings].concat()),
    };
    if let Some((before, path)) = baseline.zip(options.baseline.as_ref()) {
        if before.execution.simulated || report.execution.simulated {
            report
                .warnings
                .push("a simulator's times say nothing of a device, and nor does their change".into());
        }
        report.baseline = Some(report.against(&before, path, options.tolerance));
    }
    Ok(report)
}
