//! Which typed field of ONNX's `TensorProto` holds which element type.

use bytemuck::NoUninit;

use crate::{DType, Error, Result, Tensor};

/// Builds a tensor from the typed fields of a `TensorProto` that has no `raw_data`.
pub fn decode_values(
    dtype: DType,
    shape: &[usize],
    float_data: &[f32],
    int32_data: &[i32],
    int64_data: &[i64],
    double_data: &[f64],
    uint64_data: &[u64],
) -> Result<Tensor> {
    let layout = Layout { dtype, shape };
    match dtype {
        DType::F32 => layout.fill("float_data", float_data, Some),
        DType::F64 => layout.fill("double_data", double_data, Some),
        DType::I64 => layout.fill("int64_data", int64_data, Some),
        DType::U64 => layout.fill("uint64_data", uint64_data, Some),
        DType::U32 => layout.fill("uint64_data", uint64_data, |value| u32::try_from(value).ok()),
        DType::I32 => layout.fill("int32_data", int32_data, Some),
        DType::I16 => layout.fill("int32_data", int32_data, |value| i16::try_from(value).ok()),
        DType::I8 => layout.fill("int32_data", int32_data, |value| i8::try_from(value).ok()),
        DType::U16 => layout.fill("int32_data", int32_data, |value| u16::try_from(value).ok()),
        DType::U8 => layout.fill("int32_data", int32_data, |value| u8::try_from(value).ok()),
        DType::Bool => layout.fill("int32_data", int32_data, |value| Some(value != 0)),
        // These are bit patterns, which some exporters sign-extend.
        DType::F16 | DType::BF16 => layout.fill("int32_data", int32_data, |bits| {
            u16::try_from(bits).ok().or_else(|| i16::try_from(bits).ok().map(i16::cast_unsigned))
        }),
        _ if dtype.is_packed() => {
            Tensor::from_packed(dtype, shape, &Vec::from_iter(int32_data.iter().map(|&pair| pair as u8)))
        }
        _ => layout.fill("int32_data", int32_data, |code| u8::try_from(code).ok()),
    }
}

struct Layout<'a> {
    dtype: DType,
    shape: &'a [usize],
}

impl Layout<'_> {
    fn fill<Wide: Copy + std::fmt::Display, Narrow: NoUninit>(
        &self,
        field: &str,
        values: &[Wide],
        narrow: impl Fn(Wide) -> Option<Narrow>,
    ) -> Result<Tensor> {
        let Self { dtype, shape } = *self;
        if dtype.bytes_for(shape) != Some(values.len() * dtype.size()) {
            return Err(Error::input(format!(
                "{} values in {field} do not make a {dtype} {shape:?} tensor",
                values.len()
            )));
        }
        let mut tensor = Tensor::zeros(dtype, shape)?;
        for (element, &value) in tensor.bytes_mut().chunks_exact_mut(size_of::<Narrow>()).zip(values) {
            let narrowed = narrow(value)
                .ok_or_else(|| Error::input(format!("{field} holds {value}, which does not fit {dtype}")))?;
            element.copy_from_slice(bytemuck::bytes_of(&narrowed));
        }
        Ok(tensor)
    }
}
