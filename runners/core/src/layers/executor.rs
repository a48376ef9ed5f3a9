//! Runs a part of a model, or the whole of it, on a device.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use accelrig_feeds::text::printable;
use accelrig_feeds::{DType, Result, Tensor, TensorSpec};
use accelrig_ffi::{
    Capabilities, Device, DeviceInfo, DeviceSpec, LoadOptions, Model, Placement, Precision, Site, Source,
};
use accelrig_graph::{Network, NetworkFormat, OnnxModel};

use super::Named;
use super::kept::{Identity, Kept, Key, Origin, Variant};
use super::runnable::{external_bytes, frozen_part, runnable, source_of, specs, with_open_dims};
use crate::watchdog::{Watchdog, WatchedDevice};

/// Up to this size, of model and of inputs, loading takes longer than running.
const SMALL_BYTES: usize = 256 << 10;
/// Where a tensor is larger, running takes longer than loading, and the memory is needed for the tensors.
const LARGE_BYTES: usize = 4 << 20;

pub struct Executor {
    device: DeviceSpec,
    options: LoadOptions,
    capabilities: Capabilities,
    /// Whether a model that is run layer by layer shows only the integers between its QDQ units.
    pub keeps_quantised_units: bool,
    /// The model's own float type. A part of it may have no weights to tell by.
    precision: Precision,
    /// Its weights are shared with the caller's copy.
    whole: Option<OnnxModel>,
    kept: Mutex<Kept>,
    seen: Mutex<Seen>,
    watchdog: Watchdog,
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
    /// Make it on the job's own thread, where it finds the job's time limits.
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
            whole: model.as_onnx().cloned(),
            kept: Mutex::default(),
            seen: Mutex::default(),
            watchdog: Watchdog::current(),
        }
    }

    /// The reference runtime, computing each operator as it is written.
    pub fn plain(model: &dyn Network) -> Self {
        let mut options = LoadOptions::default();
        options.optimise = false;
        Self::new(Self::reference_device(model), options, model)
    }

    pub fn is_plain(&self, model: &dyn Network) -> bool {
        !self.options.optimise && self.device == Self::reference_device(model)
    }

    /// The same device, for runs that are no part of what [`info`](Self::info) reports.
    pub fn fresh(&self, model: &dyn Network) -> Self {
        Self {
            watchdog: self.watchdog.clone(),
            ..Self::new(self.device.clone(), self.options.clone(), model)
        }
    }

    /// If there are several samples, what is loaded for the first stays loaded, within a bound on memory.
    pub fn expect_samples(&self, count: usize) {
        self.kept().takes_large_parts |= count > 1;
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

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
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
        let outputs = Vec::from_iter(model.outputs.iter().map(|output| output.name.clone()));
        let load = || {
            let subject = match &model.source {
                Source::OnnxFile(path) => path.display().to_string(),
                _ => "the model".into(),
            };
            let load = |model: &Model| self.watchdog.load(&self.device, model, &self.options, &subject);
            let mut model = model.clone();
            model.inputs = specs(inputs);
            let is_same =
                |whole: &&OnnxModel| matches!(&model.source, Source::OnnxFile(path) if whole.is_file(path));
            let whole = self.whole.as_ref().filter(is_same);
            let mapped = whole.and_then(|whole| self.mapped(whole, whole)).and_then(|whole| {
                let mut model = model.clone();
                model.source = source_of(&whole, true).ok()?.1;
                load(&model).ok()
            });
            mapped.map_or_else(|| load(&model), Ok)
        };
        let note = |info: &DeviceInfo| self.seen().whole_model.clone_from(&info.placement);
        let (origin, bytes) = match &model.source {
            Source::OnnxFile(path) => {
                (Origin::File(path.clone()), path.metadata().map_or(0, |it| it.len() as usize))
            }
            Source::OnnxBytes(bytes, _) => {
                (Origin::Bytes(Identity(Arc::<Vec<u8>>::downgrade(bytes))), bytes.len())
            }
            _ => {
                let device = load()?;
                note(device.info());
                return self.execute(&device, inputs, &outputs);
            }
        };
        let shapes = (!self.capabilities.takes_open_shapes).then(|| specs(inputs));
        let variant = Variant { inputs: shapes, constants: Vec::new(), has_small_inputs: is_small(inputs) };
        let load = || Ok((load()?, bytes.saturating_add(self.whole.as_ref().map_or(0, external_bytes))));
        self.run_kept(Key::new(origin, inputs, &outputs), variant, inputs, load, note)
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
                let device =
                    self.watchdog.load(&self.device, &part, &self.part_options(), &subject(model, nodes))?;
                self.execute(&device, inputs, outputs)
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
        // A compiling runtime needs shapes and axes as constants, which in the whole model they fold to.
        let is_shape = |(name, tensor): &(String, Arc<Tensor>)| {
            let is_short = tensor.shape().len() <= 1 && tensor.len() <= 16;
            self.capabilities.compiles
                && is_short
                && tensor.dtype() == DType::I64
                && model.producer(name).is_some()
        };
        let (shapes, fed): (Named, Named) = inputs.iter().cloned().partition(is_shape);
        let cut = |specs: &[TensorSpec]| {
            let part = model.cut(nodes, specs, outputs)?;
            let shapes = Vec::from_iter(shapes.iter().map(|(name, tensor)| (name.as_str(), &**tensor)));
            if shapes.is_empty() { Ok(part) } else { part.with_weights(&shapes) }
        };
        let fixed = specs(inputs);
        if self.capabilities.narrows_outputs {
            return self.run_in_own_types(&cut(&fixed)?, &fed, outputs);
        }
        let key = || Key::new(Origin::Nodes(Identity(model.identity()), nodes.into()), inputs, outputs);
        let run = |is_open: bool| {
            let variant = Variant {
                inputs: (!is_open).then(|| fixed.clone()),
                constants: shapes.iter().flat_map(|(_, tensor)| tensor.bytes()).copied().collect(),
                has_small_inputs: is_small(&fed),
            };
            let load = || {
                let part = cut(&if is_open { with_open_dims(fixed.clone()) } else { fixed.clone() })?;
                let load =
                    |part: &OnnxModel| self.load(part, &subject(model, nodes), nodes.len(), &fed, outputs);
                self.mapped(model, &part).and_then(|part| load(&part).ok()).map_or_else(|| load(&part), Ok)
            };
            let note = |info: &DeviceInfo| {
                info.placement.iter().for_each(|placement| self.note_sites(model, nodes, outputs, placement))
            };
            self.run_kept(key(), variant, &fed, load, note)
        };
        // An optimiser does more with fixed shapes, so it gets them until they vary. Some operators, such as a
        // Resize by sizes, load only with them.
        let is_open = self.capabilities.takes_open_shapes
            && (!self.options.optimise || self.kept().has_other_shapes(&key(), &fixed));
        if is_open { run(true).or_else(|_| run(false)) } else { run(false) }
    }

    /// `load` also gives the size of the weights. `note` is told where the nodes run.
    fn run_kept(
        &self,
        key: Key,
        variant: Variant,
        inputs: &Named,
        load: impl FnOnce() -> Result<(WatchedDevice, usize)>,
        note: impl FnOnce(&DeviceInfo),
    ) -> Result<Named> {
        let known = self.kept().get(&key, &variant);
        let (device, new_bytes) = match known {
            Some(device) => (device, None),
            None => load().map(|(device, bytes)| (device.into(), Some(bytes)))?,
        };
        note(device.info());
        let outputs = self.execute(&device, inputs, &key.outputs)?;

        let (mut kept, Capabilities { compiles, holds_many_models, .. }) = (self.kept(), &self.capabilities);
        if !compiles && kept.takes_large_parts && sizes(&outputs).any(|bytes| bytes > LARGE_BYTES) {
            *kept = Kept::default();
        }
        if let Some(bytes) = new_bytes.filter(|_| *holds_many_models)
            && (kept.takes_large_parts || variant.has_small_inputs && bytes <= SMALL_BYTES)
        {
            // A compiled part has buffers of its own. The others share one arena.
            let buffers = if *compiles { sizes(inputs).chain(sizes(&outputs)).sum() } else { 0 };
            kept.offer(key, variant, device, bytes.saturating_add(buffers));
        }
        Ok(outputs)
    }

    /// The CPU loads a part several times faster if it maps the weights. Should that fail, the caller copies them.
    fn mapped(&self, model: &OnnxModel, part: &OnnxModel) -> Option<OnnxModel> {
        (self.device == DeviceSpec::Cpu).then(|| model.with_weights_in_place(part))?
    }

    fn part_options(&self) -> LoadOptions {
        let mut options = self.options.clone();
        options.is_part = true;
        options
    }

    /// The next part needs the outputs in the model's types. A run on the CPU tells those.
    fn run_in_own_types(&self, part: &OnnxModel, inputs: &Named, outputs: &[String]) -> Result<Named> {
        let (_, mut model) = runnable(part, false, inputs, outputs)?;
        let on_cpu =
            Self { watchdog: self.watchdog.clone(), ..Self::plain(part) }.run_whole(&model, inputs)?;
        if inputs.is_empty() {
            // The compiler would fold such a part on the host too, and an executable needs an input.
            return Ok(on_cpu);
        }
        (model.outputs, model.precision) = (specs(&on_cpu), self.precision);
        self.run_whole(&model, inputs)
    }

    /// Also returns the size of the part.
    fn load(
        &self,
        part: &OnnxModel,
        subject: &str,
        nodes: usize,
        inputs: &Named,
        outputs: &[String],
    ) -> Result<(WatchedDevice, usize)> {
        let (bytes, mut runnable) = runnable(part, self.capabilities.maps_external_data, inputs, outputs)?;
        runnable.precision = self.precision;
        let mut options = self.part_options();
        // Waking threads takes longer than so little work, and hundreds of kept operators must not each hold a pool.
        if is_small(inputs) && (bytes <= SMALL_BYTES || nodes == 1) && !self.capabilities.compiles {
            options.threads = Some(1);
        }
        Ok((self.watchdog.load(&self.device, &runnable, &options, subject)?, bytes))
    }

    fn execute(&self, device: &WatchedDevice, inputs: &Named, names: &[String]) -> Result<Named> {
        self.seen().info.get_or_insert_with(|| device.info().clone()).add_part(device.info());
        let outputs = device.run(inputs.iter().map(|(_, tensor)| tensor.clone()).collect())?;
        Ok(names.iter().cloned().zip(outputs.into_iter().map(Arc::new)).collect())
    }

    /// Those of `outputs` that are not tensors of our types.
    pub fn unsupported_outputs(
        &self,
        model: &dyn Network,
        nodes: &[usize],
        inputs: &Named,
        outputs: &[String],
    ) -> Result<Vec<String>> {
        let part = match model.format() {
            NetworkFormat::Onnx(model) => {
                runnable(&model.cut(nodes, &specs(inputs), outputs)?, true, inputs, outputs)?.1
            }
            NetworkFormat::TensorFlow(frozen) => frozen_part(frozen, inputs, outputs),
        };
        let (device, stage) = (Self::reference_device(model), format!("reading {}", subject(model, nodes)));
        self.watchdog.prepare(&device, &LoadOptions::default(), &stage, move || {
            accelrig_ffi::unsupported_outputs(&part)
        })
    }
}

/// Names a part in a message.
fn subject(model: &dyn Network, nodes: &[usize]) -> String {
    let named = |&node: &usize| {
        format!("'{}' ({})", printable(model.nodes()[node].name()), printable(model.nodes()[node].op()))
    };
    match nodes {
        [] => "a part of the model".into(),
        [node] => format!("node {}", named(node)),
        [first, .., last] => format!("the {} nodes from {} to {}", nodes.len(), named(first), named(last)),
    }
}

fn sizes(tensors: &Named) -> impl Iterator<Item = usize> {
    tensors.iter().map(|(_, tensor)| tensor.bytes().len())
}

fn is_small(inputs: &Named) -> bool {
    sizes(inputs).sum::<usize>() <= SMALL_BYTES
}
