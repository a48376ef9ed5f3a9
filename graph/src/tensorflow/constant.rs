//! The values of a `Const` node.

use accelrig_feeds::onnx_tensor::decode_values;
use accelrig_feeds::{DType, Dim, Error, Result, Tensor};

use super::attribute::{dtype_of, type_name};
use super::messages::TensorProto;

impl TensorProto {
    pub fn to_tensor(&self) -> Result<Tensor> {
        let dtype = dtype_of(self.dtype).ok_or_else(|| {
            Error::input(format!("its element type, {}, is not supported", type_name(self.dtype)))
        })?;
        let shape: Option<Vec<usize>> = self.dims().and_then(|dims| dims.iter().map(Dim::fixed).collect());
        let shape = shape.ok_or_else(|| Error::input("its shape is not fixed"))?;
        if !self.content.is_empty() {
            return Tensor::from_bytes(dtype, &shape, &self.content);
        }
        let listed = self.listed_values(dtype)?;
        let mut tensor = Tensor::zeros(dtype, &shape)?;
        if listed.len() > tensor.len() {
            return Err(Error::input(format!("{} values do not make a {shape:?} tensor", listed.len())));
        }
        // The last value stands for all that follow it, and no value at all for zeros.
        let (head, tail) = tensor.bytes_mut().split_at_mut(listed.bytes().len());
        head.copy_from_slice(listed.bytes());
        if let Some(last) = head.rchunks(dtype.size()).next() {
            tail.chunks_exact_mut(dtype.size()).for_each(|element| element.copy_from_slice(last));
        }
        Ok(tensor)
    }

    fn listed_values(&self, dtype: DType) -> Result<Tensor> {
        let narrowed = |values: &[i32]| decode_values(dtype, &[values.len()], &[], values, &[], &[], &[]);
        match dtype {
            DType::F32 => Tensor::from_slice(&[self.floats.len()], &self.floats),
            DType::F64 => Tensor::from_slice(&[self.doubles.len()], &self.doubles),
            DType::I64 => Tensor::from_slice(&[self.int64s.len()], &self.int64s),
            DType::U32 => Tensor::from_slice(&[self.uint32s.len()], &self.uint32s),
            DType::U64 => Tensor::from_slice(&[self.uint64s.len()], &self.uint64s),
            DType::Bool => Tensor::from_slice(&[self.bools.len()], &self.bools),
            DType::F16 | DType::BF16 => narrowed(&self.halves),
            _ => narrowed(&self.ints),
        }
    }
}
