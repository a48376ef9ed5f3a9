//! A model's inputs and outputs.

use accelrig_feeds::{DType, Result, Tensor, TensorSpec};

use super::OnnxModel;
use super::proto::{TypeProto, ValueInfoProto, text};
use super::types::{supported_dtype, type_name};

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

    /// Like [`outputs`](Self::outputs), but leaves out the [opaque](Self::opaque_outputs) ones.
    pub fn tensor_outputs(&self) -> Result<Vec<TensorSpec>> {
        let tensors = self.graph().outputs.iter().filter(|output| opaque_kind(output).is_none());
        tensors.map(|output| self.spec("output", output)).collect()
    }

    /// The outputs that no [`Tensor`] holds, each with what it is, such as `a sequence`.
    pub fn opaque_outputs(&self) -> Vec<(String, String)> {
        self.graph().outputs.iter().filter_map(|it| Some((text(&it.name).into(), opaque_kind(it)?))).collect()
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
        let tensor = value.tensor_type().ok_or_else(|| match opaque_kind(value) {
            Some(kind) => failed(&format!("it is {kind}, and only dense tensors are supported")),
            None => failed(&"the model does not state its type"),
        })?;
        let narrow = tensor.element_type.and_then(DType::from_any_onnx_code);
        let dtype = narrow
            .map_or_else(|| supported_dtype(tensor.element_type), Ok)
            .map_err(|cause| failed(&cause))?;
        let dims = tensor.dims();
        Tensor::check_rank(dims.as_ref().map_or(0, Vec::len)).map_err(|cause| failed(&cause))?;
        Ok(TensorSpec { name: name.into(), dtype, dims })
    }
}

/// `None` for a tensor of one of our types, and where no type is stated.
fn opaque_kind(value: &ValueInfoProto) -> Option<String> {
    Some(match value.value_type.as_deref()? {
        TypeProto { tensor: Some(tensor), .. } => {
            let code =
                tensor.element_type.filter(|&code| code != 0 && DType::from_any_onnx_code(code).is_none())?;
            format!("a {} tensor", type_name(code))
        }
        TypeProto { sequence: Some(_), .. } => "a sequence".into(),
        TypeProto { map: Some(_), .. } => "a map".into(),
        TypeProto { optional: Some(_), .. } => "an optional value".into(),
        TypeProto { sparse_tensor: Some(_), .. } => "a sparse tensor".into(),
        _ => return None,
    })
}
