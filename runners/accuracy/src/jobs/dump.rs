//! A dump: every layer's output into a tree.

use std::collections::HashSet;
use std::path::Path;

use accelrig_core::Context;
use accelrig_core::document::Execution;
use accelrig_core::inputs::{MissingInput, Requests, SampleMap, ShapeOptions, files_named, input_named};
use accelrig_core::model::ModelFile;
use accelrig_core::names::quoted_list;
use accelrig_core::trust::NamedFiles;
use accelrig_core::units::plural;
use accelrig_core::warnings::grouped;
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result, TensorSpec};
use accelrig_graph::{Network, OnnxModel};

use super::recorded_target::explained;
use crate::compare::changed_by_exposing;
use crate::dump::manifest::{FORMAT_VERSION, Manifest, NOT_PLAIN, Sample};
use crate::dump::{DumpReport, Layers, Recording, SampleWriter, Selection, Sweep, Tree, names, save_exposed};
use crate::options::DumpOptions;
use accelrig_core::layers::{Executor, Named};

pub fn dump(options: &DumpOptions, context: &Context) -> Result<DumpReport> {
    let files = NamedFiles::default().models([&options.model]).data(files_named(&options.inputs.input_data));
    context.with_limits(options.limits()).job(&files, |context| {
        let model = ModelFile::open_on(std::slice::from_ref(&options.model), &options.device, context)?;
        dump_opened(options, &model, None, context)
    })
}

/// For a job that has opened the model. `source` is what an offline model was compiled from, if that is known.
pub fn dump_opened(
    options: &DumpOptions,
    model: &ModelFile,
    source: Option<&dyn Network>,
    context: &Context,
) -> Result<DumpReport> {
    let sweep = Sweep::new(&options.inputs.shapes, options.dym_shape_range.as_deref())?;
    let device = options.device.computing(model.default_device())?;
    let mut load_options = options.device.load_options();
    (load_options.optimise, load_options.timeout) = (options.optimise, options.limits().request().time);
    if device.capabilities(&load_options).dumps_natively || model.runnable.source.is_compiled() {
        let recording = Recording::new(model, device, load_options, &options.output_path, context);
        return whole(options, &sweep, recording, source, context);
    }
    let graph = &*model.layers("dumped layer by layer on this device")?;
    let layers = Layers {
        model: graph,
        selection: &Selection::new(graph, &options.include, &options.exclude)?,
        device_folder: &names::device_folder(&device),
        executor: &Executor::new(device, load_options, graph),
        with_inputs: options.dump_inputs,
        context,
    };

    // Hashing the model uses a core that loading it leaves idle. The model remembers its hash.
    let (tree, samples, mut warnings) = std::thread::scope(|scope| {
        scope.spawn(|| model.graph.as_ref().map(OnnxModel::sha256));
        write_samples(options, &sweep, model, &layers)
    })?;
    let (Some(tree), Some(info)) = (tree, layers.executor.info()) else {
        return Err(Error::input("nothing to dump"));
    };
    let model_file = save_exposed(&model.path, graph, &tree.root)?;
    warnings.extend([info.warnings.clone(), context.take_warnings()].concat());
    context.announce(Execution::of(&info));
    let manifest = Manifest {
        format_version: FORMAT_VERSION,
        seed: options.inputs.seed,
        device: info.name.clone(),
        precision: info.precision.to_string(),
        execution: Execution::of(&info),
        model_file,
        outputs: graph.output_names().into_iter().map(Into::into).collect(),
        samples,
        warnings: grouped(warnings),
    };
    tree.finish(&info.runtime, model.id(context)?, manifest, context)
}

/// Returns the tree, if there is any sample, and the warnings.
fn write_samples(
    options: &DumpOptions,
    sweep: &Sweep,
    model: &ModelFile,
    layers: &Layers,
) -> Result<(Option<Tree>, Vec<Sample>, Vec<String>)> {
    let (mut tree, mut samples, mut warnings, context) = (None, Vec::new(), Vec::new(), layers.context);
    for shapes in &sweep.runs {
        let flags = options.inputs.with_shapes(shapes.clone());
        let mut requests = Requests::new(model, &flags, &[], MissingInput::Random, context)?;
        let count = requests.count().unwrap_or(1);
        layers.executor.expect_samples(sweep.runs.len().max(count as usize));
        for request in 0..count {
            // The untouched model runs first, so that a model or flag that cannot work leaves no tree behind.
            let inputs = requests.named_sample(request)?;
            let whole = layers.executor.run_whole(&model.runnable, &inputs);
            let whole =
                whole.map_err(|error| requests.guesses().blame(error.context(model.path.display())))?;
            let tree = match &mut tree {
                Some(tree) => tree,
                unmade => unmade.insert(Tree::create(&options.output_path)?),
            };
            let swept = sweep.has_folders.then_some(shapes);
            let folder = sample_folder(tree, options, swept, &inputs, name_in(&requests, request));
            let mut writer = SampleWriter::new(&tree.root, folder);
            writer.write_inputs(&inputs, |index| requests.is_made_up(index))?;
            warnings.extend(write_layers(&mut writer, layers, &inputs, &whole)?);

            context.announce(summary(&tree.root, &writer.sample, &layers.model.output_names()));
            context.announce(format!("{} tensors: dump data success", writer.sample.tensors.len()));
            samples.push(writer.sample);
        }
    }
    Ok((tree, samples, warnings))
}

