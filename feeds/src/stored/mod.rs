//! Arrays that stay in their files until they are read.

mod bytes;
mod fortran;
mod reader;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

pub(crate) use bytes::{Location, ZipMember};
pub use reader::TensorReader;

use crate::input_file::{InputFile, invalid};
use crate::{DType, Result, Tensor};

/// How a file lays its elements out, where that differs from memory.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Order {
    pub big_endian: bool,
    pub fortran: bool,
}

/// An array in a file, not yet read. It holds no file descriptor, and is cheap to clone.
#[derive(Clone, Debug)]
pub struct StoredTensor {
    dtype: DType,
    /// Its size in bytes is known not to overflow.
    shape: Vec<usize>,
    order: Order,
    location: Location,
}

impl StoredTensor {
    /// Lets a tensor stand where a stored one is expected. Its [`path`](Self::path) is empty.
    pub fn in_memory(tensor: Tensor) -> Self {
        Self::decoded(tensor, None)
    }

    /// Whether several readers can each read a part of it. A zip member's checksum needs one reader to see
    /// every byte, and in a column-major array each reader would repeat the others' work.
    pub fn is_divisible(&self) -> bool {
        !self.order.fortran && !matches!(self.location, Location::Zip { .. })
    }

    /// A file of bare little-endian elements, whose size must match exactly.
    pub fn raw(path: &Path, dtype: DType, shape: &[usize]) -> Result<Self> {
        let file = InputFile::find(path)?;
        let expected = checked_bytes(dtype, shape).map_err(|cause| file.error(cause))?;
        if dtype.is_packed() {
            return unpacked(&file, 0..file.len, dtype, shape).map_err(|cause| file.error(cause));
        } else if expected != file.len {
            let mismatch = format!("holds {} bytes, but {dtype} {shape:?} takes {expected}", file.len);
            return Err(file.error(mismatch).advice(raw_size_advice(dtype, shape, file.len)));
        }
        Ok(Self::at(Location::File { file, offset: 0 }, dtype, shape.to_vec(), Order::default()))
    }

    /// The caller has checked `shape` with [`checked_bytes`], and that the data is all there.
    pub(crate) fn at(location: Location, dtype: DType, shape: Vec<usize>, order: Order) -> Self {
        Self { dtype, shape, order, location }
    }

    pub(crate) fn decoded(tensor: Tensor, origin: Option<Arc<InputFile>>) -> Self {
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        Self::at(Location::Memory { tensor: Arc::new(tensor), origin }, dtype, shape, Order::default())
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub fn path(&self) -> &Path {
        self.location.path()
    }

    /// Reads the whole array.
    pub fn read(&self) -> Result<Tensor> {
        let mut reader = self.reader()?;
        let mut tensor =
            Tensor::zeros(self.dtype, &self.shape).map_err(|cause| self.location.error(cause))?;
        reader.read_at(0, tensor.bytes_mut())?;
        Ok(tensor)
    }

    /// Opens the file, to read the array piece by piece.
    pub fn reader(&self) -> Result<TensorReader> {
        TensorReader::open(self)
    }
}

/// Reads an array of a packed type at once, since its elements do not start on bytes.
pub(crate) fn unpacked(
    file: &Arc<InputFile>,
    range: Range<u64>,
    dtype: DType,
    shape: &[usize],
) -> io::Result<StoredTensor> {
    let (expected, actual) = (checked_bytes(dtype, shape)?.div_ceil(2), range.end - range.start);
    if expected != actual {
        return Err(invalid(format!("holds {actual} bytes, but {dtype} {shape:?} takes {expected}")));
    }
    let mut bytes = vec![0; actual as usize];
    File::open(&file.path)?.read_exact_at(&mut bytes, range.start)?;
    Ok(StoredTensor::decoded(Tensor::from_packed(dtype, shape, &bytes).map_err(invalid)?, Some(file.clone())))
}

/// The size of an array whose shape comes from a file.
pub(crate) fn checked_bytes(dtype: DType, shape: &[usize]) -> io::Result<u64> {
    Tensor::check_rank(shape.len()).map_err(invalid)?;
    let bytes = dtype.bytes_for(shape);
    bytes.map(|bytes| bytes as u64).ok_or_else(|| invalid(format!("the shape {shape:?} is impossibly large")))
}

pub(crate) fn unsigned_shape(dims: &[i64]) -> io::Result<Vec<usize>> {
    Tensor::check_rank(dims.len()).map_err(invalid)?;
    let shape: Option<_> = dims.iter().map(|&size| usize::try_from(size).ok()).collect();
    shape.ok_or_else(|| invalid(format!("the shape {dims:?} has a negative size")))
}

fn raw_size_advice(wanted: DType, shape: &[usize], file_bytes: u64) -> String {
    let mut fitting: Vec<DType> = DType::ALL.to_vec();
    fitting.retain(|dtype| dtype.bytes_for(shape).is_some_and(|bytes| bytes as u64 == file_bytes));
    // The likeliest mix-up is another width of the same kind.
    match fitting.iter().find(|dtype| dtype.is_float() == wanted.is_float()).or(fitting.first()) {
        Some(dtype) => format!("{dtype} would fit, so convert the data to {wanted} or save it as .npy"),
        None => "check the shape, or save the data as .npy".into(),
    }
}
