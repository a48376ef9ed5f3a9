//! The tensors of an NPU dump under their ONNX names.

use std::collections::{BTreeMap, HashSet};

use accelrig_feeds::npu::{DumpFile, DumpRun, DumpTensor, Layout, RunFile};
use accelrig_feeds::{DType, Error, Result, Tensor};

use super::node_names::NodeNames;
use super::onnx_names::OnnxNames;
use super::operator::fixed_shape;
use super::origins::{Port, TensorOrigins};
use super::{AscendModel, Descriptor};
use crate::Network;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NpuMapping {
    /// One for each ONNX tensor: graph inputs first, then in the order of the ONNX nodes.
    pub matched: Vec<MappedTensor>,
    /// The dumped outputs, as `operator:slot`, that no ONNX tensor is known for. Copies of a match are left out.
    pub unmatched: Vec<String>,
    node_names: NodeNames,
}

impl NpuMapping {
    /// The position in [`Network::nodes`] of the node that the compiler calls `name`.
    pub fn node_position(&self, name: &str) -> Option<usize> {
        self.node_names.recorded_position(name)
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MappedTensor {
    pub onnx_tensor: String,
    /// The NPU operator that the tensor came out of; for a graph input, the one whose file holds it.
    pub npu_op: String,
    /// The ONNX nodes that went into that operator, in graph order, without constants. None for a graph input.
    pub fused_nodes: Vec<String>,
    pub stored: DumpTensor,
    /// `None` if neither the dump nor the graph gives a shape and layout that fit what is stored.
    original: Option<(Vec<usize>, Layout)>,
}

impl MappedTensor {
    /// In logical order and the device's element type. The compiler adds and removes axes of size 1 and
    /// drops reshapes, so the element count is the ONNX tensor's, but the shape may not be.
    pub fn read(&self) -> Result<Tensor> {
        match &self.original {
            Some((shape, layout)) => self.stored.read_as(shape, *layout),
            None => self.stored.read(),
        }
    }
}

/// How far a dumped tensor is from the operator that computed its values. The nearest copy is used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Distance {
    Computed,
    /// Dumped as the input of the next operator.
    Read,
    Converted,
}

struct Candidate<'a> {
    distance: Distance,
    step: usize,
    tensor: &'a DumpTensor,
    original: Option<(Vec<usize>, Layout)>,
}

/// Maps a run's tensors to those of `onnx`. Without `compiled`, only what the dump's headers prove is matched.
pub fn onnx_tensors(run: &DumpRun, compiled: Option<&AscendModel>, onnx: &dyn Network) -> Result<NpuMapping> {
    let files: Vec<DumpFile> = run.files.iter().map(RunFile::open).collect::<Result<_>>()?;
    let names = OnnxNames::new(onnx, &recorded_names(&files, compiled))?;
    let origins = TensorOrigins::new(&files, compiled, &names);
    if let (Some(compiled), Some(first)) = (compiled, files.first())
        && !origins.steps.iter().any(|step| step.operator.is_some() && !step.files.is_empty())
    {
        let cause = format!("has none of the dump's operators, such as {:?}", first.op_name);
        return Err(Error::in_file(&compiled.path, cause).advice("give the model that made the dump"));
    }

    let model_outputs = compiled.map(|compiled| model_outputs(compiled, &origins)).unwrap_or_default();
    let mut candidates = BTreeMap::<&str, Vec<Candidate>>::new();
    let mut outputs: Vec<(String, Vec<&str>)> = Vec::new();
    for (order, file) in files.iter().enumerate() {
        let at = origins.positions[file.op_name.as_str()];
        let is_only_file = origins.steps[at].files.len() == 1;
        for (slot, tensor) in file.outputs.iter().enumerate() {
            let descriptor = descriptor(&origins, (at, slot));
            let distance = if origins.is_converter(at) { Distance::Converted } else { Distance::Computed };
            let own = origins.tensors.get(&(at, slot)).map(|name| (name.as_str(), distance));
            let returned = model_outputs.iter().filter(|(port, _)| *port == (at, slot));
            let mut held = Vec::new();
            for (name, distance) in
                own.into_iter().chain(returned.map(|(_, name)| (*name, Distance::Converted)))
            {
                if is_only_file && descriptor.is_none_or(|descriptor| agrees(descriptor, tensor)) {
                    let original = original(tensor, descriptor);
                    candidates.entry(name).or_default().push(Candidate {
                        distance,
                        step: at,
                        tensor,
                        original,
                    });
                    held.push(name);
                }
            }
            outputs.push((format!("{}:{slot}", file.op_name), held));
        }
        for slot in (0..file.inputs.len()).filter(|_| is_only_file) {
            if let Some((name, candidate)) = input_candidate(&origins, at, file, slot, order == 0) {
                candidates.entry(name).or_default().push(candidate);
            }
        }
    }

    let chosen = |(name, candidates)| Some(mapped(&origins, name, choose(candidates)?));
    let mut matched: Vec<MappedTensor> = candidates.into_iter().filter_map(chosen).collect();
    matched.sort_by_key(|tensor| onnx.producer(&tensor.onnx_tensor));
    let found: HashSet<&str> = matched.iter().map(|tensor| tensor.onnx_tensor.as_str()).collect();
    let mut listed = HashSet::new();
    outputs.retain(|(label, held)| {
        !held.iter().any(|name| found.contains(name)) && listed.insert(label.clone())
    });
    let unmatched = outputs.into_iter().map(|(label, _)| label).collect();
    Ok(NpuMapping { matched, unmatched, node_names: names.nodes })
}

