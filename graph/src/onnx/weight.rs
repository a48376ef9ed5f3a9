//! The values stored in a model: initializers and Constant nodes.

use std::path::Path;
use std::sync::Arc;

use accelrig_feeds::onnx_tensor::decode_values;
use accelrig_feeds::{DType, Dim, Error, Result, Tensor};
use bytes::Bytes;

use super::external::ExternalRange;
use super::proto::{
    GraphProto, NodeProto, SparseProto, TensorProto, TypeProto, TypedValuesProto, domain, text,
};
use super::types::{supported_dtype, tensor_type};
use super::wire::{Message, Value};
use crate::limits::check_expansion;

#[derive(Clone)]
pub enum Weight {
    Dense(Arc<TensorProto>),
    Sparse(Arc<SparseProto>),
}

/// In file order, initializers first.
pub fn weights_of(graph: &GraphProto) -> impl Iterator<Item = (&str, Weight)> {
    let dense = graph.initializers.iter().map(|tensor| (text(&tensor.name), Weight::Dense(tensor.clone())));
    let sparse =
        graph.sparse_initializers.iter().map(|sparse| (sparse.name(), Weight::Sparse(sparse.clone())));
    dense.chain(sparse).chain(graph.nodes.iter().filter_map(|node| constant_of(node)))
}

