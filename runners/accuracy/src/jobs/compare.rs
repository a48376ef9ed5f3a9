//! A comparison of two sides, each a model to run or tensors on disk.

use std::ops::Deref;
use std::path::PathBuf;

use accelrig_core::document::{ModelId, Versions};
use accelrig_core::inputs::{Labels, MissingInput, Requests, files_named};
use accelrig_core::model::{ModelFile, is_model, is_named_as_model};
use accelrig_core::trust::{NamedFiles, Role};
use accelrig_core::{Context, outputs, warnings};
use accelrig_feeds::{Error, Result};
use accelrig_ffi::DeviceSpec;
use serde::{Deserialize, Serialize};

use super::sides::{Models, Sides};
use crate::compare::{self, Comparison, Effect, Settings, Side, Verdict};
use crate::fix::{Approach, Runtime, largest_effects};
use crate::options::CompareOptions;

/// Its fields, with those of the comparison, are the keys of the JSON.
#[derive(Serialize, Deserialize)]
#[non_exhaustive]
pub struct CompareReport {
    pub versions: Versions,
    pub seed: u64,
    /// The reference's.
    pub model: Option<ModelId>,
    #[serde(flatten)]
    pub comparison: Comparison,
}

impl Deref for CompareReport {
    type Target = Comparison;

    fn deref(&self) -> &Comparison {
        &self.comparison
    }
}

/// The reference and the target, for the check of their hashes.
pub fn name_sides(sides: [&PathBuf; 2]) -> NamedFiles {
    sides.into_iter().fold(NamedFiles::default(), |files, path| {
        files.with(if is_named_as_model(path) { Role::Model } else { Role::ModelOrData }, [path])
    })
}

pub fn compare(options: &CompareOptions, context: &Context) -> Result<CompareReport> {
    options.rule.check()?;
    let files =
        name_sides([&options.reference, &options.target]).models(options.model.iter().chain(&options.graph));
    context
        .with_limits(options.limits())
        .job(&files.data(&options.labels).data(files_named(&options.inputs.input_data)), |context| {
            run(options, context)
        })
}

fn run(options: &CompareOptions, context: &Context) -> Result<CompareReport> {
    let models = Models::open(options, context)?;
    check_outputs(options, &models, context)?;
    let files = models.both();
    let Sides { reference, mut target, graph, graph_is_targets, model, requests, recording } =
        models.into_sides(options, context)?;

    // A float reference has none of the integers, so the floats between them are all that can be compared.
    if let Side::Model(model) = &mut target
        && reference.graph().is_some_and(|graph| !graph.is_quantised())
        && std::mem::take(&mut model.executor.keeps_quantised_units)
    {
        context.note(
            "beside a float reference, the target's layers run in floats, and only its whole model in integers; \
             to check each integer kernel, name the quantised model on both sides",
        );
    }
    let named = requests.as_ref().and_then(Requests::samples).map(|it| &**it);
    let labels = options
        .labels
        .as_deref()
        .map(|it| Labels::read(it, options.feed_order, named, context))
        .transpose()?;
    let settings = Settings { graph_is_targets, labels, ..settings(options, context) };
    let mut comparison = compare::compare(reference, target, graph.as_deref(), requests, &settings)?;
    drop(recording);
    let is_unexplained = comparison.verdict == Verdict::Fail && comparison.culprits.is_empty();
    if let Some([reference, target]) = files.filter(|_| is_unexplained && options.mapping.is_empty()) {
        // The verdict stands without the ranking, so a model that cannot be ranked is no error.
        comparison.effects = effects([&reference, &target], options, context).unwrap_or_default();
        context.check_cancelled()?;
    }

    comparison.warnings = warnings::grouped([context.take_warnings(), comparison.warnings].concat());
    let runtime = comparison.target.runtime.as_deref().or(comparison.reference.runtime.as_deref());
    let versions = Versions::with_runtime(runtime.unwrap_or("none"));
    Ok(CompareReport { versions, seed: options.inputs.seed, model, comparison })
}

fn effects(
    [file, target]: [&ModelFile; 2],
    options: &CompareOptions,
    context: &Context,
) -> Result<Vec<Effect>> {
    let (reference, device) = (file.onnx("ranked")?, options.device.computing(target.default_device())?);
    let runtime = Runtime::new(device.clone(), options.load_options());
    // Here --precision is the device's own, and asks for no conversion.
    let own =
        options.device.precision.filter(|_| device != DeviceSpec::Cpu).or(runtime.capabilities.number_format);
    let approach = Approach::of(reference, Some(target.onnx("ranked")?), None, &device, own);
    // What the inputs give rise to has been said already.
    let requests = Requests::new(file, &options.inputs, &[], MissingInput::Random, &Context::default())?;
    largest_effects(reference, &approach, requests, &runtime, context)
}

fn check_outputs(options: &CompareOptions, models: &Models, context: &Context) -> Result<()> {
    let named = [&options.reference, &options.target]
        .into_iter()
        .chain(&options.graph)
        .chain(&options.labels)
        .cloned();
    let inputs = Vec::from_iter(models.files().chain(named).chain(files_named(&options.inputs.input_data)));
    outputs::check(options.saved.paths().chain(&options.csv), &inputs, context)?;
    let Some(folder) = options.dump_dir.as_ref().and_then(|folder| folder.canonicalize().ok()) else {
        return Ok(());
    };
    let is_inside = |input: PathBuf| input == folder || input.parent() == Some(&folder) && !is_model(&input);
    match inputs.iter().filter_map(|input| input.canonicalize().ok()).any(is_inside) {
        true => Err(Error::in_file(&folder, "holds an input of this command; choose another --dump_dir")),
        false => Ok(()),
    }
}

fn settings(options: &CompareOptions, context: &Context) -> Settings {
    let mut settings = Settings {
        precision: options.device.precision,
        local_tolerance: options.local_tolerance,
        whole: options.whole,
        gate: options.gate,
        repro: options.repro.clone(),
        marks: options.marks.clone(),
        mapping: options.mapping.clone(),
        dump_folder: options.dump_dir.clone(),
        ..Settings::new(&options.rule, context)
    };
    settings.options.kl_divergence = options.kl;
    if options.csv.is_some() || options.keep_all_rows { settings.for_csv() } else { settings }
}
