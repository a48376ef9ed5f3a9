//! The one in-memory tensor type.

use std::fmt;

use ndarray::{ArrayViewD, ArrayViewMutD};

use crate::{DType, Element, Error, Result};

/// Runtimes take a buffer without copying it only if it starts on a cache line.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// A dense, row-major tensor in native byte order, 64-byte aligned. Equality is bit for bit.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    byte_len: usize,
    lines: Vec<CacheLine>,
}

impl Tensor {
    /// A tensor of shape `[0]`, to be [`reset`](Self::reset) later.
    pub fn empty(dtype: DType) -> Self {
        Self { dtype, shape: vec![0], byte_len: 0, lines: Vec::new() }
    }

    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let mut tensor = Self::empty(dtype);
        tensor.reset(dtype, shape)?;
        Ok(tensor)
    }

    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        if dtype.bytes_for(shape) != Some(bytes.len()) {
            return Err(Error::input(format!(
                "{} bytes do not make a {dtype} {shape:?} tensor",
                bytes.len()
            )));
        }
        let mut tensor = Self::zeros(dtype, shape)?;
        tensor.bytes_mut().copy_from_slice(bytes);
        Ok(tensor)
    }

    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// Gives the tensor another type and shape. The leading bytes stay, and so does the buffer
    /// unless it is too small; what lies past the earlier length is unspecified.
    pub fn reset(&mut self, dtype: DType, shape: &[usize]) -> Result<()> {
        let too_large = || Error::input(format!("a {dtype} {shape:?} tensor does not fit in memory"));
        let byte_len = dtype.bytes_for(shape).ok_or_else(too_large)?;
        let lines = byte_len.div_ceil(size_of::<CacheLine>());
        if lines > self.lines.len() {
            self.lines.try_reserve_exact(lines - self.lines.len()).map_err(|_| too_large())?;
            self.lines.resize(lines, CacheLine([0; 64]));
        }
        self.dtype = dtype;
        self.byte_len = byte_len;
        self.shape.clear();
        self.shape.extend_from_slice(shape);
        Ok(())
    }

    /// Becomes a copy of `source`, in the same buffer if that is large enough.
    pub fn copy_from(&mut self, source: &Tensor) -> Result<()> {
        self.reset(source.dtype, &source.shape)?;
        self.bytes_mut().copy_from_slice(source.bytes());
        Ok(())
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.byte_len / self.dtype.size()
    }

    pub fn is_empty(&self) -> bool {
        self.byte_len == 0
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[..self.byte_len]
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.byte_len]
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        (T::DTYPE == self.dtype).then(|| bytemuck::checked::try_cast_slice(self.bytes()).ok())?
    }

    pub fn as_slice_mut<T: Element>(&mut self) -> Option<&mut [T]> {
        (T::DTYPE == self.dtype).then(|| bytemuck::checked::try_cast_slice_mut(self.bytes_mut()).ok())?
    }

    pub fn view<T: Element>(&self) -> Option<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(self.shape.as_slice(), self.as_slice()?).ok()
    }

    pub fn view_mut<T: Element>(&mut self) -> Option<ArrayViewMutD<'_, T>> {
        ArrayViewMutD::from_shape(self.shape.clone(), self.as_slice_mut()?).ok()
    }

    /// Every element as a float64, in row-major order. Convenient, not fast.
    pub fn values_f64(&self) -> impl ExactSizeIterator<Item = f64> + '_ {
        fn read<T: Element + bytemuck::Pod>(bytes: &[u8]) -> f64 {
            bytemuck::pod_read_unaligned::<T>(bytes).to_f64()
        }
        let read: fn(&[u8]) -> f64 = match self.dtype {
            DType::Bool => |bytes| f64::from(bytes[0] != 0),
            DType::U8 => read::<u8>,
            DType::U16 => read::<u16>,
            DType::U32 => read::<u32>,
            DType::U64 => read::<u64>,
            DType::I8 => read::<i8>,
            DType::I16 => read::<i16>,
            DType::I32 => read::<i32>,
            DType::I64 => read::<i64>,
            DType::F16 => read::<half::f16>,
            DType::BF16 => read::<half::bf16>,
            DType::F32 => read::<f32>,
            DType::F64 => read::<f64>,
        };
        self.bytes().chunks_exact(self.dtype.size()).map(read)
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape && self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first: Vec<f64> = self.values_f64().take(16).collect();
        write!(f, "{} {:?} starting {first:?}", self.dtype, self.shape)
    }
}
