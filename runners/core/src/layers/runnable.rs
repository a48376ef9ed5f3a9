//! A part of a model, in the form that a device loads.

use std::sync::Arc;

use accelrig_feeds::{DType, Dim, Result, TensorSpec};
use accelrig_ffi::{Model, Source};
use accelrig_graph::{OnnxModel, TfGraph};

use super::Named;

pub fn specs(tensors: &Named) -> Vec<TensorSpec> {
    tensors.iter().map(|(name, tensor)| TensorSpec::fixed(name, tensor.dtype(), tensor.shape())).collect()
}

pub fn with_open_dims(mut specs: Vec<TensorSpec>) -> Vec<TensorSpec> {
    specs.iter_mut().flat_map(|spec| &mut spec.dims).for_each(|dims| dims.fill(Dim::Unknown));
    specs
}

/// Data that cannot be found is the runtime's to report.
pub fn external_bytes(model: &OnnxModel) -> usize {
    model.external_bytes().unwrap_or(0) as usize
}

/// The device finds out the real type and shape.
fn open(name: &String) -> TensorSpec {
    TensorSpec { name: name.to_owned(), dtype: DType::F32, dims: None }
}

/// The device cuts the graph at these tensors itself.
pub fn frozen_part(frozen: &TfGraph, inputs: &Named, outputs: &[String]) -> Model {
    Model::new(Source::TensorFlow(frozen.clone()), specs(inputs), outputs.iter().map(open).collect())
}

/// With the size of its weights and nodes.
pub fn runnable(
    part: &OnnxModel,
    maps_external_data: bool,
    inputs: &Named,
    outputs: &[String],
) -> Result<(usize, Model)> {
    let (size, source) = source_of(part, maps_external_data)?;
    Ok((size, Model::new(source, specs(inputs), outputs.iter().map(open).collect())))
}

pub fn source_of(part: &OnnxModel, maps_external_data: bool) -> Result<(usize, Source)> {
    // ONNX Runtime maps external data by itself, but only from a file that really is in the model's folder.
    let is_link = |file: &std::path::PathBuf| file.is_symlink();
    let folder =
        (maps_external_data && part.has_external_data() && !part.external_files().iter().any(is_link))
            .then(|| std::path::absolute(part.folder()).unwrap_or_default());
    let bytes = Arc::new(if folder.is_some() { part.to_bytes() } else { part.to_self_contained_bytes()? });
    let size = bytes.len().saturating_add(if folder.is_some() { external_bytes(part) } else { 0 });
    Ok((size, Source::OnnxBytes(bytes, folder)))
}
