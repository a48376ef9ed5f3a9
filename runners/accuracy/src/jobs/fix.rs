//! Writes the cheapest model that meets a limit on the outputs.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use accelrig_core::document::{Execution, ModelId, Versions};
use accelrig_core::inputs::{Labels, MissingInput, Requests, files_named};
use accelrig_core::model::ModelFile;
use accelrig_core::names::quoted_list;
use accelrig_core::trust::NamedFiles;
use accelrig_core::watchdog::TimeLimits;
use accelrig_core::{Context, outputs, warnings};
use accelrig_feeds::{AtomicFile, DType, Error, Result};
use accelrig_ffi::{DeviceInfo, Precision};
use accelrig_graph::OnnxModel;

use crate::fix::{Approach, Costs, FixReport, Limits, Method, Runtime, Samples, Task, mend};
use crate::options::FixOptions;

pub fn fix(options: &FixOptions, costs: Costs, context: &Context) -> Result<FixReport> {
    let limits = [options.max_rel_l2, options.max_flips, options.max_accuracy_drop];
    if !limits.into_iter().flatten().all(|limit| limit.is_finite() && limit >= 0.0) {
        return Err(Error::input(
            "max_rel_l2, max_flips and max_accuracy_drop must be finite, and at least 0",
        ));
    } else if options.max_accuracy_drop.is_some() && options.labels.is_none() {
        return Err(Error::input("--max_accuracy_drop needs --labels"));
    }
    let files = NamedFiles::default().models([&options.reference].into_iter().chain(&options.target));
    let files = files.data(&options.labels).data(files_named(&options.inputs.input_data));
    let context = context.with_limits(TimeLimits::new(options.timeout, options.device.compile_timeout));
    context.job(&files, |context| run(options, costs, context))
}

fn run(options: &FixOptions, costs: Costs, context: &Context) -> Result<FixReport> {
    let began = Instant::now();
    let file = ModelFile::open(&options.reference, context)?;
    let target_file = options.target.as_ref().map(|path| ModelFile::open(path, context)).transpose()?;
    let (reference, target) =
        (file.onnx("fixed")?, target_file.as_ref().map(|it| it.onnx("fixed")).transpose()?);
    let uses_files = target.into_iter().chain([reference]).any(OnnxModel::has_external_data);
    check_outputs(options, [Some(&file), target_file.as_ref()], uses_files, context)?;
    target.map(|it| check_ends(reference, it)).transpose()?;

    let device = options.device.computing(file.default_device())?;
    let own = options.device.capabilities(&device).number_format;
    let approach = Approach::of(reference, target, options.device.precision, &device, own);
    let mut load_options = options.device.load_options();
    load_options.timeout = context.watchdog().limits().request().time;
    // A converted model states its precision by its types.
    let dtype = if let Approach::Convert { dtype, .. } = approach { Some(dtype) } else { None };
    load_options.precision.take_if(|_| dtype.is_some());

    let requests = Requests::new(&file, &options.inputs, &[], MissingInput::Random, context)?;
    if requests.count().is_none() {
        context.warn(
            "the inputs are made up, so the result may not hold on real ones; pass samples with --input_data",
        );
    } else if requests.count() == Some(1) {
        context
            .warn("the feed makes one request, so none is held out to confirm the result; pass more, or divide a batch with --dim");
    }
    let mut runtime = Runtime::new(device.clone(), load_options);
    (runtime.shapes, runtime.uses_files) = (requests.common_specs()?, uses_files);
    runtime.originals = vec![target.filter(|_| dtype.is_none()).unwrap_or(reference).clone()];
    let runtime = Rc::new(runtime);
    let named = requests.samples().cloned();
    let mut samples = Samples::new(reference, requests, context)?;
    if let Some(path) = &options.labels {
        samples.set_labels(&Labels::read(path, options.feed_order, named.as_deref(), context)?)?;
    }
    let is_coarse = dtype == Some(DType::BF16) || target.unwrap_or(reference).is_quantised();
    let task = Task {
        limits: limits(options, &samples, is_coarse)?,
        converted: target
            .filter(|it| !matches!(approach, Approach::Restore(_)) && it.sha256() != reference.sha256()),
        approach,
        costs,
        deadline: options.budget.and_then(|budget| began.checked_add(budget)),
    };
    let (model, mending) = mend(&task, &samples, &runtime)?;

    let (id, target_id) = (file.id(context)?, target_file.as_ref().map(|it| it.id(context)).transpose()?);
    if uses_files { model.save_with_external_data(&options.output) } else { model.save(&options.output) }?;
    if mending.kept_work > 0.9 && !mending.kept.is_empty() && mending.method != Method::Repair {
        context.warn(
            "nearly all of the products' work is in float32, so the result gains little over the reference",
        );
    }
    if let Some(path) = &options.node_list {
        let mut renamed = reference.nodes().iter().filter(|it| it.name_in_file() != it.name());
        if renamed.any(|node| mending.node_list().any(|name| name == node.name())) {
            context
                .warn("--node_list: some nodes have no name of their own, so other tools will not find them");
        }
        AtomicFile::save(
            path,
            String::from_iter(mending.node_list().map(|it| format!("{it}\n"))).as_bytes(),
        )?;
    }
    let sha256 = if uses_files { OnnxModel::open(&options.output)?.sha256() } else { model.sha256() };
    let info = runtime.info.take().unwrap_or_else(|| DeviceInfo::new(device.to_string(), "none", 1));
    Ok(FixReport {
        versions: Versions::with_runtime(&info.runtime),
        seed: options.inputs.seed,
        model: id,
        target: target_id,
        output: ModelId { path: options.output.display().to_string(), sha256 },
        device: device.to_string(),
        precision: dtype.and_then(Precision::of).unwrap_or(info.precision).to_string(),
        execution: Execution::of(&info),
        mending,
        elapsed_s: began.elapsed().as_secs_f64(),
        warnings: warnings::grouped([context.take_warnings(), info.warnings].concat()),
    })
}

