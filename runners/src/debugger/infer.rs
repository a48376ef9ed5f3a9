//! The types and ranks that onnx's checker demands of inputs and outputs, where the model does not state them.

use std::sync::Arc;

use accelrig_core::names::quoted_list;
use accelrig_core::watchdog::Watchdog;
use accelrig_feeds::{Dim, Error, Result, Tensor, TensorSpec};
use accelrig_ffi::{DeviceSpec, LoadOptions, Model, Source};
use accelrig_graph::OnnxModel;

use crate::console;

/// What open dimensions past the first are set to, in turn, until the model runs.
const TRIAL_SIZES: [usize; 3] = [4, 64, 224];

pub fn with_typed_outputs(model: &OnnxModel) -> OnnxModel {
    let outputs = Vec::from_iter(model.output_names().into_iter().map(String::from));
    let specs = missing_specs(model, &[], &outputs).unwrap_or_else(|error| {
        console::warn(format!("onnx's checker will refuse the copy, as it does the original: {error}"));
        Vec::new()
    });
    model.with_output_specs(&specs)
}

/// Specs for those inputs and outputs of a cut for which the model's own word will not do.
pub fn missing_specs(model: &OnnxModel, inputs: &[String], outputs: &[String]) -> Result<Vec<TensorSpec>> {
    let given = Vec::from_iter(inputs.iter().filter(|name| is_settled(model, name)).cloned());
    let wanted =
        Vec::from_iter(inputs.iter().chain(outputs).filter(|name| !is_settled(model, name)).cloned());
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let probed = with_reshapes(model, &wanted, &given);
    let skeleton = model.skeleton(&probed, &given)?;
    let inferred = inferred_outputs(&skeleton);
    let known = |inferred: &[TensorSpec], name: &String| {
        let stated = || {
            let stated = model.stated(name)?;
            Some(TensorSpec { name: name.clone(), dtype: stated.dtype?, dims: open_dims(stated.dims?.len()) })
        };
        inferred.iter().find(|spec| spec.name == *name && spec.dims.is_some()).cloned().or_else(stated)
    };
    let specs =
        Vec::from_iter(wanted.iter().map(|name| known(inferred.as_deref().unwrap_or_default(), name)));
    let unknown = Vec::from_iter(wanted.iter().zip(&specs).filter(|it| it.1.is_none()).map(|it| it.0));
    if unknown.is_empty() {
        return Ok(specs.into_iter().flatten().collect());
    }
    let with_ranks = |inferred: Vec<TensorSpec>| {
        let ranks = ranks_by_running(model, inferred.into_iter().filter(|it| it.dims.is_none()).collect())?;
        // Given the ranks, inference finds the sizes that hold for every input.
        let sized = inferred_outputs(&skeleton.with_output_specs(&ranks))?;
        let spec = |name: &String| known(&sized, name).or_else(|| known(&ranks, name));
        let specs: Option<Vec<_>> = wanted.iter().map(spec).collect();
        specs.ok_or_else(|| Error::input("only dense tensors of numbers are supported"))
    };
    inferred.and_then(with_ranks).map_err(|error| {
        let names = quoted_list(unknown);
        error
            .context(format!(
                "the model does not state the type and rank of {names}, and they cannot be inferred"
            ))
            .advice("add them to its value_info")
    })
}

/// `wanted`, and the tensors before them at which inference may lose track of the rank.
fn with_reshapes(model: &OnnxModel, wanted: &[String], given: &[String]) -> Vec<String> {
    let nodes = model.nodes_between(wanted, |name| given.iter().any(|it| it == name)).into_iter();
    let reshapes =
        nodes.map(|at| &model.nodes()[at]).filter(|it| matches!(it.op(), "Reshape" | "Expand" | "Squeeze"));
    let others =
        reshapes.flat_map(|node| node.outputs()).filter(|it| !wanted.contains(it) && !given.contains(it));
    wanted.iter().chain(others).cloned().collect()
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

fn inferred_outputs(model: &OnnxModel) -> Result<Vec<TensorSpec>> {
    let model = runnable(model);
    let infer = move || accelrig_ffi::inferred_outputs(&model);
    Watchdog::current().prepare(
        &DeviceSpec::Cpu,
        &LoadOptions::default(),
        "inferring the model's shapes",
        infer,
    )
}

/// A run shows the ranks of `tensors`, but not which sizes would hold for other inputs, so all are left open.
fn ranks_by_running(model: &OnnxModel, tensors: Vec<TensorSpec>) -> Result<Vec<TensorSpec>> {
    if tensors.is_empty() {
        return Ok(tensors);
    }
    let skeleton = model.skeleton(&Vec::from_iter(tensors.iter().map(|it| it.name.clone())), &[])?;
    let mut probe = runnable(&skeleton);
    (probe.inputs, probe.outputs) = (skeleton.inputs()?, tensors);
    if let Some(input) = probe.inputs.iter().find(|input| input.dims.is_none()) {
        return Err(Error::input(format!("the input {:?} has no rank either", input.name)));
    }
    let mut options = LoadOptions::default();
    (options.optimise, options.threads) = (false, Some(1));
    let device = Watchdog::current().load(&DeviceSpec::Cpu, &probe, &options, "the model")?;
    let run = |size, has_real_floats: bool| {
        let input = |it: &TensorSpec| match it.fixed_shape() {
            // Large float weights hardly ever decide a shape, and loading them is most of the work.
            Some(shape) if !has_real_floats && it.dtype.is_float() && model.is_weight(&it.name) => {
                Tensor::zeros(it.dtype, &shape)
            }
            _ => model.weight(&it.name)?.map_or_else(|| trial_input(it, size), Ok),
        };
        device.run(probe.inputs.iter().map(|it| input(it).map(Arc::new)).collect::<Result<_>>()?)
    };
    let first = run(TRIAL_SIZES[0], false);
    let results =
        TRIAL_SIZES.into_iter().fold(first, |earlier, size| earlier.or_else(|_| run(size, true)))?;
    let ranked = |(spec, found): (&TensorSpec, Tensor)| TensorSpec {
        dims: open_dims(found.shape().len()),
        ..spec.clone()
    };
    Ok(probe.outputs.iter().zip(results).map(ranked).collect())
}

/// Ones are valid as masks, lengths, divisors and indices. A batch of 1 could be squeezed away.
fn trial_input(input: &TensorSpec, size: usize) -> Result<Tensor> {
    let dims = input.dims.iter().flatten().enumerate();
    let shape =
        Vec::from_iter(dims.map(|(axis, dim)| dim.fixed().unwrap_or(if axis == 0 { 2 } else { size })));
    Tensor::from_f64(input.dtype, &shape, std::iter::repeat(1.0))
}
