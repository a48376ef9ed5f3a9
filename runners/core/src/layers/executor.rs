//! Runs a part of a model, or the whole of it, once on a device.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use accelrig_feeds::{DType, Result, Tensor, TensorSpec};
use accelrig_ffi::{
    Capabilities, Device, DeviceInfo, DeviceSpec, LoadOptions, Model, Placement, Precision, Site, Source,
};
use accelrig_graph::{Network, NetworkFormat, OnnxModel, TfGraph};

use super::Named;

/// Up to this size, of model and of inputs, loading takes longer than running.
const SMALL_BYTES: usize = 256 << 10;
const MOST_KEPT: usize = 256;

type Bytes = Arc<Vec<u8>>;

pub struct Executor {
    device: DeviceSpec,
    options: LoadOptions,
    capabilities: Capabilities,
    /// Whether a model that is run layer by layer shows only the integers between its QDQ units.
    pub keeps_quantised_units: bool,
    /// The model's own float type. A part of it may have no weights to tell by.
    precision: Precision,
    /// Small parts stay loaded for the next sample, keyed by their bytes.
    kept: Mutex<HashMap<Bytes, Arc<dyn Device>>>,
    seen: Mutex<Seen>,
}

/// What the runs so far have shown.
#[derive(Default)]
struct Seen {
    info: Option<DeviceInfo>,
    whole_model: Option<Placement>,
    /// The tensors of parts that the device did not compute.
    off_device: HashMap<String, Site>,
    /// The nodes of parts that the CPU computed. Exposing a tensor can undo the fusion that kept one on the device.
    on_cpu: HashSet<usize>,
}

impl Executor {
    pub fn new(device: DeviceSpec, mut options: LoadOptions, model: &dyn Network) -> Self {
        accelrig_ffi::reuse_freed_memory();
        options.one_shot = true;
        let precision = model.float_type().and_then(Precision::of).unwrap_or(Precision::F32);
        let capabilities = device.capabilities(&options);
        let keeps_quantised_units = capabilities.fuses_quantisers && model.is_quantised();
        Self {
            device,
            options,
            capabilities,
            keeps_quantised_units,
            precision,
            kept: Mutex::default(),
            seen: Mutex::default(),
        }
    }

    /// The reference runtime, computing each operator as it is written.
    pub fn plain(model: &dyn Network) -> Self {
        let mut options = LoadOptions::default();
        options.optimise = false;
        Self::new(Self::reference_device(model), options, model)
    }

    /// The same device, for runs that are no part of what [`info`](Self::info) reports.
    pub fn fresh(&self, model: &dyn Network) -> Self {
        Self::new(self.device.clone(), self.options.clone(), model)
    }

    /// The runtime that defines what the model's operators compute.
    pub fn reference_device(model: &dyn Network) -> DeviceSpec {
        match model.format() {
            NetworkFormat::Onnx(_) => DeviceSpec::Cpu,
            NetworkFormat::TensorFlow(_) => DeviceSpec::TensorFlow,
        }
    }

    /// Known once anything has run. It has the warnings of every part so far.
    pub fn info(&self) -> Option<DeviceInfo> {
        let seen = self.seen();
        let mut info = seen.info.clone()?;
        info.nodes_on_cpu = info.nodes_on_cpu.map(|most| most.max(seen.on_cpu.len()));
        Some(info)
    }

    /// For a tensor that [`run`](Self::run) has returned, and that the device did not compute.
    pub fn site_off_device(&self, tensor: &str) -> Option<Site> {
        self.seen().off_device.get(tensor).copied()
    }

    /// For an output of [`run_whole`](Self::run_whole) that owes nothing to the device.
    pub fn site_of_output(&self, output: &str) -> Option<Site> {
        self.seen().whole_model.as_ref()?.site_of_output(output)
    }

