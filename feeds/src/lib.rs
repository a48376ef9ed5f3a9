//! Data at rest: one [`Tensor`] type, and the file formats that hold tensors.

#[cfg(target_endian = "big")]
compile_error!("the file formats are read and written as they lie in memory, which must be little-endian");

mod atomic;
mod blocks;
mod cast;
mod dtype;
mod error;
mod feed_entry;
mod feed_file;
mod file_names;
mod format;
mod hash;
pub mod image;
mod input_file;
mod memory;
mod narrow;
pub mod npu;
pub mod onnx_tensor;
pub mod popef;
mod sink;
mod spec;
mod spool;
mod stored;
pub mod table;
mod tensor;
pub mod text;
mod writer;

pub use atomic::{AtomicFile, FileSet, StagedFolder, Stream, TemporaryFolder, claim_folder, create_folder};
pub use dtype::{DType, Element};
pub use error::{Error, Fault, Result};
pub use feed_entry::FeedEntry;
pub use feed_file::FeedFile;
pub use file_names::FileNames;
pub use format::torch::is_torch_file;
pub use half::{bf16, f16};
pub use hash::{sha256, sha256_of_files};
pub use memory::check_memory;
pub use spec::{Dim, TensorSpec};
pub use stored::{StoredTensor, TensorReader};
pub use tensor::Tensor;
pub use writer::{FeedWriter, save_stored, save_tensor};
