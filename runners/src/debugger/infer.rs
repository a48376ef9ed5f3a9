//! The types and ranks that onnx's checker demands of inputs and outputs, where the model does not state them.

use std::sync::Arc;

use accelrig_feeds::{Dim, Error, Result, Tensor, TensorSpec};
use accelrig_ffi::{DeviceSpec, LoadOptions, Model, Source};
use accelrig_graph::OnnxModel;

use crate::console::{self, quoted_list};

/// What open dimensions past the first are set to, in turn, until the model runs.
const TRIAL_SIZES: [usize; 3] = [8, 64, 224];

pub fn with_typed_outputs(model: &OnnxModel) -> Result<OnnxModel> {
    let outputs = Vec::from_iter(model.output_names().into_iter().map(String::from));
    Ok(model.with_output_specs(&missing_specs(model, &[], &outputs)?))
}

/// Specs for those inputs and outputs of a cut for which the model's own word will not do.
pub fn missing_specs(model: &OnnxModel, inputs: &[String], outputs: &[String]) -> Result<Vec<TensorSpec>> {
    let given = Vec::from_iter(inputs.iter().filter(|name| is_settled(model, name)).cloned());
    let wanted =
        Vec::from_iter(inputs.iter().chain(outputs).filter(|name| !is_settled(model, name)).cloned());
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let inferred =
        model.skeleton(&wanted, &given).and_then(|it| accelrig_ffi::inferred_outputs(&runnable(&it)));
    let (mut specs, mut unknown) = (Vec::new(), Vec::new());
    for name in wanted {
        let spec = inferred.iter().flatten().find(|spec| spec.name == name && spec.dims.is_some()).cloned();
        let stated = || {
            let stated = model.stated(&name)?;
            Some(TensorSpec { name: name.clone(), dtype: stated.dtype?, dims: open_dims(stated.dims?.len()) })
        };
        match spec.or_else(stated) {
            Some(spec) => specs.push(spec),
            None => unknown.push(name),
        }
    }
    if !unknown.is_empty() {
        specs.extend(inferred.and_then(|_| by_running(model, &unknown)).map_err(|error| {
            let names = quoted_list(&unknown);
            error
                .context(format!(
                    "the model does not state the type and rank of {names}, and they cannot be inferred"
                ))
                .advice("add them to its value_info")
        })?);
    }
    Ok(specs)
}

/// Whether what the model states is complete, and holds for every input that it accepts. Where inputs were
/// made dynamic after export, the fixed shapes stated for intermediate tensors are stale.
fn is_settled(model: &OnnxModel, name: &str) -> bool {
    let Some(stated) = model.stated(name) else { return false };
    let Some(dims) = &stated.dims else { return !stated.is_tensor };
    let is_fixed = |dims: &[Dim]| dims.iter().all(|dim| dim.fixed().is_some());
    let is_open = |input: &&str| !model.stated(input).and_then(|it| it.dims).is_some_and(|it| is_fixed(&it));
    let is_intermediate =
        model.producer(name).is_some() && !model.is_weight(name) && !model.output_names().contains(&name);
    let may_be_stale = is_intermediate && !dims.is_empty() && is_fixed(dims) && stated.dtype.is_some();
    !(may_be_stale && model.input_names().iter().any(is_open))
}

fn open_dims(rank: usize) -> Option<Vec<Dim>> {
    Some(vec![Dim::Unknown; rank])
}

fn runnable(model: &OnnxModel) -> Model {
    let folder = model.has_external_data().then(|| model.folder().to_owned());
    Model::new(Source::OnnxBytes(Arc::new(model.to_bytes()), folder), Vec::new(), Vec::new())
}

/// A run shows the rank, but not which sizes would hold for other inputs, so all are left open.
fn by_running(model: &OnnxModel, names: &[String]) -> Result<Vec<TensorSpec>> {
    let skeleton = model.skeleton(names, &[])?;
    let mut probe = runnable(&skeleton);
    probe.inputs = skeleton.inputs()?;
    probe.outputs = accelrig_ffi::inferred_outputs(&probe)?;
    if probe.outputs.len() < names.len() {
        return Err(Error::input("only dense tensors of numbers are supported"));
    }
    let mut options = LoadOptions::default();
    (options.optimise, options.threads) = (false, Some(1));
    let device = accelrig_ffi::load(&DeviceSpec::Cpu, &probe, &options)?;
    let run = |size| {
        let inputs =
            probe.inputs.iter().map(|it| model.weight(&it.name)?.map_or_else(|| trial_input(it, size), Ok));
        accelrig_ffi::run_once(&*device, inputs.collect::<Result<_>>()?)
    };
    let [first, others @ ..] = TRIAL_SIZES;
    let results = others.into_iter().fold(run(first), |earlier, size| earlier.or_else(|_| run(size)))?;
    let specs = probe.outputs.iter().zip(results);
    let specs = Vec::from_iter(
        specs.map(|(it, found)| TensorSpec { dims: open_dims(found.shape().len()), ..it.clone() }),
    );
    let open = Vec::from_iter(specs.iter().filter(|it| it.fixed_shape().is_none()).map(|it| &it.name));
    if !open.is_empty() {
        console::note(format!(
            "only the rank of {} can be inferred, so every size is left open",
            quoted_list(open)
        ));
    }
    Ok(specs)
}

/// Ones are valid as masks, lengths, divisors and indices. A batch of 1 could be squeezed away.
fn trial_input(input: &TensorSpec, size: usize) -> Result<Tensor> {
    let dims = input.dims.iter().flatten().enumerate();
    let shape =
        Vec::from_iter(dims.map(|(axis, dim)| dim.fixed().unwrap_or(if axis == 0 { 2 } else { size })));
    Tensor::from_f64(input.dtype, &shape, std::iter::repeat(1.0))
}
