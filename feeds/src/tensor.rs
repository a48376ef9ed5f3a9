//! The one in-memory tensor type.

use std::fmt;

use ndarray::ArrayViewD;

use crate::narrow::{Codes, pack};
use crate::{DType, Element, Error, Result};

/// Runtimes take a buffer without copying it only if it starts on a cache line.
const ALIGNMENT: usize = 64;

/// A dense, row-major tensor in native byte order, 64-byte aligned. Equality is bit for bit.
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    byte_len: usize,
    /// Aligned by hand: glibc does not reuse freed blocks for aligned requests, which doubled peak memory.
    buffer: Vec<u8>,
    start: usize,
}

impl Tensor {
    /// The most axes that a tensor can have, as in NumPy.
    pub(crate) const MAX_RANK: usize = 64;

    pub fn check_rank(rank: usize) -> Result<()> {
        if rank <= Self::MAX_RANK {
            return Ok(());
        }
        Err(Error::input(format!("a shape has {rank} axes, and the limit is {}", Self::MAX_RANK)))
    }

    /// A tensor of shape `[0]`, to be [`reset`](Self::reset) later.
    pub fn empty(dtype: DType) -> Self {
        let mut buffer = Vec::with_capacity(ALIGNMENT);
        let start = pad_to_alignment(&mut buffer);
        Self { dtype, shape: vec![0], byte_len: 0, buffer, start }
    }

    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let mut tensor = Self::empty(dtype);
        tensor.reset(dtype, shape)?;
        Ok(tensor)
    }

    /// An empty tensor that can be [`reset`](Self::reset) up to this size without moving.
    pub(crate) fn with_room_for(dtype: DType, shape: &[usize]) -> Result<Self> {
        let mut tensor = Self::empty(dtype);
        tensor.make_room(dtype, shape)?;
        tensor.reset(dtype, &[0])?;
        Ok(tensor)
    }

    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        let mut tensor = Self::empty(dtype);
        tensor.assign(dtype, shape, bytes)?;
        Ok(tensor)
    }

    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(values))
    }

    /// Gives the tensor another type and shape. The leading bytes stay, and so does the buffer
    /// unless it is too small; what lies past the earlier length is unspecified.
    pub fn reset(&mut self, dtype: DType, shape: &[usize]) -> Result<()> {
        Self::check_rank(shape.len())?;
        self.make_room(dtype, shape)?;
        self.buffer.resize(self.buffer.len().max(self.start + self.byte_len), 0);
        Ok(())
    }

    /// Takes on a type, shape and content, in the same buffer if that is large enough.
    pub fn assign(&mut self, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<()> {
        Self::check_rank(shape.len())?;
        if dtype.bytes_for(shape) != Some(bytes.len()) {
            return Err(Error::input(format!(
                "{} bytes do not make a {dtype} {shape:?} tensor",
                bytes.len()
            )));
        }
        self.make_room(dtype, shape)?;
        self.buffer.truncate(self.start);
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    pub fn copy_from(&mut self, source: &Tensor) -> Result<()> {
        self.assign(source.dtype, &source.shape, source.bytes())
    }

    /// Afterwards the buffer can grow to the new length without moving.
    fn make_room(&mut self, dtype: DType, shape: &[usize]) -> Result<()> {
        let too_large = || Error::input(format!("a {dtype} {shape:?} tensor does not fit in memory"));
        let byte_len = dtype.bytes_for(shape).ok_or_else(too_large)?;
        if self.start + byte_len > self.buffer.capacity() {
            let mut larger = Vec::new();
            // Vector kernels of runtimes may read a little past the end.
            larger.try_reserve_exact(byte_len + 2 * ALIGNMENT).map_err(|_| too_large())?;
            let start = pad_to_alignment(&mut larger);
            larger.extend_from_slice(self.bytes());
            (self.buffer, self.start) = (larger, start);
        }
        (self.dtype, self.byte_len) = (dtype, byte_len);
        self.shape.clear();
        self.shape.extend_from_slice(shape);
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
        &self.buffer[self.start..][..self.byte_len]
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.start..][..self.byte_len]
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
            _ => |bytes| f64::from(bytes[0]),
        };
        let codes = Codes::of(self.dtype);
        let value = move |bytes: &[u8]| codes.map_or_else(|| read(bytes), |codes| codes.value(bytes[0]));
        self.bytes().chunks_exact(self.dtype.size()).map(value)
    }

    /// The bytes of a tensor whose type [`is_packed`](DType::is_packed), as files and runtimes keep them.
    pub fn packed_bytes(&self) -> Vec<u8> {
        pack(self.bytes()).collect()
    }

    /// The reverse of [`packed_bytes`](Self::packed_bytes).
    pub fn from_packed(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        if dtype.bytes_for(shape).map(|count| count.div_ceil(2)) != Some(bytes.len()) {
            return Err(Error::input(format!(
                "{} bytes do not make a {dtype} {shape:?} tensor",
                bytes.len()
            )));
        }
        let mut tensor = Self::zeros(dtype, shape)?;
        let halves = bytes.iter().flat_map(|byte| [byte & 0xf, byte >> 4]);
        tensor.bytes_mut().iter_mut().zip(halves).for_each(|(element, half)| *element = half);
        Ok(tensor)
    }
}

/// Fills an empty buffer up to its first aligned address, and returns that length.
fn pad_to_alignment(buffer: &mut Vec<u8>) -> usize {
    buffer.resize(buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT, 0);
    buffer.len()
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        let mut buffer = Vec::with_capacity(self.byte_len + 2 * ALIGNMENT);
        let start = pad_to_alignment(&mut buffer);
        buffer.extend_from_slice(self.bytes());
        Self { buffer, start, shape: self.shape.clone(), ..*self }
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
