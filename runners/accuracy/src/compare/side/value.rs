//! One tensor of a stored side, not yet read.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use accelrig_feeds::npu::DumpTensor;
use accelrig_feeds::{DType, Error, FeedFile, Result, StoredTensor, Tensor, TensorReader};
use accelrig_graph::MappedTensor;

use super::flat_file::FlatFile;

#[derive(Clone)]
pub enum Value {
    Stored(StoredTensor),
    /// A file that is opened only when it is read, and the tensor's true type if the file's may differ.
    File(PathBuf, Option<DType>),
    /// One index along the first axis of an array.
    Row(Arc<Rows>, usize),
    /// Bytes with no header, which take the other side's shape, and its type unless one is given.
    Raw(PathBuf, Option<DType>),
    Flat(Arc<FlatFile>),
    /// An array with at most one axis longer than 1, to which a compiler has added axes.
    Vector(StoredTensor),
    Npu(Box<DumpTensor>),
    MappedNpu(Box<MappedTensor>),
}

/// An array whose rows are read in turn. It stays open meanwhile, since a compressed one cannot be entered midway.
pub struct Rows {
    pub array: StoredTensor,
    reader: Mutex<Option<TensorReader>>,
    stays_open: bool,
}

impl Rows {
    pub fn new(array: StoredTensor, stays_open: bool) -> Arc<Self> {
        Arc::new(Self { array, reader: Mutex::new(None), stays_open })
    }

    fn read(&self, index: usize) -> Result<Tensor> {
        let mut open = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        let mut reader = open.take().map_or_else(|| self.array.reader(), Ok)?;
        let mut row = Tensor::zeros(self.array.dtype(), &self.array.shape()[1..])?;
        reader.read_at(index * row.len(), row.bytes_mut())?;
        *open = (self.stays_open && index + 1 < self.array.shape()[0]).then_some(reader);
        Ok(row)
    }
}

impl Value {
    /// The array on disk, where there is one that can be streamed. `like` is the other side's type and shape.
    pub fn stored(&self, like: Option<(DType, &[usize])>) -> Result<Option<StoredTensor>> {
        match (self, like) {
            (Self::Stored(stored), _) => Ok(Some(stored.clone())),
            (Self::File(path, _), _) => match FeedFile::open(path)? {
                FeedFile::Single(mut entry) => Ok(entry.parts.pop()),
                _ => Err(Error::in_file(path, "is not a file of one tensor")),
            },
            (Self::Raw(path, given), Some((dtype, shape))) => {
                StoredTensor::raw(path, given.unwrap_or(dtype), shape).map(Some)
            }
            (Self::Raw(path, Some(dtype)), None) => {
                let bytes = path.metadata().map_or(0, |file| file.len() as usize);
                StoredTensor::raw(path, *dtype, &[bytes / dtype.size()]).map(Some)
            }
            (Self::Raw(path, None), None) => {
                Err(Error::in_file(path, "raw bytes have no type; pass --dtype"))
            }
            _ => Ok(None),
        }
    }

    pub fn read(&self, like: Option<(DType, &[usize])>) -> Result<Tensor> {
        let tensor = match self {
            Self::Row(rows, index) => rows.read(*index)?,
            Self::Flat(file) => file.read(like)?,
            Self::Vector(array) => array.read()?,
            Self::Npu(tensor) => tensor.read()?,
            Self::MappedNpu(tensor) => tensor.read()?,
            _ => {
                self.stored(like)?.ok_or_else(|| Error::input("an array is missing from its file"))?.read()?
            }
        };
        match (self, like) {
            (Self::File(_, Some(DType::BF16)), _) => Ok(tensor
                .cast(DType::BF16)
                .ok()
                .filter(|it| it.values_f64().eq(tensor.values_f64()))
                .unwrap_or(tensor)),
            (_, Some((_, shape))) => self.shaped(tensor, shape),
            _ => Ok(tensor),
        }
    }

    /// Like [`read`](Self::read), where the other side's values are at hand to tell the layout of a raw file.
    pub fn read_beside(&self, other: Option<&Tensor>) -> Result<Tensor> {
        match (self, other) {
            (Self::Flat(file), Some(other)) => file.read_beside(other),
            _ => self.read(other.map(|other| (other.dtype(), other.shape()))),
        }
    }

    /// An NPU's compiler adds and drops axes, so only the number of its elements says anything.
    pub fn shaped(&self, mut tensor: Tensor, shape: &[usize]) -> Result<Tensor> {
        if matches!(self, Self::Vector(_) | Self::Npu(_) | Self::MappedNpu(_))
            && tensor.len() == shape.iter().product::<usize>()
        {
            tensor.reset(tensor.dtype(), shape)?;
        }
        Ok(tensor)
    }

    pub fn is_raw(&self) -> bool {
        matches!(self, Self::Raw(..))
    }

    /// Whether it is read best after the other side, whose shape it takes.
    pub fn borrows_shape(&self) -> bool {
        matches!(self, Self::Raw(..) | Self::Flat(_) | Self::Vector(_) | Self::Npu(_) | Self::MappedNpu(_))
    }

    pub fn npu_op(&self) -> Option<String> {
        if let Self::MappedNpu(tensor) = self { Some(tensor.npu_op.clone()) } else { None }
    }
}
