//! How the NPU stores a tensor, and CANN's names and numbers for types.

use accelrig_feeds::{DType, Tensor};
use serde::{Deserialize, Serialize};

const BLOCK: usize = 16;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    Nchw = 0,
    Nhwc = 1,
    Nd = 2,
    Nc1hwc0 = 3,
    FractalNz = 29,
}

impl Layout {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nchw => "NCHW",
            Self::Nhwc => "NHWC",
            Self::Nd => "ND",
            Self::Nc1hwc0 => "NC1HWC0",
            Self::FractalNz => "FRACTAL_NZ",
        }
    }

    /// The layout that this one is a blocked form of.
    pub fn origin(self) -> Self {
        match self {
            Self::Nc1hwc0 => Self::Nchw,
            Self::FractalNz => Self::Nd,
            plain => plain,
        }
    }

    pub fn stored_dims(self, dims: &[i64]) -> Vec<i64> {
        let blocks = |size: i64| if size < 0 { size } else { (size as usize).div_ceil(BLOCK) as i64 };
        match (self, dims) {
            (Self::Nc1hwc0, &[n, c, h, w]) => vec![n, blocks(c), h, w, BLOCK as i64],
            (Self::FractalNz, [batch @ .., rows, columns]) => {
                [batch, &[blocks(*columns), blocks(*rows), BLOCK as i64, BLOCK as i64]].concat()
            }
            _ => dims.to_vec(),
        }
    }

    /// The tensor's bytes in this layout, padded with zeros.
    pub fn store(self, tensor: &Tensor) -> Vec<u8> {
        let position = |at: usize| match (self, tensor.shape()) {
            (Self::Nc1hwc0, &[_, channels, height, width]) => {
                let area = height * width;
                let (image, channel, pixel) = (at / area / channels, at / area % channels, at % area);
                ((image * channels.div_ceil(BLOCK) + channel / BLOCK) * area + pixel) * BLOCK
                    + channel % BLOCK
            }
            (Self::FractalNz, &[.., rows, columns]) => {
                let (matrix, row, column) = (at / columns / rows, at / columns % rows, at % columns);
                let strip = matrix * columns.div_ceil(BLOCK) + column / BLOCK;
                (strip * rows.next_multiple_of(BLOCK) + row) * BLOCK + column % BLOCK
            }
            _ => at,
        };
        let (size, dims) = (tensor.dtype().size(), self.stored_dims(&dims_of(tensor)));
        let mut stored = vec![0; dims.iter().product::<i64>() as usize * size];
        for (at, element) in tensor.bytes().chunks(size).enumerate() {
            stored[position(at) * size..][..size].copy_from_slice(element);
        }
        stored
    }
}

pub fn dims_of(tensor: &Tensor) -> Vec<i64> {
    tensor.shape().iter().map(|&size| size as i64).collect()
}

pub struct TypeNames {
    pub text: &'static str,
    /// In dumps and graphs.
    pub stored: i64,
    pub acl: i32,
}

pub fn type_names(dtype: DType) -> TypeNames {
    let (text, stored, acl) = match dtype {
        DType::F32 => ("DT_FLOAT", 1, 0),
        DType::F16 => ("DT_FLOAT16", 2, 1),
        DType::I8 => ("DT_INT8", 3, 2),
        DType::U8 => ("DT_UINT8", 4, 4),
        DType::I16 => ("DT_INT16", 5, 6),
        DType::U16 => ("DT_UINT16", 6, 7),
        DType::I32 => ("DT_INT32", 7, 3),
        DType::I64 => ("DT_INT64", 8, 9),
        DType::U32 => ("DT_UINT32", 9, 8),
        DType::U64 => ("DT_UINT64", 10, 10),
        DType::Bool => ("DT_BOOL", 11, 12),
        DType::F64 => ("DT_DOUBLE", 12, 11),
        DType::BF16 => ("DT_BF16", 27, 27),
        _ => ("DT_UNDEFINED", 0, -1),
    };
    TypeNames { text, stored, acl }
}
