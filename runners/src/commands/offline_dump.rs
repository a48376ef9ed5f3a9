//! offline-dump: every layer's output into a tree.

use std::path::Path;

use accelrig_feeds::{Error, Result, TensorSpec};
use accelrig_ffi::DeviceSpec;
use accelrig_graph::OnnxModel;
use serde::Serialize;

use crate::cli::{DumpArgs, InputArgs, ShapeArgs};
use crate::compare::changed_by_exposing;
use crate::console::{self, printable, quoted_list};
use crate::dump::manifest::{FORMAT_VERSION, Manifest, Sample};
use crate::dump::{Layers, SampleWriter, Selection, Sweep, Tree};
use crate::inputs::{Requests, Unfed};
use crate::layers::{Executor, Named};
use crate::model::ModelFile;
use crate::report::{ModelId, Versions};

#[derive(Serialize)]
struct Content {
    versions: Versions,
    model: ModelId,
    #[serde(flatten)]
    manifest: Manifest,
}

pub fn run(args: &DumpArgs) -> Result<()> {
    let model = ModelFile::open(std::slice::from_ref(&args.model_path))?;
    let graph = model.onnx("dumped layer by layer")?;
    let device = args.device.computing(&model)?;
    let sweep = Sweep::new(&args.inputs.shapes, args.dym_shape_range.as_deref())?;
    let mut options = args.device.load_options();
    options.optimise = args.onnx_fusion_switch;
    let layers = Layers {
        model: graph,
        selection: &Selection::new(graph, &args.include, &args.exclude)?,
        device_folder: &device_folder(&device),
        executor: &Executor::new(device, options, graph),
        with_inputs: args.dump_inputs,
    };

    let (mut tree, mut samples, mut warnings) = (None, Vec::new(), Vec::new());
    for shapes in &sweep.runs {
        let flags =
            InputArgs { shapes: shapes.clone(), input_data: args.inputs.input_data.clone(), ..args.inputs };
        let mut requests = Requests::new(&model, &flags, &[], Unfed::Random)?;
        let count = requests.count().unwrap_or(1);
        for request in 0..count {
            // The untouched model runs first, so that a model or flag that cannot work leaves no tree behind.
            let inputs = requests.named_sample(request)?;
            let whole = layers.executor.run_whole(&model.runnable, &inputs);
            let whole =
                whole.map_err(|error| requests.guesses().blame(error.context(model.path.display())))?;
            let tree = match &mut tree {
                Some(tree) => tree,
                unmade => unmade.insert(Tree::create(&args.output_path)?),
            };
            let specs = crate::layers::specs(&inputs);
            let shape = sweep.has_folders.then(|| tree.shape_folder(&swept(&specs, shapes, args)));
            let number = (count > 1).then(|| format!("sample_{request}"));
            let folder = [shape, number].into_iter().flatten().collect::<Vec<_>>().join("-");
            let mut writer = SampleWriter::new(&tree.root, folder);
            writer.write_inputs(&inputs, |index| requests.is_made_up(index))?;
            warnings.extend(write_layers(&mut writer, &layers, &inputs, &whole)?);
            console::say(summary(&tree.root, &writer.sample, graph))?;
            samples.push(writer.sample);
        }
    }

    let (Some(tree), Some(info)) = (tree, layers.executor.info()) else {
        return Err(Error::input("nothing to dump"));
    };
    let name = model.path.with_extension("onnx");
    let model_file =
        Path::new("model").join(format!("new_{}", name.file_name().unwrap_or_default().display()));
    let every_output: Vec<_> = graph.nodes().iter().flat_map(|node| node.outputs()).cloned().collect();
    graph.exposing(&every_output).save(tree.root.join(&model_file))?;
    warnings.extend(info.warnings.clone());
    warnings.dedup();
    warnings.iter().for_each(console::warn);
    let root = tree.finish(&Content {
        versions: Versions::with_runtime(&info.runtime),
        model: model.id()?,
        manifest: Manifest {
            format_version: FORMAT_VERSION,
            seed: args.inputs.seed,
            device: info.name.clone(),
            precision: info.precision.to_string(),
            model_file,
            outputs: graph.output_names().into_iter().map(Into::into).collect(),
            samples,
            warnings,
        },
    })?;
    console::say(format!("offline-dump ends successfully.\n{}", root.display()))
}

fn device_folder(device: &DeviceSpec) -> String {
    match device {
        DeviceSpec::Cpu => "onnx".into(),
        DeviceSpec::Ort(provider) => format!("ort_{provider}"),
        other => other.to_string().split(':').next().unwrap_or_default().into(),
    }
}

/// The inputs that name a shape's folder: as in msprobe those of `--dym_shape_range`, in its order.
fn swept<'a>(inputs: &'a [TensorSpec], shapes: &ShapeArgs, args: &DumpArgs) -> Vec<&'a TensorSpec> {
    if args.dym_shape_range.is_none() || !shapes.dim.is_empty() {
        return inputs.iter().collect();
    }
    let names = shapes.input_shape.iter().filter_map(|clause| Some(clause.rsplit_once(':')?.0));
    names
        .filter_map(|name| inputs.iter().find(|input| input.name == name || input.name == name.trim()))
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
        warnings
            .push(format!("not dumped, since they are not plain tensors: {}", quoted_list(&writer.skipped)));
    }
    let precision = layers.executor.info().map(|info| info.precision);
    for (index, (name, untouched)) in whole.iter().enumerate() {
        let Some(exposed) = exposed.get(name).filter(|_| !is_random(layers.model, name)) else { continue };
        if let Some(warning) = precision.and_then(|it| changed_by_exposing(name, exposed, untouched, it)) {
            writer.write_whole_model_output(index, name, untouched)?;
            warnings.push(warning);
        }
    }
    Ok(warnings)
}

fn is_random(model: &OnnxModel, output: &str) -> bool {
    model.nodes_between(&[output.into()], |_| false).iter().any(|&node| model.nodes()[node].is_random())
}

/// Ends with the line that scripts written for msprobe wait for.
fn summary(root: &Path, sample: &Sample, model: &OnnxModel) -> String {
    let names = model.output_names();
    let outputs = sample.tensors.iter().filter(|entry| names.contains(&entry.name.as_str()));
    let lines =
        sample.inputs.iter().map(|entry| ("Input ", entry)).chain(outputs.map(|entry| ("Output", entry)));
    let line = |(side, entry): (&str, &crate::dump::manifest::Entry)| {
        let (name, file) = (printable(&entry.name), printable(&root.join(&entry.file).to_string_lossy()));
        format!("{side} '{name}' Shape: {:?} Data type: {} File: {file}\n", entry.shape, entry.dtype)
    };
    format!("{}{} tensors: dump data success", lines.map(line).collect::<String>(), sample.tensors.len())
}
