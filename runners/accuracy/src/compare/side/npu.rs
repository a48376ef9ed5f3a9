//! Dumps written by an Ascend NPU, in device layouts and under the compiler's names.

use std::collections::BTreeSet;
use std::path::Path;

use accelrig_core::paths::name_of;
use accelrig_feeds::npu::{DumpRun, find_runs, find_whole_runs};
use accelrig_feeds::{Error, Result, StoredTensor, TensorSpec};
use accelrig_graph::{AscendModel, Network, NpuMapping, onnx_tensors};

use super::msprobe::file_key;
use super::{Item, Kind, Sample, Stored, StoredData, StoredOptions, Value};
use crate::dump::manifest::Manifest;
use crate::dump::names::DUMP_DATA;
use crate::dump::names::dumps_natively;

pub fn is_in(folder: &Path) -> Result<bool> {
    Ok(!find_runs(folder)?.is_empty())
}

/// Each run is a sample. `path` may also be one dump file.
pub fn open(path: &Path, options: StoredOptions) -> Result<Stored> {
    let runs = find_whole_runs(path)?;
    let models: BTreeSet<_> = runs.iter().map(|run| run.model_name.as_deref()).collect();
    if models.len() > 1 {
        let label = |name: Option<&str>| {
            name.map_or("files outside a model's folder".into(), |name| format!("{name:?}"))
        };
        let examples: Vec<_> = models.into_iter().take(2).map(label).collect();
        let cause = format!("holds dumps of several models, such as {}", examples.join(" and "));
        return Err(Error::in_file(path, cause).advice("name the folder of one"));
    }
    let mut samples = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let mut sample = sample_of(run, options, &mut [])?;
        let shape = sample_folder(run).filter(|shape| shape.parent() == Some(path));
        let is_alone = runs.iter().filter(|other| sample_folder(other) == shape).count() == 1;
        sample.name = shape.filter(|_| is_alone).map(name_of).or((runs.len() > 1).then(|| index.to_string()));
        samples.push(sample);
    }
    let kind = if path.is_dir() || options.graph.is_some() { Kind::NpuDump } else { Kind::TensorFile };
    Ok(Stored { device: Some("ascend".into()), ..Stored::new(path, kind, StoredData::Samples(samples)) })
}

/// Adds what the NPU dumped to a tree of our own, whose manifest lists only the inputs and outputs.
pub fn with_operators(
    mut tree: Stored,
    root: &Path,
    manifest: &Manifest,
    named: &Path,
    options: StoredOptions,
) -> Result<Stored> {
    let (true, StoredData::Samples(samples)) = (dumps_natively(&manifest.device), &mut tree.content) else {
        return Ok(tree);
    };
    let folders = manifest.samples.iter().map(|sample| root.join(&sample.folder));
    let folders = folders.filter(|folder| folder.exists() && (named == root || named.starts_with(folder)));
    for (sample, folder) in samples.iter_mut().zip(folders) {
        let folder = folder.join(DUMP_DATA).join("npu");
        let [run] = &find_whole_runs(&folder)?[..] else {
            return Err(Error::in_file(&folder, "should hold the dump of one run; run offline-dump again"));
        };
        let mut at_the_host = std::mem::take(&mut sample.items);
        *sample = Sample { name: sample.name.take(), ..sample_of(run, options, &mut at_the_host)? };
        at_the_host.into_iter().try_for_each(|item| add_from_host(sample, item, options.graph))?;
    }
    Ok(Stored { kind: Kind::NpuDump, ..tree })
}

/// An input as it was sent, or an output as it arrived.
fn add_from_host(sample: &mut Sample, mut item: Item, graph: Option<&dyn Network>) -> Result<()> {
    let (Some(graph), Some(stored)) = (graph, item.value.stored(None)?) else {
        sample.items.push(item);
        return Ok(());
    };
    let specs = if item.is_input { graph.inputs() } else { graph.outputs() }.unwrap_or_default();
    let spec = specs.iter().find(|spec| spec.name == item.name);
    if item.is_input && spec.is_some_and(|spec| spec.dtype.is_float() && !stored.dtype().is_float()) {
        // AIPP made the model's input from these bytes, so only the dump can have it.
        return Ok(());
    } else if let Some(shape) = spec.and_then(|spec| onnx_shape(stored.shape(), spec)) {
        let mut tensor = stored.read()?;
        tensor.reset(tensor.dtype(), &shape)?;
        item.value = Value::Stored(StoredTensor::in_memory(tensor));
    }
    match sample.items.iter_mut().find(|dumped| dumped.name == item.name) {
        Some(dumped) if item.is_input => *dumped = item,
        Some(_) => sample.whole_model.push(item),
        None => sample.items.push(item),
    }
    Ok(())
}

