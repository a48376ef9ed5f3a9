//! The model that says what the outputs should be, run on the CPU by ONNX Runtime or TensorFlow.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use accelrig_core::Context;
use accelrig_core::inputs::other_spelling;
use accelrig_core::layers::Named;
use accelrig_core::model::ModelFile;
use accelrig_core::names::quoted_list;
use accelrig_core::watchdog::{Watchdog, WatchedDevice};
use accelrig_feeds::{Error, Result, Tensor, TensorSpec};
use accelrig_ffi::{DeviceSpec, LoadOptions, Model};
use accelrig_graph::{Network, OnnxModel};

use crate::verify::Check;

#[derive(Clone)]
pub struct Reference {
    path: String,
    model: Model,
    pub(super) graph: Arc<dyn Network>,
    /// Absent for a compiled model.
    pub(super) target: Option<OnnxModel>,
    device: DeviceSpec,
    /// For each of its inputs, the place among the target's.
    sources: Vec<usize>,
    /// For each of the target's outputs, the place among its own; `None` for one that is random.
    partners: Vec<Option<usize>>,
    /// Its outputs that the target lacks.
    missing: Vec<String>,
    /// The target's outputs that show nothing on any input of the pool, each with the reason.
    pub(super) vacuous: Vec<(String, &'static str)>,
    /// The target's outputs that are no tensors, each with what it is.
    opaque: Vec<(String, String)>,
    /// The target's.
    pub(super) input_names: Vec<String>,
    pub(super) output_names: Vec<String>,
}

pub struct Loaded<'a> {
    reference: &'a Reference,
    device: WatchedDevice,
}

fn names(specs: &[TensorSpec]) -> Vec<String> {
    specs.iter().map(|spec| spec.name.clone()).collect()
}

/// Every tensor that depends on a random operator.
fn random_tensors(graph: &dyn Network) -> HashSet<&String> {
    let mut random = HashSet::new();
    for node in graph.nodes() {
        if node.is_random() || node.reads().iter().any(|name| random.contains(name)) {
            random.extend(node.outputs());
        }
    }
    random
}

impl Reference {
    /// `other` is the value of `--reference`; without it, the target is its own reference.
    pub fn new(target: &ModelFile, other: Option<&Path>, context: &Context) -> Result<Self> {
        let opened = other.map(|path| ModelFile::open(path, context)).transpose()?;
        let file = opened.as_ref().unwrap_or(target);
        let graph =
            file.layers("the reference").map_err(|error| error.advice("name one with --reference"))?;
        let random: HashSet<_> = target
            .graph
            .iter()
            .map(|own| own as &dyn Network)
            .chain([&*graph])
            .flat_map(random_tensors)
            .collect();
        let (input_names, output_names) = (names(&target.runnable.inputs), names(&target.runnable.outputs));
        let (own_inputs, own_outputs) = (names(&file.runnable.inputs), names(&file.runnable.outputs));
        let place = |name: &String, among: &[String], lack: &str| {
            let position = |name: &String| among.iter().position(|it| it == name);
            position(name).or_else(|| position(&other_spelling(name))).ok_or_else(|| {
                Error::in_file(&file.path, format!("{lack} '{name}', only {}", quoted_list(among)))
            })
        };
        let sources =
            own_inputs.iter().map(|name| place(name, &input_names, "the model has no input for its"));
        let partners = output_names.iter().map(|name| {
            Ok(Some(place(name, &own_outputs, "the reference has no output")?)
                .filter(|_| !random.contains(name)))
        });
        let is_missing = |name: &&String| place(name, &output_names, "").is_err();
        Ok(Self {
            missing: own_outputs.iter().filter(is_missing).cloned().collect(),
            path: file.path.display().to_string(),
            model: file.runnable.clone(),
            device: file.default_device(),
            sources: sources.collect::<Result<_>>()?,
            partners: partners.collect::<Result<_>>()?,
            vacuous: Vec::new(),
            opaque: target.runnable.opaque_outputs.clone(),
            input_names,
            output_names,
            graph: graph.clone(),
            target: target.graph.clone(),
        })
    }

    /// Unoptimised: a fusion can change the result, and a device that shares the optimiser would then pass.
    pub fn load(&self) -> Result<Loaded<'_>> {
        let mut options = LoadOptions::default();
        options.optimise = false;
        let device = Watchdog::current().load(
            &self.device,
            &self.model,
            &options,
            &format!("the reference {}", self.path),
        );
        Ok(Loaded { reference: self, device: device.map_err(|error| self.blame(error))? })
    }

    pub fn has_target_graph(&self) -> bool {
        self.target.is_some()
    }

    pub fn is_random(&self, output: usize) -> bool {
        self.partners[output].is_none()
    }

    pub(super) fn is_target_quantised(&self) -> bool {
        self.target.as_ref().is_some_and(OnnxModel::is_quantised)
    }

    /// What it calls the target's output at `index`, which is not a random one.
    pub(super) fn own_name(&self, index: usize) -> &str {
        self.partners[index].map_or("", |own| &self.model.outputs[own].name)
    }

    pub(super) fn checked_names(&self) -> Vec<String> {
        self.partners.iter().flatten().map(|&own| self.model.outputs[own].name.clone()).collect()
    }

    /// The target's inputs, under its own names and in its own types.
    pub(super) fn own_inputs(&self, inputs: &[Tensor]) -> Result<Named> {
        let own = self.model.inputs.iter().zip(&self.sources);
        own.map(|(spec, &source)| Ok((spec.name.clone(), Arc::new(inputs[source].cast(spec.dtype)?))))
            .collect()
    }

    fn blame(&self, error: Error) -> Error {
        error.context(format!("the reference {}", self.path))
    }

    /// A result with nothing compared yet.
    pub(super) fn empty_check(&self) -> Check {
        let random = self.output_names.iter().zip(&self.partners).filter(|(_, partner)| partner.is_none());
        let mut check =
            Check { reference: self.path.clone(), missing: self.missing.clone(), ..Check::default() };
        random.for_each(|(name, _)| check.leave_unchecked(name, Check::RANDOM));
        self.vacuous.iter().for_each(|(name, reason)| check.leave_unchecked(name, reason));
        self.opaque.iter().for_each(|(name, kind)| check.leave_unchecked(name, kind));
        check
    }
}

impl Loaded<'_> {
    /// Takes the target's inputs, and gives what each of its outputs should be; `None` for a random one.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Option<Tensor>>> {
        let Reference { model, sources, partners, .. } = self.reference;
        let own = model
            .inputs
            .iter()
            .zip(sources)
            .map(|(spec, &source)| inputs[source].cast(spec.dtype).map(Arc::new));
        let outputs = own.collect::<Result<_>>().and_then(|inputs| self.device.run(inputs));
        let outputs = outputs.map_err(|error| self.reference.blame(error))?;
        Ok(partners.iter().map(|partner| partner.map(|index| outputs[index].clone())).collect())
    }
}
