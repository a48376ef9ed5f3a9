//! PopEF-style files: a run of blobs that hold executables, metadata, tensors, feeds and opaque data.
//!
//! How blobs are framed is inferred, so compatibility with the Poplar SDK is not claimed.

mod blobs;
mod framing;
mod listing;
mod messages;
mod packed;
mod read;
#[allow(clippy::all, dead_code)]
mod schema_capnp;
mod stamp;
mod tensor_info;
mod wire;
mod write;

use std::path::PathBuf;

pub use blobs::{Anchor, DataBlob, Direction, Executable, Metadata, Opaque, Payload};
pub use packed::{PackedModel, write_model};
pub use tensor_info::TensorInfo;
pub use write::write_feeds;
pub(crate) use write::write_feeds_to;

/// The blobs of one file, by kind and in the file's order. Payloads are read on demand.
/// `Display` lists them all.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Popef {
    pub path: PathBuf,
    pub executables: Vec<Executable>,
    pub metadata: Vec<Metadata>,
    pub tensors: Vec<DataBlob>,
    pub feeds: Vec<DataBlob>,
    pub opaques: Vec<Opaque>,
}
