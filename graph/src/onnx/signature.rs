//! A model's inputs and outputs.

use accelrig_feeds::{Result, Tensor, TensorSpec};

use super::OnnxModel;
use super::proto::{TypeProto, ValueInfoProto, text};
use super::types::supported_dtype;

impl OnnxModel {
    /// The inputs that must be fed, so without those that an initializer gives a value.
    pub fn inputs(&self) -> Result<Vec<TensorSpec>> {
        let inputs = self.graph().inputs.iter().filter(|input| !self.is_weight(text(&input.name)));
        inputs.map(|input| self.spec("input", input)).collect()
    }

    /// Fails for an output whose type the model does not state, such as an exposed tensor.
    pub fn outputs(&self) -> Result<Vec<TensorSpec>> {
        self.graph().outputs.iter().map(|output| self.spec("output", output)).collect()
    }

    /// The names of the inputs that must be fed, whatever their types.
    pub fn input_names(&self) -> Vec<&str> {
        self.graph()
            .inputs
            .iter()
            .map(|input| text(&input.name))
            .filter(|name| !self.is_weight(name))
            .collect()
    }

    /// The names of all outputs, whatever their types.
    pub fn output_names(&self) -> Vec<&str> {
        self.graph().outputs.iter().map(|output| text(&output.name)).collect()
    }

    fn spec(&self, role: &str, value: &ValueInfoProto) -> Result<TensorSpec> {
        let name = text(&value.name);
        let failed = |cause: &dyn std::fmt::Display| self.error(format!("{role} {name:?}: {cause}"));
        let tensor =
            value.tensor_type().ok_or_else(|| failed(&why_no_tensor(value.value_type.as_deref())))?;
        let dtype = supported_dtype(tensor.element_type).map_err(|cause| failed(&cause))?;
        let dims = tensor.dims();
        Tensor::check_rank(dims.as_ref().map_or(0, Vec::len)).map_err(|cause| failed(&cause))?;
        Ok(TensorSpec { name: name.into(), dtype, dims })
    }
}

fn why_no_tensor(value_type: Option<&TypeProto>) -> String {
    let kind = match value_type {
        None => return "the model does not state its type".into(),
        Some(TypeProto { sequence: Some(_), .. }) => "a sequence",
        Some(TypeProto { map: Some(_), .. }) => "a map",
        Some(TypeProto { optional: Some(_), .. }) => "an optional value",
        Some(TypeProto { sparse_tensor: Some(_), .. }) => "a sparse tensor",
        Some(_) => "of an unknown kind",
    };
    format!("it is {kind}, and only dense tensors are supported")
}