    /// A Constant node's value comes from the model, and shows nothing of a device that tells what it computes.
    pub fn note_constant(&self, tensor: &str) {
        let mut seen = self.seen();
        if seen.whole_model.is_some() {
            seen.off_device.insert(tensor.into(), Site::Removed);
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An output stands for every node of `part` since the last output, and any of those may be on the CPU.
    fn note_sites(&self, model: &dyn Network, part: &[usize], outputs: &[String], placement: &Placement) {
        let site_of = |node: usize| placement.site_of(model.nodes()[node].name());
        let is_known = |name: &str| {
            outputs.iter().any(|it| it == name)
                || model.producer(name).is_none_or(|node| !part.contains(&node))
        };
        let mut seen = self.seen();
        for (name, last) in outputs.iter().filter_map(|name| Some((name, model.producer(name)?))) {
            let mut on_cpu = model.nodes_between(std::slice::from_ref(name), &is_known);
            on_cpu.retain(|&node| site_of(node) == Site::Cpu);
            let site = if on_cpu.is_empty() { site_of(last) } else { Site::Cpu };
            seen.off_device.extend((site != Site::Device).then(|| (name.clone(), site)));
            seen.on_cpu.extend(on_cpu);
        }
    }

    /// The untouched model, as a user would run it.
    pub fn run_whole(&self, model: &Model, inputs: &Named) -> Result<Named> {
        let mut model = model.clone();
        model.inputs = specs(inputs);
        let device = accelrig_ffi::load(&self.device, &model, &self.options)?;
        self.seen().whole_model.clone_from(&device.info().placement);
        self.execute(&*device, inputs, model.outputs.into_iter().map(|output| output.name))
    }

    /// Computes `outputs` with just `nodes`. An input takes the place of any weight of its name.
    pub fn run(
        &self,
        model: &dyn Network,
        nodes: &[usize],
        inputs: &Named,
        outputs: &[String],
    ) -> Result<Named> {
        if outputs.is_empty() {
            return Ok(Vec::new());
        }
        match model.format() {
            NetworkFormat::Onnx(model) => self.run_cut(model, nodes, inputs, outputs),
            NetworkFormat::TensorFlow(frozen) => {
                let mut part = frozen_part(frozen, inputs, outputs);
                part.precision = self.precision;
                let device = accelrig_ffi::load(&self.device, &part, &self.part_options())?;
                self.execute(&*device, inputs, outputs.iter().cloned())
            }
        }
    }

    fn run_cut(
        &self,
        model: &OnnxModel,
        nodes: &[usize],
        inputs: &Named,
        outputs: &[String],
    ) -> Result<Named> {
        let mut part = model.cut(nodes, &specs(inputs), outputs)?;
        // A compiling runtime needs shapes and axes as constants, which in the whole model they fold to.
        let is_shape = |(name, tensor): &&(String, Arc<Tensor>)| {
            let is_small = tensor.shape().len() <= 1 && tensor.len() <= 16;
            self.capabilities.compiles
                && is_small
                && tensor.dtype() == DType::I64
                && model.producer(name).is_some()
        };
        let shapes: Vec<_> =
            inputs.iter().filter(is_shape).map(|(name, tensor)| (name.as_str(), &**tensor)).collect();
        if !shapes.is_empty() {
            part = part.with_weights(&shapes)?;
        }
        let inputs: Named = inputs.iter().filter(|input| !is_shape(input)).cloned().collect();
        if self.capabilities.narrows_outputs {
            return self.run_in_own_types(&part, &inputs, outputs);
        }
        let device = self.load(&part, &inputs, outputs)?;
        device
            .info()
            .placement
            .iter()
            .for_each(|placement| self.note_sites(model, nodes, outputs, placement));
        self.execute(&*device, &inputs, outputs.iter().cloned())
    }

    fn part_options(&self) -> LoadOptions {
        let mut options = self.options.clone();
        options.is_part = true;
        options
    }

    /// The next part needs the outputs in the model's types. A run on the CPU tells those.
    fn run_in_own_types(&self, part: &OnnxModel, inputs: &Named, outputs: &[String]) -> Result<Named> {
        let (_, mut model) = runnable(part, false, inputs, outputs)?;
        let on_cpu = Self::plain(part).run_whole(&model, inputs)?;
        if inputs.is_empty() {
            // The compiler would fold such a part on the host too, and an executable needs an input.
            return Ok(on_cpu);
        }
        (model.outputs, model.precision) = (specs(&on_cpu), self.precision);
        self.run_whole(&model, inputs)
    }

    fn load(&self, part: &OnnxModel, inputs: &Named, outputs: &[String]) -> Result<Arc<dyn Device>> {
        let (bytes, mut runnable) = runnable(part, self.capabilities.maps_external_data, inputs, outputs)?;
        runnable.precision = self.precision;
        let input_bytes: usize = inputs.iter().map(|(_, tensor)| tensor.bytes().len()).sum();
        let is_small = bytes.len().max(input_bytes) <= SMALL_BYTES && !part.has_external_data();
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(device) = is_small.then(|| kept.get(&bytes)).flatten() {
            return Ok(device.clone());
        }
        let mut options = self.part_options();
        if is_small && !self.capabilities.compiles {
            options.threads = Some(1);
        }
        let device: Arc<dyn Device> = accelrig_ffi::load(&self.device, &runnable, &options)?.into();
        if is_small && self.capabilities.holds_many_models && kept.len() < MOST_KEPT {
            kept.insert(bytes, device.clone());
        }
        Ok(device)
    }

    fn execute(
        &self,
        device: &dyn Device,
        inputs: &Named,
        names: impl Iterator<Item = String>,
    ) -> Result<Named> {
        self.seen().info.get_or_insert_with(|| device.info().clone()).add_part(device.info());
        let outputs =
            accelrig_ffi::run_once(device, inputs.iter().map(|(_, tensor)| Tensor::clone(tensor)).collect())?;
        Ok(names.zip(outputs.into_iter().map(Arc::new)).collect())
    }

    /// Those of `outputs` that are not tensors of our types.
    pub fn unsupported_outputs(
        model: &dyn Network,
        nodes: &[usize],
        inputs: &Named,
        outputs: &[String],
    ) -> Result<Vec<String>> {
        accelrig_ffi::unsupported_outputs(&match model.format() {
            NetworkFormat::Onnx(model) => {
                runnable(&model.cut(nodes, &specs(inputs), outputs)?, true, inputs, outputs)?.1
            }
            NetworkFormat::TensorFlow(frozen) => frozen_part(frozen, inputs, outputs),
        })
    }
}

pub fn specs(tensors: &Named) -> Vec<TensorSpec> {
    tensors.iter().map(|(name, tensor)| TensorSpec::fixed(name, tensor.dtype(), tensor.shape())).collect()
}

/// The device finds out the real type and shape.
fn open(name: &String) -> TensorSpec {
    TensorSpec { name: name.to_owned(), dtype: DType::F32, dims: None }
}

/// The device cuts the graph at these tensors itself.
fn frozen_part(frozen: &TfGraph, inputs: &Named, outputs: &[String]) -> Model {
    Model::new(Source::TensorFlow(frozen.clone()), specs(inputs), outputs.iter().map(open).collect())
}

fn runnable(
    part: &OnnxModel,
    maps_external_data: bool,
    inputs: &Named,
    outputs: &[String],
) -> Result<(Bytes, Model)> {
    // ONNX Runtime maps external data by itself, but only from a file that really is in the model's folder.
    let is_link = |file: &std::path::PathBuf| file.is_symlink();
    let folder =
        (maps_external_data && part.has_external_data() && !part.external_files().iter().any(is_link))
            .then(|| std::path::absolute(part.folder()).unwrap_or_default());
    let bytes = Arc::new(if folder.is_some() { part.to_bytes() } else { part.to_self_contained_bytes()? });
    let source = Source::OnnxBytes(bytes.clone(), folder);
    Ok((bytes, Model::new(source, specs(inputs), outputs.iter().map(open).collect())))
}