fn check_outputs(
    options: &FixOptions,
    models: [Option<&ModelFile>; 2],
    has_data: bool,
    context: &Context,
) -> Result<()> {
    let models =
        models.into_iter().flatten().flat_map(|it| [vec![it.path.clone()], it.side_files()].concat());
    let inputs = models.chain(options.labels.clone()).chain(files_named(&options.inputs.input_data));
    let data: Option<PathBuf> = has_data.then(|| options.output.with_added_extension("data"));
    let written = [&options.output].into_iter().chain(&data).chain(&options.node_list);
    outputs::check(written.chain(options.saved.paths()), &Vec::from_iter(inputs), context)
}

fn check_ends(reference: &OnnxModel, target: &OnnxModel) -> Result<()> {
    let ends = |model: &OnnxModel| {
        [model.input_names(), model.output_names()].map(|it| Vec::from_iter(it.into_iter().map(String::from)))
    };
    let ([our_inputs, our_outputs], [inputs, outputs]) = (ends(reference), ends(target));
    let unknown = Vec::from_iter(inputs.iter().filter(|it| !our_inputs.contains(it)));
    let missing = Vec::from_iter(our_outputs.iter().filter(|it| !outputs.contains(it)));
    let cause = match (unknown.is_empty(), missing.is_empty()) {
        (true, true) => return Ok(()),
        (false, _) => format!("the reference lacks the target's input {}", quoted_list(unknown)),
        (true, false) => format!("the target lacks the reference's output {}", quoted_list(missing)),
    };
    Err(Error::input(cause).advice("name the model that the target was made from"))
}

/// With none given, it is the pass rule's error for a model of few bits, and a fifth of it for float16.
fn limits(options: &FixOptions, samples: &Samples, is_coarse: bool) -> Result<Limits> {
    let FixOptions { mut max_rel_l2, max_flips, mut max_accuracy_drop, .. } = *options;
    let first = samples.expected(0)?;
    let has_floats = first.iter().any(|it| it.1.dtype().is_float());
    if max_flips.is_some() && samples.score(0, &first)?.predictions == 0 {
        return Err(Error::input(format!(
            "--max_flips: output '{}' has one score for an item, so none can flip",
            first[0].0
        ))
        .advice("pass --max_rel_l2"));
    }
    match max_rel_l2.or(max_flips).or(max_accuracy_drop) {
        None if options.labels.is_some() => max_accuracy_drop = Some(0.01),
        None if has_floats => max_rel_l2 = Some(if is_coarse { 0.05 } else { 0.01 }),
        _ => {}
    }
    let has_integers = first.iter().any(|it| !it.1.dtype().is_float());
    let max_wrong_integers = (has_integers && max_flips.or(max_accuracy_drop).is_none()).then_some(0.01);
    Ok(Limits { max_rel_l2, max_flips, max_accuracy_drop, max_wrong_integers })
}
