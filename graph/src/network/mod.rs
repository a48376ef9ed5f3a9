//! What walking a model layer by layer needs to know of it, whatever its format.

mod tensorflow;

use std::path::Path;

use accelrig_feeds::{DType, Result, Tensor, TensorSpec};

use crate::{Node, OnnxModel, TfGraph};
pub use tensorflow::TfNetwork;

/// Operators in order, the tensors between them, and their weights.
pub trait Network: Send + Sync {
    /// The model itself, for what depends on its format: cutting, running and saving it.
    fn format(&self) -> NetworkFormat<'_>;

    /// Each node comes after all that it reads from.
    fn nodes(&self) -> &[Node];

    /// The position in [`nodes`](Self::nodes) of the node that computes `tensor`.
    fn producer(&self, tensor: &str) -> Option<usize>;

    /// The fewest nodes, in order, that compute `outputs` from weights, inputs and the `available` tensors.
    fn nodes_between(&self, outputs: &[String], available: &dyn Fn(&str) -> bool) -> Vec<usize>;

    fn inputs(&self) -> Result<Vec<TensorSpec>>;

    /// Fails where the model does not state their types.
    fn outputs(&self) -> Result<Vec<TensorSpec>>;

    fn output_names(&self) -> Vec<&str>;

    fn weight_names(&self) -> Vec<&str>;

    fn is_weight(&self, name: &str) -> bool;

    /// `None` if `name` is not a weight.
    fn weight(&self, name: &str) -> Result<Option<Tensor>>;

    /// The float type of most weight elements or, with no float weights, of most inputs and outputs.
    fn float_type(&self) -> Option<DType>;

    /// Whether any operator quantises, dequantises or computes on quantised values.
    fn is_quantised(&self) -> bool;

    /// The folder of the model's file.
    fn folder(&self) -> &Path;

    /// The hash of the model's file in hexadecimal. External data is not covered.
    fn sha256(&self) -> String;

    fn as_onnx(&self) -> Option<&OnnxModel> {
        if let NetworkFormat::Onnx(model) = self.format() { Some(model) } else { None }
    }
}

#[derive(Clone, Copy)]
pub enum NetworkFormat<'a> {
    Onnx(&'a OnnxModel),
    TensorFlow(&'a TfGraph),
}

impl Network for OnnxModel {
    fn format(&self) -> NetworkFormat<'_> {
        self.frozen().map_or(NetworkFormat::Onnx(self), NetworkFormat::TensorFlow)
    }

    fn nodes(&self) -> &[Node] {
        self.nodes()
    }

    fn producer(&self, tensor: &str) -> Option<usize> {
        self.producer(tensor)
    }

    fn nodes_between(&self, outputs: &[String], available: &dyn Fn(&str) -> bool) -> Vec<usize> {
        self.nodes_between(outputs, available)
    }

    fn inputs(&self) -> Result<Vec<TensorSpec>> {
        self.inputs()
    }

    fn outputs(&self) -> Result<Vec<TensorSpec>> {
        self.outputs()
    }

    fn output_names(&self) -> Vec<&str> {
        self.output_names()
    }

    fn weight_names(&self) -> Vec<&str> {
        self.weight_names()
    }

    fn is_weight(&self, name: &str) -> bool {
        self.is_weight(name)
    }

    fn weight(&self, name: &str) -> Result<Option<Tensor>> {
        self.weight(name)
    }

    fn float_type(&self) -> Option<DType> {
        self.float_type()
    }

    fn is_quantised(&self) -> bool {
        self.is_quantised()
    }

    fn folder(&self) -> &Path {
        self.folder()
    }

    fn sha256(&self) -> String {
        self.sha256()
    }
}
