//! Dumps written by an Ascend NPU, in device layouts and under the compiler's names.

use std::path::Path;

use accelrig_feeds::npu::{DumpRun, find_runs};
use accelrig_feeds::{Error, Result};
use accelrig_graph::{AscendModel, OnnxModel, onnx_tensors};

use super::msprobe::file_key;
use super::open::{DUMP_DATA, name_of};
use super::{Content, Item, Kind, Sample, Stored, StoredOptions, Value};

pub fn is_in(folder: &Path) -> Result<bool> {
    Ok(!find_runs(folder)?.is_empty())
}

/// Each run is a sample. `path` may also be one dump file.
pub fn open(path: &Path, options: StoredOptions) -> Result<Stored> {
    let runs = find_runs(path)?;
    if runs.iter().any(|run| run.model_name != runs[0].model_name) {
        return Err(Error::in_file(path, "holds dumps of several models; name the folder of one"));
    }
    let beside = if options.compiled.is_none() { runs.first().and_then(compiled_beside) } else { None };
    let compiled = options.compiled.or(beside.as_ref());
    let mut samples = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let mut sample =
            options.graph.map_or_else(|| by_operator(run), |graph| by_graph(run, compiled, graph))?;
        let shape = sample_folder(run).filter(|shape| shape.parent() == Some(path));
        let is_alone = runs.iter().filter(|other| sample_folder(other) == shape).count() == 1;
        sample.name = shape.filter(|_| is_alone).map(name_of).or((runs.len() > 1).then(|| index.to_string()));
        samples.push(sample);
    }
    let kind = if path.is_dir() || options.graph.is_some() { Kind::NpuDump } else { Kind::TensorFile };
    Ok(Stored { device: Some("ascend".into()), ..Stored::new(path, kind, Content::Samples(samples)) })
}

/// The folder that holds the run's `dump_data`.
fn sample_folder(run: &DumpRun) -> Option<&Path> {
    run.folder.ancestors().find(|folder| folder.ends_with(DUMP_DATA))?.parent()
}

/// The JSON of the compiled model, which offline-dump leaves in the tree's `model` folder.
fn compiled_beside(run: &DumpRun) -> Option<AscendModel> {
    let folders =
        sample_folder(run)?.ancestors().take(2).filter_map(|root| root.join("model").read_dir().ok());
    let files = folders.flatten().flatten().map(|entry| entry.path());
    files
        .filter(|file| file.extension().is_some_and(|it| it == "json"))
        .find_map(|file| AscendModel::open(&file).ok())
}

fn by_graph(run: &DumpRun, compiled: Option<&AscendModel>, graph: &OnnxModel) -> Result<Sample> {
    let mapping = onnx_tensors(run, compiled, graph)?;
    let items = mapping.matched.into_iter().map(|tensor| Item {
        is_input: graph.producer(&tensor.onnx_tensor).is_none(),
        ..Item::new(tensor.onnx_tensor.clone(), Value::MappedNpu(Box::new(tensor)))
    });
    Ok(Sample { items: items.collect(), strays: mapping.unmatched, ..Sample::default() })
}

/// With no graph, only operators that kept their names can match.
fn by_operator(run: &DumpRun) -> Result<Sample> {
    let mut items = Vec::new();
    for file in &run.files {
        let dump = file.open()?;
        for (slot, tensor) in dump.outputs.into_iter().enumerate() {
            let item = Item::new(file_key(&dump.op_name, slot, 0), Value::Npu(Box::new(tensor)));
            items.push(Item {
                node: Some(dump.op_name.clone()),
                op: Some(dump.op_type.clone()),
                slot,
                ..item
            });
        }
    }
    Ok(Sample { items, ..Sample::default() })
}