/// The output and the value of a Constant node.
pub fn constant_of(node: &NodeProto) -> Option<(&str, Weight)> {
    const STRING_TYPE: i32 = 8;
    if node.op() != "Constant" || !domain(&node.domain).is_empty() {
        return None;
    }
    let dense = |element_type, dims: &[usize], raw_data: Vec<u8>| {
        Weight::Dense(Arc::new(TensorProto {
            dims: dims.iter().map(|&size| size as i64).collect(),
            element_type: Some(element_type),
            raw_data: Some(raw_data.into()),
            ..Default::default()
        }))
    };
    let floats = |dims: &[usize], values: &[f32]| {
        dense(DType::F32.onnx_code(), dims, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    };
    let ints = |dims: &[usize], values: &[i64]| {
        dense(DType::I64.onnx_code(), dims, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    };
    let weight = node.attributes.iter().find_map(|attribute| match text(&attribute.name) {
        "value" => attribute.tensor.clone().map(Weight::Dense),
        "sparse_value" => attribute.sparse_tensor.clone().map(Weight::Sparse),
        "value_float" => Some(floats(&[], &[attribute.float.unwrap_or_default()])),
        "value_floats" => Some(floats(&[attribute.floats.len()], &attribute.floats)),
        "value_int" => Some(ints(&[], &[attribute.int.unwrap_or_default()])),
        "value_ints" => Some(ints(&[attribute.ints.len()], &attribute.ints)),
        "value_string" | "value_strings" => {
            const STRING_DATA_FIELD: u64 = 6;
            let mut string_data = Vec::new();
            for string in attribute.string.iter().chain(&attribute.strings) {
                Value::write(string, STRING_DATA_FIELD, &mut string_data);
            }
            let is_list = text(&attribute.name) == "value_strings";
            Some(Weight::Dense(Arc::new(TensorProto {
                dims: is_list.then_some(attribute.strings.len() as i64).into_iter().collect(),
                element_type: Some(STRING_TYPE),
                undeclared: vec![string_data.into()],
                ..Default::default()
            })))
        }
        _ => None,
    })?;
    Some((node.outputs.first().filter(|name| !name.is_empty())?, weight))
}

impl Weight {
    pub fn dims(&self) -> &[i64] {
        match self {
            Self::Dense(tensor) => &tensor.dims,
            Self::Sparse(sparse) => &sparse.dims,
        }
    }

    pub fn element_type(&self) -> Option<i32> {
        match self {
            Self::Dense(tensor) => tensor.element_type,
            Self::Sparse(sparse) => sparse.values.as_ref()?.element_type,
        }
    }

    pub fn value_type(&self) -> Arc<TypeProto> {
        let dims: Vec<Dim> =
            self.dims().iter().map(|&size| size.try_into().map_or(Dim::Unknown, Dim::Fixed)).collect();
        tensor_type(self.element_type(), Some(&dims))
    }

    /// The number of elements that the shape claims.
    pub fn element_count(&self) -> u64 {
        self.dims().iter().fold(1, |count, &size| count.saturating_mul(size.try_into().unwrap_or(0)))
    }

    pub fn load(&self, folder: &Path) -> Result<Tensor> {
        match self {
            Self::Dense(tensor) => tensor.load(folder),
            Self::Sparse(sparse) => densify(sparse, folder),
        }
    }

    /// The value of a readable weight of one element.
    pub fn scalar(&self, folder: &Path) -> Option<f64> {
        self.dims().iter().all(|&size| size == 1).then(|| self.load(folder).ok()?.values_f64().next())?
    }
}

fn shape_of(dims: &[i64]) -> Result<Vec<usize>> {
    Tensor::check_rank(dims.len())?;
    let shape: Option<Vec<usize>> = dims.iter().map(|&size| size.try_into().ok()).collect();
    shape.ok_or_else(|| Error::input(format!("the shape {dims:?} has a negative size")))
}

impl TensorProto {
    pub fn of(name: &str, tensor: &Tensor) -> Self {
        Self {
            dims: tensor.shape().iter().map(|&size| size as i64).collect(),
            element_type: Some(tensor.dtype().onnx_code()),
            name: Some(name.into()),
            raw_data: Some(tensor.bytes().to_vec().into()),
            ..Default::default()
        }
    }

    pub fn layout(&self) -> Result<(DType, Vec<usize>)> {
        Ok((supported_dtype(self.element_type)?, shape_of(&self.dims)?))
    }

    pub fn load(&self, folder: &Path) -> Result<Tensor> {
        let (dtype, shape) = self.layout()?;
        if self.is_external() {
            let range = ExternalRange::of(self, folder)?;
            let mut tensor = Tensor::zeros(dtype, &shape)?;
            range.read_at(0, tensor.bytes_mut())?;
            return Ok(tensor);
        }
        if let Some(raw) = self.raw_data.as_ref().filter(|raw| !raw.is_empty()) {
            return Tensor::from_bytes(dtype, &shape, raw);
        }
        let mut values = TypedValuesProto::default();
        for fields in &self.undeclared {
            values
                .merge_fields(Bytes::clone(fields), 0)
                .map_err(|_| Error::input("its values are damaged"))?;
        }
        let TypedValuesProto { floats, int32s, int64s, doubles, uint64s, .. } = values;
        decode_values(dtype, &shape, &floats, &int32s, &int64s, &doubles, &uint64s)
    }
}

fn densify(sparse: &SparseProto, folder: &Path) -> Result<Tensor> {
    let damaged = || Error::input("its sparse indices do not fit its values and shape");
    let shape = shape_of(&sparse.dims)?;
    let values = sparse.values.as_ref().ok_or_else(damaged)?.load(folder)?;
    check_expansion(values.dtype().bytes_for(&shape).unwrap_or(usize::MAX))?;
    let mut dense = Tensor::zeros(values.dtype(), &shape)?;
    if values.is_empty() {
        return Ok(dense);
    }
    let indices = sparse.indices.as_ref().ok_or_else(damaged)?.load(folder)?;
    // Each value has either one index into the flattened tensor, or one index for each axis.
    let axes = if indices.shape().len() == 1 { vec![dense.len()] } else { shape };
    if values.len().checked_mul(axes.len()) != Some(indices.len()) {
        return Err(damaged());
    }
    let width = values.dtype().size();
    let mut coordinates = indices.values_f64();
    for value in values.bytes().chunks_exact(width) {
        let mut position = 0;
        for (&size, coordinate) in axes.iter().zip(&mut coordinates) {
            if !(0.0..size as f64).contains(&coordinate) {
                return Err(damaged());
            }
            position = position * size + coordinate as usize;
        }
        dense.bytes_mut()[position * width..][..width].copy_from_slice(value);
    }
    Ok(dense)
}