/// Every name in the dump and the compiled model that may be an ONNX node's.
fn recorded_names<'a>(files: &'a [DumpFile], compiled: Option<&'a AscendModel>) -> Vec<&'a str> {
    let mut names = Vec::new();
    for file in files {
        names.push(file.op_name.as_str());
        names.extend(file.outputs.iter().filter_map(|tensor| Some(tensor.origin.as_ref()?.node.as_str())));
    }
    for operator in compiled.map_or(&[][..], AscendModel::operators) {
        names.push(&operator.name);
        names.extend(operator.original_names.iter().map(String::as_str));
        names.extend(operator.outputs.iter().filter_map(|tensor| tensor.origin_name.as_deref()));
    }
    names
}

/// The ONNX outputs that the compiled model's output names, `node:index` or `node:index:name`, stand for.
fn model_outputs<'a>(compiled: &AscendModel, origins: &TensorOrigins<'a>) -> Vec<(Port, &'a str)> {
    let onnx_outputs = origins.onnx.model.output_names();
    let resolve = |label: &str| {
        let by_name = || label.splitn(3, ':').nth(2);
        let by_node = || {
            let (node, index) = label.rsplit_once(':')?;
            origins.onnx.output_of(origins.onnx.recorded_position(node)?, index.parse().ok()?)
        };
        let name = by_name().or_else(by_node)?;
        onnx_outputs.iter().copied().find(|output| *output == name)
    };
    let outputs = compiled.outputs().into_iter().zip(&compiled.output_sources);
    outputs
        .filter_map(|(spec, (source, slot))| {
            Some(((*origins.positions.get(source.as_str())?, *slot), resolve(&spec.name)?))
        })
        .collect()
}

fn input_candidate<'a>(
    origins: &'a TensorOrigins,
    at: usize,
    file: &'a DumpFile,
    slot: usize,
    is_first: bool,
) -> Option<(&'a str, Candidate<'a>)> {
    let (step, tensor) = (&origins.steps[at], &file.inputs[slot]);
    if step.operator.is_none() {
        // Later operators may read a graph input through helpers that only the graph would show.
        let name = if origins.is_converter(at) {
            origins.tensors.get(&(at, slot))?
        } else {
            origins.onnx.node(origins.onnx.position(step.name).filter(|_| is_first)?).inputs().get(slot)?
        };
        let input = origins
            .onnx
            .input(name)
            .filter(|input| tensor.dtype.map(DType::is_float) == Some(input.dtype.is_float()))?;
        let original = original(tensor, None);
        return Some((&input.name, Candidate { distance: Distance::Read, step: at, tensor, original }));
    }
    // A dump may leave inputs out, and then only the first is sure to be in its place.
    let port = (*step.sources.get(slot).filter(|_| slot == 0 || step.sources.len() == file.inputs.len())?)?;
    let name = origins.tensors.get(&port)?;
    let descriptor =
        descriptor(origins, port).filter(|output| agrees(output, tensor) && output.dtype == tensor.dtype)?;
    let distance = if origins.is_converter(port.0) { Distance::Converted } else { Distance::Read };
    let step = if origins.onnx.input(name).is_some() { at } else { port.0 };
    Some((name, Candidate { distance, step, tensor, original: original(tensor, Some(descriptor)) }))
}

fn descriptor<'a>(origins: &TensorOrigins<'a>, (at, slot): Port) -> Option<&'a Descriptor> {
    origins.steps[at].operator?.outputs.get(slot)
}

/// False where the graph comes from another compilation than the dump.
fn agrees(descriptor: &Descriptor, tensor: &DumpTensor) -> bool {
    let count = |shape: &[usize]| DType::U8.bytes_for(shape);
    fixed_shape(&descriptor.shape).is_none_or(|shape| count(&shape) == count(&tensor.shape))
}

/// The header's shape is the one that ran; the graph's layout is stated where the header's may be a default.
fn original(tensor: &DumpTensor, descriptor: Option<&Descriptor>) -> Option<(Vec<usize>, Layout)> {
    let layout = descriptor.and_then(|descriptor| descriptor.origin_layout);
    let compiled_shape = descriptor.and_then(|descriptor| fixed_shape(descriptor.origin_shape.as_ref()?));
    let choices = [
        tensor.original_shape.clone().zip(layout),
        compiled_shape.map(|shape| (shape, layout.unwrap_or(Layout::Nd))),
        tensor.original().ok(),
    ];
    choices.into_iter().flatten().find(|(shape, layout)| tensor.can_read_as(shape, *layout))
}

/// `None` if two operators both say that they computed the tensor.
fn choose(candidates: Vec<Candidate>) -> Option<Candidate> {
    let is_clear =
        candidates.iter().filter(|candidate| candidate.distance == Distance::Computed).count() <= 1;
    candidates
        .into_iter()
        .min_by_key(|candidate| (candidate.original.is_none(), candidate.distance))
        .filter(|_| is_clear)
}

fn mapped(origins: &TensorOrigins, name: &str, candidate: Candidate) -> MappedTensor {
    let (onnx, step) = (origins.onnx, &origins.steps[candidate.step]);
    let mut fused_nodes = Vec::new();
    if let Some(producer) = onnx.model.producer(name) {
        // A batch normalisation also lists the node before it, whose output it merely reads.
        let sources = step.sources.iter().flatten().filter_map(|port| origins.tensors.get(port));
        let upstream: Vec<usize> = sources.filter_map(|tensor| onnx.model.producer(tensor)).collect();
        let mut nodes = onnx.computing(step.original_names());
        nodes.retain(|node| !upstream.contains(node));
        nodes.insert(producer);
        fused_nodes.extend(nodes.into_iter().map(|node| onnx.node(node).name().to_owned()));
    }
    MappedTensor {
        onnx_tensor: name.into(),
        npu_op: step.name.into(),
        fused_nodes,
        stored: candidate.tensor.clone(),
        original: candidate.original,
    }
}
