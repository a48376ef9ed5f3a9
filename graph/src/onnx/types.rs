//! Element types and shapes: from ONNX's messages to ours, and back.

use std::sync::Arc;

use accelrig_feeds::{DType, Dim, Error, Result};

use super::proto::{DimProto, ShapeProto, TensorTypeProto, TypeProto, ValueInfoProto, text};

impl ValueInfoProto {
    pub fn tensor_type(&self) -> Option<&TensorTypeProto> {
        self.value_type.as_ref()?.tensor.as_deref()
    }
}

impl TensorTypeProto {
    pub fn dims(&self) -> Option<Vec<Dim>> {
        Some(self.shape.as_ref()?.dims.iter().map(|dim| dim_of(dim)).collect())
    }
}

fn dim_of(dim: &DimProto) -> Dim {
    match (dim.size.and_then(|size| size.try_into().ok()), text(&dim.name)) {
        (Some(size), _) => Dim::Fixed(size),
        // Paddle and some converters write these for every open size, which does not make the sizes equal.
        (None, "" | "?" | "-1" | "None") => Dim::Unknown,
        (None, name) => Dim::Named(name.into()),
    }
}

pub fn tensor_type(element_type: Option<i32>, dims: Option<&[Dim]>) -> Arc<TypeProto> {
    let dim = |dim: &Dim| {
        Arc::new(match dim {
            Dim::Fixed(size) => DimProto { size: Some(*size as i64), ..Default::default() },
            Dim::Named(name) => DimProto { name: Some(name.clone()), ..Default::default() },
            Dim::Unknown => DimProto::default(),
        })
    };
    let shape =
        dims.map(|dims| Arc::new(ShapeProto { dims: dims.iter().map(dim).collect(), ..Default::default() }));
    let tensor = TensorTypeProto { element_type, shape, ..Default::default() };
    Arc::new(TypeProto { tensor: Some(Arc::new(tensor)), ..Default::default() })
}

pub fn supported_dtype(element_type: Option<i32>) -> Result<DType> {
    let code = element_type.unwrap_or_default();
    DType::from_onnx_code(code)
        .ok_or_else(|| Error::input(format!("its element type, {}, is not supported", type_name(code))))
}

pub fn type_name(code: i32) -> String {
    let name = match code {
        0 => "undefined",
        8 => "string",
        14 => "complex64",
        15 => "complex128",
        24 => "float8e8m0",
        25 => "uint2",
        26 => "int2",
        _ => {
            return DType::from_any_onnx_code(code)
                .map_or(format!("number {code}"), |dtype| dtype.to_string());
        }
    };
    name.into()
}