/// The runtime writes the operators' tensors itself, or a compiled model has only its outputs to show.
fn whole(
    options: &DumpOptions,
    sweep: &Sweep,
    mut recording: Recording,
    source: Option<&dyn Network>,
    context: &Context,
) -> Result<DumpReport> {
    if !options.include.is_empty() || !options.exclude.is_empty() {
        return Err(Error::input(
            "--include, --exclude: this model runs whole, so its tensors cannot be chosen; leave the flag out",
        ));
    }
    let model = recording.model;
    recording.note_if_only_outputs();
    let names: Vec<_> = model.runnable.outputs.iter().map(|output| output.name.as_str()).collect();
    for shapes in &sweep.runs {
        let flags = options.inputs.with_shapes(shapes.clone());
        let mut requests =
            Requests::new(&explained(model, source), &flags, &[], MissingInput::Random, context)?;
        let count = requests.count().unwrap_or(1);
        for request in 0..count {
            let (inputs, tree) = (requests.named_sample(request)?, recording.tree()?);
            let (root, swept) = (tree.root.clone(), sweep.has_folders.then_some(shapes));
            let folder = sample_folder(tree, options, swept, &inputs, name_in(&requests, request));
            let (sample, operators) = recording.add(folder, &inputs, |index| requests.is_made_up(index))?;
            context.announce(summary(&root, sample, &names));
            let dumped = operators.map_or(plural(names.len(), "output"), |count| plural(count, "operator"));
            context.announce(format!("{dumped}: dump data success"));
        }
    }
    recording.add_warnings(context.take_warnings());
    recording.finish(options.inputs.seed)
}

/// What a request's folder is called after, where a feed holds several.
fn name_in(requests: &Requests, request: u64) -> Option<String> {
    let stem = |samples: &SampleMap| {
        Some(samples.stem(samples.samples_in(request).first()?).to_string_lossy().into_owned())
    };
    let name = requests.samples().and_then(|it| stem(it)).unwrap_or(request.to_string());
    requests.count().is_some_and(|count| count > 1).then_some(name)
}

/// `shapes` is given in a sweep.
fn sample_folder(
    tree: &mut Tree,
    options: &DumpOptions,
    shapes: Option<&ShapeOptions>,
    inputs: &Named,
    name: Option<String>,
) -> String {
    let specs = accelrig_core::layers::specs(inputs);
    let shape = shapes.map(|shapes| tree.shape_folder(&swept(&specs, shapes, options)));
    let name = name.map(|name| tree.sample_folder(&name));
    [shape, name].into_iter().flatten().collect::<Vec<_>>().join("-")
}

/// The inputs that name a shape's folder: as in msprobe those of `--dym_shape_range`, in its order.
fn swept<'a>(inputs: &'a [TensorSpec], shapes: &ShapeOptions, options: &DumpOptions) -> Vec<&'a TensorSpec> {
    if options.dym_shape_range.is_none() || !shapes.dim.is_empty() {
        return inputs.iter().collect();
    }
    let names = shapes.input_shape.iter().filter_map(|clause| Some(clause.rsplit_once(':')?.0));
    names
        .filter_map(|name| {
            inputs.get(input_named(inputs, name).or_else(|_| input_named(inputs, name.trim())).ok()?)
        })
        .collect()
}

/// Returns warnings.
fn write_layers(
    writer: &mut SampleWriter,
    layers: &Layers,
    inputs: &Named,
    whole: &Named,
) -> Result<Vec<String>> {
    let exposed = writer.write_layers(layers, inputs)?;
    let mut warnings = Vec::new();
    if !writer.skipped.is_empty() {
        warnings.push(format!("{NOT_PLAIN}: {}", quoted_list(&writer.skipped)));
    }
    if layers.executor.keeps_quantised_units {
        warnings.push(
            "the floats inside QDQ units are not dumped: exposing them would undo the integer kernels".into(),
        );
    }
    let precision = layers.executor.info().map(|info| info.precision);
    for (index, (name, untouched)) in whole.iter().enumerate() {
        let Some(exposed) = exposed.get(name) else { continue };
        let change = precision.and_then(|it| changed_by_exposing(name, exposed, untouched, it));
        let is_off_device = layers.executor.site_off_device(name).is_some();
        if (change.is_some() || is_off_device) && !is_random(layers.model, name) {
            let site = layers.executor.site_of_output(name);
            writer.write_whole_model_output(index, name, untouched, site)?;
            warnings.extend(change);
        }
    }
    Ok(warnings)
}

fn is_random(model: &dyn Network, output: &str) -> bool {
    model.nodes_between(&[output.into()], &|_| false).iter().any(|&node| model.nodes()[node].is_random())
}

/// A line for each input, and for each of the outputs `names`.
fn summary(root: &Path, sample: &Sample, names: &[&str]) -> String {
    let names: HashSet<_> = names.iter().copied().collect();
    let outputs = sample.tensors.iter().filter(|entry| names.contains(entry.name.as_str()));
    let lines =
        sample.inputs.iter().map(|entry| ("Input ", entry)).chain(outputs.map(|entry| ("Output", entry)));
    let line = |(side, entry): (&str, &crate::dump::manifest::Entry)| {
        let (name, file) = (printable(&entry.name), printable(&root.join(&entry.file).to_string_lossy()));
        format!("{side} '{name}' Shape: {:?} Data type: {} File: {file}\n", entry.shape, entry.dtype)
    };
    lines.map(line).collect()
}
