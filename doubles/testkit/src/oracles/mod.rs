//! What must hold for any content of a file. The fuzz targets run these checks, and the tests run them on
//! damaged copies of valid files.

pub mod graph_def;
pub mod npu_dump;
pub mod om;
pub mod onnx;
pub mod tensors;
#[cfg(feature = "commands")]
pub mod texts;
