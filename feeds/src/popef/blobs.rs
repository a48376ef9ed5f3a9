//! What each kind of blob says.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::TensorInfo;
use crate::input_file::InputFile;
use crate::stored::{Location, Order, checked_bytes};
use crate::{Result, StoredTensor};

/// The bytes that follow a blob's description, not yet read.
#[derive(Clone, Debug)]
pub struct Payload {
    pub(super) file: Arc<InputFile>,
    pub(super) offset: u64,
    pub(super) len: u64,
}

impl Payload {
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The bytes as they are in the file; a compressed executable stays compressed.
    pub fn read(&self) -> Result<Vec<u8>> {
        let too_large = |_| self.file.error(format!("a blob of {} bytes does not fit in memory", self.len));
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.len as usize).map_err(too_large)?;
        bytes.resize(self.len as usize, 0);
        self.file.open()?.read_exact_at(&mut bytes, self.offset).map_err(|cause| self.file.error(cause))?;
        Ok(bytes)
    }
}

/// A compiled Poplar program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Executable {
    pub name: String,
    pub version: String,
    pub compressed: bool,
    pub payload: Payload,
}

/// How to run the executable that it names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    pub executable: String,
    pub version: String,
    pub replication_factor: u32,
    pub num_ipus: u32,
    pub num_processes: u32,
    pub ipu_version: u32,
    pub device_iterations: u32,
    pub is_pod: bool,
    pub is_inference: bool,
    pub seed_handle: String,
    pub anchors: Vec<Anchor>,
    pub load_programs: Vec<u32>,
    pub main_programs: Vec<u32>,
    pub save_programs: Vec<u32>,
    /// Index and name.
    pub program_names: Vec<(u32, String)>,
    /// Name and value.
    pub engine_options: Vec<(String, String)>,
    /// Name and value.
    pub device_options: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    Input,
    Output,
    Unknown,
}

/// A place where data enters or leaves a model.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Anchor {
    pub name: String,
    pub handle: String,
    pub direction: Direction,
    pub info: TensorInfo,
    pub programs: Vec<u32>,
    pub is_per_replica: bool,
    pub use_remote_buffers: bool,
    pub repeats: u32,
}

/// A tensor blob, or a feed blob of `count` tensors.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DataBlob {
    pub name: String,
    pub version: String,
    /// Describes one tensor.
    pub info: TensorInfo,
    /// 1 in a tensor blob.
    pub count: usize,
    pub payload: Payload,
    pub(super) is_feed: bool,
}

impl DataBlob {
    /// The data: of shape `[count, ...shape]` in a feed blob, and of the plain shape in a tensor blob.
    pub fn stored(&self) -> Result<StoredTensor> {
        let Payload { file, offset, len } = &self.payload;
        let failed = |cause: String| file.error(format!("blob {:?}: {cause}", self.name));
        let unsupported = || failed(format!("the type {} is not supported", self.info.type_name()));
        let dtype = self.info.dtype().ok_or_else(unsupported)?;
        let leading = self.is_feed.then_some(self.count);
        let shape: Vec<usize> = leading.into_iter().chain(self.info.shape.iter().copied()).collect();
        let bytes = checked_bytes(dtype, &shape).map_err(|cause| failed(cause.to_string()))?;
        if bytes > *len {
            return Err(failed(format!("{dtype} {shape:?} takes {bytes} bytes, but the blob holds {len}")));
        }
        let location = Location::File { file: Arc::clone(file), offset: *offset };
        Ok(StoredTensor::at(location, dtype, shape, Order::default()))
    }
}

/// Data that only its producer understands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Opaque {
    pub name: String,
    pub executable: String,
    pub version: String,
    pub payload: Payload,
}
