//! Whole models, loaded on a device.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use accelrig_core::layers::{Executor, Named, source_of, specs};
use accelrig_core::watchdog::{Watchdog, WatchedDevice};
use accelrig_feeds::{DType, Error, Result, TemporaryFolder, TensorSpec};
use accelrig_ffi::{Capabilities, Device, DeviceInfo, DeviceSpec, LoadOptions, Model, Precision, Source};
use accelrig_graph::OnnxModel;

const MOST_TIMED_RUNS: usize = 31;
const TIMING: Duration = Duration::from_millis(150);

pub struct Runtime {
    pub device: DeviceSpec,
    options: LoadOptions,
    pub capabilities: Capabilities,
    /// Models go through files, since with their weights they may not fit one message.
    pub uses_files: bool,
    /// The inputs, with the dimensions fixed that all samples share.
    pub shapes: Vec<TensorSpec>,
    /// The files that its models are made from. The CPU maps their weights, which loads several times faster.
    pub originals: Vec<OnnxModel>,
    pub loads: Cell<usize>,
    /// Of the latest load.
    pub info: RefCell<Option<DeviceInfo>>,
}

impl Runtime {
    pub fn new(device: DeviceSpec, mut options: LoadOptions) -> Self {
        // Trials must not fill the cache of compiled models.
        options.is_part = true;
        let (capabilities, (shapes, originals, loads, info)) =
            (device.capabilities(&options), Default::default());
        Self { device, options, capabilities, uses_files: false, shapes, originals, loads, info }
    }

    /// The CPU, computing each operator of models made from `original` as it is written.
    pub fn plain(original: &OnnxModel) -> Self {
        let mut options = LoadOptions::default();
        (options.optimise, options.one_shot) = (false, true);
        Self::on_cpu(original, options)
    }

    pub fn on_cpu(original: &OnnxModel, options: LoadOptions) -> Self {
        Self { originals: vec![original.clone()], ..Self::new(DeviceSpec::Cpu, options) }
    }

    pub fn with_files(self, uses_files: bool) -> Self {
        Self { uses_files, ..self }
    }

    /// The model is loaded when it first runs.
    pub fn session(self: &Rc<Self>, graph: &OnnxModel) -> Result<Session> {
        let folder = self.uses_files.then(TemporaryFolder::new).transpose()?;
        let mut originals = self.originals.iter().filter(|_| self.device == DeviceSpec::Cpu);
        let mapped = originals.find_map(|it| it.with_weights_in_place(graph));
        let source = match folder.as_ref().map(|it| it.path().join("trial.onnx")) {
            Some(path) => graph.save_with_external_data(&path).map(|()| Source::OnnxFile(path))?,
            None => source_of(mapped.as_ref().unwrap_or(graph), self.capabilities.maps_external_data)?.1,
        };
        let open = |name: &str| TensorSpec { name: name.into(), dtype: DType::F32, dims: None };
        let outputs =
            graph.outputs().unwrap_or_else(|_| graph.output_names().into_iter().map(open).collect());
        let mut model = Model::new(source, graph.inputs()?, outputs);
        model.precision = graph.float_type().and_then(Precision::of).unwrap_or(Precision::F32);
        model.quantised = graph.is_quantised();
        Ok(Session { runtime: self.clone(), model, loaded: None, _folder: folder })
    }

    /// One run of a model whose outputs have no stated types, and which may all be left to the CPU.
    pub fn run_probe(&self, probe: &OnnxModel, inputs: &Named) -> Result<Named> {
        self.loads.set(self.loads.get() + 1);
        let outputs = Vec::from_iter(probe.output_names().into_iter().map(String::from));
        let nodes = probe.nodes_between(&outputs, |_| false);
        Executor::new(self.device.clone(), self.options.clone(), probe).run(probe, &nodes, inputs, &outputs)
    }
}

pub struct Session {
    runtime: Rc<Runtime>,
    model: Model,
    /// With the inputs that it was loaded for.
    loaded: Option<(Vec<TensorSpec>, WatchedDevice)>,
    _folder: Option<TemporaryFolder>,
}

impl Session {
    /// Takes its inputs from `given` by name, in its own types.
    pub fn run(&mut self, given: &Named) -> Result<Named> {
        let own = |(position, spec): (usize, &TensorSpec)| {
            let found = given.get(position).into_iter().chain(given).find(|it| it.0 == spec.name);
            let (name, tensor) = found.ok_or_else(|| Error::input(format!("'{}' has no data", spec.name)))?;
            let is_same = tensor.dtype() == spec.dtype;
            Ok((name.clone(), if is_same { tensor.clone() } else { Arc::new(tensor.cast(spec.dtype)?) }))
        };
        let inputs: Named = self.model.inputs.iter().enumerate().map(own).collect::<Result<_>>()?;
        let outputs = self.load(&inputs)?.run(inputs.into_iter().map(|it| it.1).collect())?;
        Ok(self
            .model
            .outputs
            .iter()
            .map(|it| it.name.clone())
            .zip(outputs.into_iter().map(Arc::new))
            .collect())
    }

    pub fn load(&mut self, inputs: &Named) -> Result<&WatchedDevice> {
        let Runtime { device, options, capabilities, shapes, loads, info, .. } = &*self.runtime;
        let shared = |own: &TensorSpec| {
            let dims = shapes.iter().find(|it| it.name == own.name).unwrap_or(own).dims.clone();
            TensorSpec { dims, ..own.clone() }
        };
        let wanted = match capabilities.needs_fixed_shapes {
            true => specs(inputs),
            false => self.model.inputs.iter().map(shared).collect(),
        };
        if let Some(loaded) = self.loaded.take().filter(|it| it.0 == wanted) {
            return Ok(&self.loaded.insert(loaded).1);
        }
        let mut model = self.model.clone();
        model.inputs.clone_from(&wanted);
        loads.set(loads.get() + 1);
        let loaded = Watchdog::current().load(device, &model, options, "a model under trial")?;
        if loaded.info().placement.as_ref().is_some_and(|it| !it.takes_a_node()) {
            return Err(Error::system(format!("{device} takes no node of it, so all would run on the CPU")));
        }
        info.replace(Some(loaded.info().clone()));
        Ok(&self.loaded.insert((wanted, loaded)).1)
    }

    /// The median, in nanoseconds.
    pub fn latency(&mut self, inputs: &Named) -> Result<u64> {
        self.load(inputs)?;
        let (mut times, began) = (Vec::new(), Instant::now());
        let fewest = if self.runtime.capabilities.simulated { 1 } else { 3 };
        while times.len() < fewest || times.len() < MOST_TIMED_RUNS && began.elapsed() < TIMING {
            let start = Instant::now();
            self.run(inputs)?;
            times.push(start.elapsed().as_nanos() as u64);
        }
        times.sort_unstable();
        Ok(times[times.len() / 2])
    }
}
