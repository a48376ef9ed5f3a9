//! A target of compare that runs whole: on an NPU, whose dump shows the fused operators that really run, or
//! a compiled model that has only its outputs to show.

use std::path::Path;
use std::sync::Arc;

use accelrig_core::Context;
use accelrig_core::inputs::{MissingInput, Requests};
use accelrig_core::model::ModelFile;
use accelrig_feeds::{Dim, Error, Result, TemporaryFolder, TensorSpec};
use accelrig_graph::Network;

use crate::compare::{Side, Stored, StoredOptions};
use crate::dump::Recording;
use crate::options::CompareOptions;
use accelrig_core::layers::Named;

/// A place for the tree, if the target needs one.
pub fn folder_for(target: &ModelFile, options: &CompareOptions) -> Result<Option<TemporaryFolder>> {
    // A frozen graph shows every layer as it runs.
    if matches!(target.runnable.source, accelrig_ffi::Source::TensorFlow(_)) {
        return Ok(None);
    }
    let is_npu =
        options.device.capabilities(&options.device.computing(target.default_device())?).dumps_natively;
    (is_npu || target.graph.is_none()).then(TemporaryFolder::new).transpose()
}

/// Runs `target` into a tree in `folder`, on the inputs of a reference that is a dump, or else on the flags'.
pub fn record(
    target: ModelFile,
    reference: &Side,
    folder: &Path,
    options: &CompareOptions,
    stored_options: StoredOptions,
    context: &Context,
) -> Result<Side> {
    let device = options.device.computing(target.default_device())?;
    let mut recording = Recording::new(&target, device, options.load_options(), folder, context);
    recording.note_if_only_outputs();
    let mut from_dump = 0;
    while let Some((name, inputs)) = dumped_inputs(reference, from_dump, &target.runnable.inputs)? {
        recording.add(name, &inputs, |_| false)?;
        from_dump += 1;
    }
    if from_dump == 0 {
        let if_missing =
            if reference.stored().is_some() { MissingInput::Refuse } else { MissingInput::Random };
        let mut requests = Requests::new(
            &explained(&target, stored_options.graph),
            &options.inputs,
            &[],
            if_missing,
            context,
        )?;
        let count = requests.count().unwrap_or(1);
        for request in 0..count {
            let name = if count > 1 { request.to_string() } else { String::new() };
            recording.add(name, &requests.named_sample(request)?, |_| false)?;
        }
    }
    let dump = recording.finish(options.inputs.seed)?;
    dump.manifest.warnings.iter().for_each(|warning| context.warn(warning));
    let own_model = target.graph.clone().map(|graph| Arc::new(graph) as Arc<dyn Network>);
    let tree = Stored::open(&dump.path, own_model, stored_options)?;
    Ok(Side::Stored(Box::new(tree.standing_for(&options.target))))
}

/// The name of a dump's sample, and its inputs in the target's types.
pub fn dumped_inputs(
    reference: &Side,
    index: usize,
    specs: &[TensorSpec],
) -> Result<Option<(String, Named)>> {
    let Some(sample) = reference.stored().filter(|it| it.is_dump()).map(|it| it.sample(index)) else {
        return Ok(None);
    };
    let find = |spec: &TensorSpec| sample.items.iter().find(|item| item.is_input && item.name == spec.name);
    let Some(items) = specs.iter().map(find).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty()) else {
        return Ok(None);
    };
    let mut inputs = Named::new();
    for (item, spec) in items.into_iter().zip(specs) {
        let shape = spec.fixed_shape();
        let tensor = item.value.read(shape.as_deref().map(|shape| (spec.dtype, shape)))?;
        let about = |error: Error| error.context(format!("the reference's input '{}'", spec.name));
        inputs.push((spec.name.clone(), Arc::new(tensor.cast(spec.dtype).map_err(about)?)));
    }
    Ok(Some((sample.name.clone().unwrap_or_default(), inputs)))
}

/// A compiled model with what only its source tells: the names of open dimensions, and what integers mean.
pub fn explained(target: &ModelFile, source: Option<&dyn Network>) -> ModelFile {
    let mut model = target.clone();
    let Some(source) = source.filter(|_| target.graph.is_none()) else { return model };
    for stated in source.inputs().unwrap_or_default() {
        let input = model.runnable.inputs.iter_mut().find(|input| input.name == stated.name);
        let both = input.and_then(|input| input.dims.as_mut()).zip(stated.dims);
        if let Some((dims, stated)) = both.filter(|(dims, stated)| dims.len() == stated.len()) {
            dims.iter_mut()
                .zip(stated)
                .filter(|(dim, _)| **dim == Dim::Unknown)
                .for_each(|(dim, it)| *dim = it);
        }
    }
    ModelFile { graph: source.as_onnx().cloned(), ..model }
}
