//! Models at rest: reading, writing and cutting graphs, with no device involved.

mod ascend;
mod onnx;

pub use ascend::{AscendModel, Descriptor, MappedTensor, NpuMapping, Operator, Partition, onnx_tensors};
pub use onnx::{Node, OnnxModel};
