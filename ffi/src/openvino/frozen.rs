//! Frozen TensorFlow graphs, through OpenVINO's front end for them.

use std::ptr;

use accelrig_feeds::{Error, Result, TemporaryFolder};
use accelrig_graph::TfGraph;

use super::bindings as c;
use super::library::{Library, c_string};
use crate::handle::Handle;
use crate::model::names;
use crate::{Model, Source};

/// The C API cannot choose a graph's inputs and outputs, so it gets a graph that has just the model's.
pub fn as_read(model: &Model) -> Result<Model> {
    let mut model = model.clone();
    if let Source::TensorFlow(graph) = &model.source {
        let cut = graph.cut(&model.inputs, &names(&model.outputs))?.with_outputs_as_ends()?;
        let specs = model.inputs.iter_mut().chain(&mut model.outputs);
        specs.zip(cut.inputs.into_iter().chain(cut.outputs)).for_each(|(spec, name)| spec.name = name);
        model.source = Source::TensorFlow(cut.graph);
    }
    Ok(model)
}

/// The front end reads only files, and keeps nothing of one open.
pub fn read(library: &Library, graph: &TfGraph) -> Result<Handle<c::ov_model_t>> {
    let folder = TemporaryFolder::new()?;
    let file = folder.path().join("graph.pb");
    std::fs::write(&file, graph.bytes()).map_err(|cause| Error::writing(&file, cause))?;
    let (api, path) = (&library.api, c_string(&file)?);
    // SAFETY: the path outlives the call, and a graph has no separate weights.
    library.create(api.ov_model_free, |out| unsafe {
        api.ov_core_read_model(library.core, path.as_ptr(), ptr::null(), out)
    })
}
