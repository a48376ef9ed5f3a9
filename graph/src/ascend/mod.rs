//! Models compiled for the Ascend NPU, and the way from their dumps back to the ONNX model.

mod attributes;
mod listing;
mod mapping;
mod messages;
mod model;
mod node_names;
mod om;
mod onnx_names;
mod operator;
mod origins;

pub use mapping::{MappedTensor, NpuMapping, onnx_tensors};
pub use model::AscendModel;
pub use om::Partition;
pub use operator::{Descriptor, Operator};