/// The tensor behind `node:index`, which is all that atc's `--out_nodes` leaves of an output's name.
fn node_output(graph: &dyn Network, mapping: &NpuMapping, label: &str) -> Option<String> {
    let (name, index) = label.rsplit_once(':')?;
    let node = graph.nodes().get(mapping.node_position(name)?)?;
    node.outputs().get(index.parse::<usize>().ok()?).cloned()
}

/// The shape that ONNX gives a tensor, where atc has added or dropped axes of 1.
fn onnx_shape(shape: &[usize], spec: &TensorSpec) -> Option<Vec<usize>> {
    let dims = spec.dims.as_ref().filter(|dims| dims.len() != shape.len())?;
    let fixed: usize = dims.iter().filter_map(|dim| dim.fixed()).try_fold(1, usize::checked_mul)?;
    let open = shape.iter().product::<usize>().checked_div(fixed)?;
    let wanted: Vec<_> = dims.iter().map(|dim| dim.fixed().unwrap_or(open)).collect();
    let squeezed = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&size| size != 1));
    (squeezed(&wanted) == squeezed(shape)).then_some(wanted)
}

impl Stored {
    /// A tree that was made just now from the model at `path`, and that the user never sees.
    pub fn standing_for(self, path: &Path) -> Self {
        // With outputs alone, there is no single operator to look at.
        let kind = if self.kind == Kind::NpuDump { Kind::NpuDump } else { Kind::Folder };
        Self { path: path.into(), kind, ..self }
    }
}

/// Also gives the outputs among `at_the_host` their ONNX names.
fn sample_of(run: &DumpRun, options: StoredOptions, at_the_host: &mut [Item]) -> Result<Sample> {
    let Some(graph) = options.graph else { return by_operator(run) };
    let beside = if options.compiled.is_none() { compiled_beside(run)? } else { None };
    let mapping = onnx_tensors(run, options.compiled.or(beside.as_ref()), graph)?;
    for item in at_the_host.iter_mut().filter(|item| !item.is_input && graph.producer(&item.name).is_none()) {
        if let Some(name) = node_output(graph, &mapping, &item.name) {
            item.name = name;
        }
    }
    Ok(by_graph(mapping, graph))
}

/// The folder that holds the run's `dump_data`.
fn sample_folder(run: &DumpRun) -> Option<&Path> {
    run.folder.ancestors().find(|folder| folder.ends_with(DUMP_DATA))?.parent()
}

/// The compiled model or its JSON, which offline-dump leaves in the `model` folder of the shape or the tree.
fn compiled_beside(run: &DumpRun) -> Result<Option<AscendModel>> {
    let roots = sample_folder(run).into_iter().flat_map(|folder| folder.ancestors().take(2));
    let files = roots.filter_map(|root| root.join("model").read_dir().ok()).flatten().flatten();
    let is_graph = |file: &Path| file.extension().is_some_and(|it| it == "json" || it == "om");
    let mut first_error = None;
    for file in files.map(|entry| entry.path()).filter(|it| is_graph(it) && !name_of(it).starts_with('.')) {
        match AscendModel::open(&file) {
            Ok(model) => return Ok(Some(model)),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    first_error.map_or(Ok(None), Err)
}

fn by_graph(mapping: NpuMapping, graph: &dyn Network) -> Sample {
    let items = mapping.matched.into_iter().map(|tensor| Item {
        is_input: graph.producer(&tensor.onnx_tensor).is_none(),
        ..Item::new(tensor.onnx_tensor.clone(), Value::MappedNpu(Box::new(tensor)))
    });
    Sample { items: items.collect(), strays: mapping.unmatched, ..Sample::default() }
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
