//! Data at rest: one [`Tensor`] type, and the file formats that hold tensors.

mod atomic;
mod dtype;
mod error;
pub mod onnx_tensor;
mod spec;
mod tensor;

pub use atomic::{AtomicFile, create_folder};
pub use dtype::{DType, Element};
pub use error::{Error, Fault, Result};
pub use half::{bf16, f16};
pub use spec::{Dim, TensorSpec};
pub use tensor::Tensor;
