//! Asking a runtime for the output types that a model's file does not state.

use accelrig_feeds::{Error, Result};
use accelrig_graph::TfGraph;

use crate::{Model, Precision, Source, onnxruntime, openvino, tensorflow};

/// A frozen graph as a model. The file does not state its outputs' types, so a runtime infers them:
/// TensorFlow, or OpenVINO on a machine that has only that.
pub fn describe_frozen(frozen: TfGraph) -> Result<Model> {
    let is_variable = |op: &str| matches!(op, "Variable" | "VariableV2" | "VarHandleOp");
    if let Some(node) = frozen.nodes().iter().find(|node| is_variable(node.op())) {
        return Err(Error::input(format!(
            "is not frozen: '{}' is a variable, whose value is not in the file; \
             freeze it with convert_variables_to_constants",
            node.name()
        )));
    }
    let (inputs, wanted) = (frozen.inputs()?, frozen.output_names());
    if wanted.is_empty() {
        return Err(Error::input("computes nothing"));
    }
    let outputs = match tensorflow::Library::get() {
        Ok(library) => tensorflow::infer_outputs(library, &frozen, &wanted)?,
        Err(missing) => openvino::infer_outputs(&frozen, &inputs, &wanted).map_err(|_| missing)?,
    };
    let precision = frozen.float_type().and_then(Precision::of).unwrap_or(Precision::F32);
    Ok(Model { precision, ..Model::new(Source::TensorFlow(frozen), inputs, outputs) })
}

/// The outputs of a model that no [`Tensor`](accelrig_feeds::Tensor) can hold, such as sequences
/// and strings. The runtime infers the types that the model does not state.
pub fn unsupported_outputs(model: &Model) -> Result<Vec<String>> {
    match &model.source {
        Source::TensorFlow(graph) => tensorflow::unsupported_outputs(graph, model),
        _ => onnxruntime::unsupported_outputs(model),
    }
}
