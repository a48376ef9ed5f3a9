//! PopEF's element types and shapes.

use std::fmt;

use crate::DType;

/// Name, bytes per element and our type, in the order of PopEF's numbering.
const TYPES: [(&str, u64, Option<DType>); 15] = [
    ("BOOL", 1, Some(DType::Bool)),
    ("F8", 1, None),
    ("F16", 2, Some(DType::F16)),
    ("F32", 4, Some(DType::F32)),
    ("F64", 8, Some(DType::F64)),
    ("S8", 1, Some(DType::I8)),
    ("U8", 1, Some(DType::U8)),
    ("S16", 2, Some(DType::I16)),
    ("U16", 2, Some(DType::U16)),
    ("S32", 4, Some(DType::I32)),
    ("U32", 4, Some(DType::U32)),
    ("S64", 8, Some(DType::I64)),
    ("U64", 8, Some(DType::U64)),
    ("F8143", 1, None),
    ("F8152", 1, None),
];
const F32_CODE: u16 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    pub shape: Vec<usize>,
    /// An index into `TYPES`.
    code: u16,
}

impl TensorInfo {
    /// bfloat16, which PopEF lacks, becomes float32.
    pub(super) fn new(dtype: DType, shape: &[usize]) -> Self {
        let code = TYPES.iter().position(|(_, _, ours)| *ours == Some(dtype));
        Self { shape: shape.to_vec(), code: code.map_or(F32_CODE, |code| code as u16) }
    }

    pub(super) fn from_code(code: u16, shape: Vec<usize>) -> Option<Self> {
        (usize::from(code) < TYPES.len()).then_some(Self { shape, code })
    }

    /// `None` for the float8 types, which can only be listed.
    pub fn dtype(&self) -> Option<DType> {
        TYPES[usize::from(self.code)].2
    }

    pub(super) fn code(&self) -> u16 {
        self.code
    }

    pub(super) fn type_name(&self) -> &'static str {
        TYPES[usize::from(self.code)].0
    }

    /// Saturates, at a size that no file holds.
    pub(super) fn size_in_bytes(&self) -> u64 {
        let element_bytes = TYPES[usize::from(self.code)].1;
        self.shape.iter().fold(element_bytes, |bytes, &size| bytes.saturating_mul(size as u64))
    }
}

impl fmt::Display for TensorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, bytes) = (self.type_name(), self.size_in_bytes());
        write!(f, "{{ dtype: {name}, sizeInBytes: {bytes}, shape {:?} }}", self.shape)
    }
}
