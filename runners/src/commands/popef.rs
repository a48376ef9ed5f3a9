//! `accelrig popef pack | dump | unpack`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use accelrig_core::document::Provenance;
use accelrig_core::inputs::{InputOptions, MissingInput, Requests, files_named, open_entries};
use accelrig_core::model::ModelFile;
use accelrig_core::names::quoted_list;
use accelrig_core::trust::NamedFiles;
use accelrig_core::units::plural;
use accelrig_core::{Context, outputs, sdk_feeds};
use accelrig_feeds::popef::{self, PackedModel, Popef};
use accelrig_feeds::{
    AtomicFile, Error, FeedEntry, FileNames, FileSet, Result, StoredTensor, TensorSpec, text,
};
use accelrig_ffi::{DeviceSpec, LoadOptions, ipu};
use serde_json::json;

use crate::cli::{PackArgs, PopefCommand};
use crate::console::{self, Console};

pub fn run(command: &PopefCommand, console: &Console, context: &Context) -> Result<()> {
    let named = NamedFiles::default();
    match command {
        PopefCommand::Pack(args) => context.with_limits(args.wait.limits()).job(
            &named.models(&args.model).data(files_named(&args.feed)),
            |context| {
                match &args.model {
                    Some(model) => pack_model(model, args, context)?,
                    None => pack_feeds(args, context)?,
                }
                console.say(format!("Wrote {}", args.output.display()))
            },
        ),
        PopefCommand::Dump { files } => context
            .job(&named.models(files), |_| files.iter().try_for_each(|path| console.say(Popef::open(path)?))),
        PopefCommand::Unpack { file, output } => {
            context.job(&named.models([file]), |context| unpack(file, output, console, context))
        }
    }
}

fn pack_feeds(args: &PackArgs, context: &Context) -> Result<()> {
    let entries = open_entries(&args.feed)?;
    outputs::check([&args.output], &files_named(&args.feed), context)?;
    let mut names = HashSet::new();
    if let Some(repeat) = entries.iter().find(|entry| !names.insert(&entry.name)) {
        return Err(Error::input(format!("--feed: '{}' is given twice", repeat.name)));
    } else if entries.is_empty() {
        return Err(Error::input("--feed: there is no tensor to pack"));
    }
    popef::write_feeds(&args.output, &entries)
}

fn pack_model(path: &Path, args: &PackArgs, context: &Context) -> Result<()> {
    let model = ModelFile::open(path, context)?;
    let graph = model.onnx("packed")?;
    outputs::check([&args.output], &[vec![path.into()], model.side_files()].concat(), context)?;
    let flags = InputOptions::default().with_shapes(args.shapes.options());
    let mut requests = Requests::new(&model, &flags, &[], MissingInput::Random, context)?;
    let mut runnable = model.runnable.clone();
    runnable.inputs = requests.common_specs()?;

    if runnable.outputs.iter().any(|output| output.fixed_shape().is_none()) {
        // Running the model is the only shape inference that is right for every operator.
        let outputs = context
            .watchdog()
            .load(&DeviceSpec::Cpu, &runnable, &LoadOptions::default(), &path.to_string_lossy())
            .and_then(|device| device.run(requests.sample(0)?.into_iter().map(Into::into).collect()))
            .map_err(|error| error.context(format!("{}: cannot find the output shapes", path.display())))?;
        for (spec, tensor) in runnable.outputs.iter_mut().zip(outputs) {
            *spec = TensorSpec::fixed(&spec.name, tensor.dtype(), tensor.shape());
        }
    }
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    popef::write_model(
        &args.output,
        &name,
        &graph.to_self_contained_bytes()?,
        &runnable.inputs,
        &runnable.outputs,
    )
}

struct Array {
    name: String,
    stored: StoredTensor,
}

