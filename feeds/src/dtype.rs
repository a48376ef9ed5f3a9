//! Element types.

use std::fmt;

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
    F8E4M3FN,
    F8E4M3FNUZ,
    F8E5M2,
    F8E5M2FNUZ,
    U4,
    I4,
    F4E2M1,
}

impl DType {
    /// The types that only a model's inputs and outputs may have. In memory, each element takes a byte.
    pub const NARROW: &[DType] =
        &[Self::F8E4M3FN, Self::F8E4M3FNUZ, Self::F8E5M2, Self::F8E5M2FNUZ, Self::U4, Self::I4, Self::F4E2M1];

    /// All but the [`NARROW`](Self::NARROW) ones.
    pub const ALL: &[DType] = &[
        Self::F32,
        Self::F64,
        Self::F16,
        Self::BF16,
        Self::I64,
        Self::I32,
        Self::I16,
        Self::I8,
        Self::U64,
        Self::U32,
        Self::U16,
        Self::U8,
        Self::Bool,
    ];

    /// NumPy's name, bytes per element, and ONNX's `TensorProto.DataType`.
    const fn facts(self) -> (&'static str, usize, i32) {
        match self {
            Self::Bool => ("bool", 1, 9),
            Self::U8 => ("uint8", 1, 2),
            Self::U16 => ("uint16", 2, 4),
            Self::U32 => ("uint32", 4, 12),
            Self::U64 => ("uint64", 8, 13),
            Self::I8 => ("int8", 1, 3),
            Self::I16 => ("int16", 2, 5),
            Self::I32 => ("int32", 4, 6),
            Self::I64 => ("int64", 8, 7),
            Self::F16 => ("float16", 2, 10),
            Self::BF16 => ("bfloat16", 2, 16),
            Self::F32 => ("float32", 4, 1),
            Self::F64 => ("float64", 8, 11),
            Self::F8E4M3FN => ("float8e4m3fn", 1, 17),
            Self::F8E4M3FNUZ => ("float8e4m3fnuz", 1, 18),
            Self::F8E5M2 => ("float8e5m2", 1, 19),
            Self::F8E5M2FNUZ => ("float8e5m2fnuz", 1, 20),
            Self::U4 => ("uint4", 1, 21),
            Self::I4 => ("int4", 1, 22),
            Self::F4E2M1 => ("float4e2m1", 1, 23),
        }
    }

    /// Bytes per element.
    pub const fn size(self) -> usize {
        self.facts().1
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
            || self.is_narrow() && !matches!(self, Self::U4 | Self::I4)
    }

    pub const fn is_narrow(self) -> bool {
        self.onnx_code() > Self::BF16.onnx_code()
    }

    /// Whether files and runtimes keep two elements in a byte.
    pub const fn is_packed(self) -> bool {
        matches!(self, Self::U4 | Self::I4 | Self::F4E2M1)
    }

    /// A type that NumPy has, and that holds every value of this one.
    pub const fn widened(self) -> Self {
        match self {
            Self::U4 => Self::U8,
            Self::I4 => Self::I8,
            _ if self.is_narrow() || matches!(self, Self::BF16) => Self::F32,
            _ => self,
        }
    }

    /// The number that ONNX and ONNX Runtime give this type.
    pub const fn onnx_code(self) -> i32 {
        self.facts().2
    }

    /// By NumPy's name, which is how a type is displayed.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().chain(Self::NARROW).copied().find(|dtype| dtype.to_string() == name)
    }

    pub fn from_onnx_code(code: i32) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.onnx_code() == code)
    }

    /// Like [`from_onnx_code`](Self::from_onnx_code), with the narrow types.
    pub fn from_any_onnx_code(code: i32) -> Option<Self> {
        Self::ALL.iter().chain(Self::NARROW).copied().find(|dtype| dtype.onnx_code() == code)
    }

    /// The bytes of a tensor of this type and `shape`, or `None` if no address space holds them.
    pub fn bytes_for(self, shape: &[usize]) -> Option<usize> {
        // Zero sizes are left out of the check, so that the product of any part of a shape is safe too.
        let bytes = shape.iter().try_fold(self.size(), |bytes, &size| bytes.checked_mul(size.max(1)))?;
        isize::try_from(bytes).ok()?;
        Some(if shape.contains(&0) { 0 } else { bytes })
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.facts().0)
    }
}

/// A Rust type that a tensor can be viewed as.
pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern + Send + Sync {
    const DTYPE: DType;

    /// Exact, except for integers beyond 2^53.
    fn to_f64(self) -> f64;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident, $to_f64:expr;)*) => {$(
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_f64(self) -> f64 {
                $to_f64(self)
            }
        }
    )*};
}

elements! {
    bool => Bool, f64::from;
    u8 => U8, f64::from;
    u16 => U16, f64::from;
    u32 => U32, f64::from;
    u64 => U64, |value| value as f64;
    i8 => I8, f64::from;
    i16 => I16, f64::from;
    i32 => I32, f64::from;
    i64 => I64, |value| value as f64;
    f16 => F16, f64::from;
    bf16 => BF16, f64::from;
    f32 => F32, f64::from;
    f64 => F64, f64::from;
}