/// The model, the feeds and the tensors. Of a file that only the SDK can read, just the feeds.
fn contents(path: &Path) -> Result<(Option<PackedModel>, [Vec<Array>; 2])> {
    let file = match Popef::open(path) {
        Err(_) if sdk_feeds::can_read(path) => {
            let arrays = ipu::read_feeds(path)?.into_iter().flat_map(|FeedEntry { name, parts }| {
                parts.into_iter().map(move |stored| Array { name: name.clone(), stored })
            });
            return Ok((None, [arrays.collect(), Vec::new()]));
        }
        file => file?,
    };
    let [feeds, tensors] = [&file.feeds, &file.tensors].map(|blobs| {
        let arrays = blobs.iter().map(|blob| Ok(Array { name: blob.name.clone(), stored: blob.stored()? }));
        arrays.collect::<Result<Vec<_>>>()
    });
    Ok((PackedModel::find(std::slice::from_ref(&file))?, [feeds?, tensors?]))
}

fn unpack(path: &PathBuf, folder: &Path, console: &Console, context: &Context) -> Result<()> {
    let (model, [feeds, tensors]) = contents(path)?;
    let mut stems = FileNames::default();
    let mut arrays: Vec<(&str, &str, PathBuf, StoredTensor)> = Vec::new();
    for (kind, blobs, subfolder) in [("feed", &feeds, ""), ("tensor", &tensors, "tensors")] {
        let mut parts = HashMap::<&str, (usize, usize)>::new();
        blobs.iter().for_each(|blob| parts.entry(&blob.name).or_default().1 += 1);
        for blob in blobs {
            // Blobs of one name are numbered, so that no single one passes for the whole feed.
            let (part, total) = parts.entry(&blob.name).or_default();
            let stem = stems.stem_for(&if *total == 1 {
                blob.name.clone()
            } else {
                format!("{}.part{part}", blob.name)
            });
            *part += 1;
            arrays.push((
                kind,
                &blob.name,
                Path::new(subfolder).join(format!("{stem}.npy")),
                blob.stored.clone(),
            ));
        }
    }
    if model.is_none() && arrays.is_empty() {
        return Err(Error::in_file(path, "holds no ONNX model, feed or tensor to unpack"));
    }

    let (model_path, manifest_path) = (folder.join("model.onnx"), folder.join("manifest.json"));
    let array_paths: Vec<_> = arrays.iter().map(|array| folder.join(&array.2)).collect();
    outputs::check(
        array_paths.iter().chain([&model_path, &manifest_path]),
        std::slice::from_ref(path),
        context,
    )?;
    let earlier = unpacked_earlier(&manifest_path)?;
    let (mut written, mut files) = (FileSet::default(), Vec::new());
    if let Some(model) = model {
        written.add(AtomicFile::holding(&model_path, &model.onnx)?)?;
        files.push(json!({"kind": "model", "name": null, "file": "model.onnx"}));
    }
    for ((kind, name, relative, stored), path) in arrays.iter().zip(&array_paths) {
        written.add_stored(path, name, stored)?;
        files.push(json!({"kind": kind, "name": name, "file": relative}));
    }
    written.add(Provenance::of(context).json_file(
        &manifest_path,
        "unpacked",
        &json!({"files": files}),
    )?)?;
    written.commit()?;
    let new: HashSet<_> = files.iter().filter_map(|entry| entry["file"].as_str()).collect();
    let left: Vec<_> =
        earlier.iter().filter(|file| !new.contains(file.as_str()) && folder.join(file).exists()).collect();
    if !left.is_empty() {
        console::warn(format!("{} also holds {} from an earlier file", folder.display(), quoted_list(left)));
    }
    console.say(format!("Wrote {} and manifest.json to {}", plural(files.len(), "file"), folder.display()))
}

/// The files that an earlier unpacking lists. Any other file of the manifest's name is not ours to replace.
fn unpacked_earlier(manifest: &Path) -> Result<Vec<String>> {
    if !manifest.exists() {
        return Ok(Vec::new());
    }
    let earlier: serde_json::Value = serde_json::from_str(&text::read(manifest)?).unwrap_or_default();
    match earlier["files"].as_array().filter(|_| earlier["kind"] == "unpacked") {
        Some(files) => Ok(files.iter().filter_map(|entry| entry["file"].as_str()).map(Into::into).collect()),
        None => Err(Error::in_file(
            manifest,
            "was not written by unpack, and would be replaced; name another folder",
        )),
    }
}
