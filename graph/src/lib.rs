//! Models at rest: reading, writing and cutting graphs, with no device involved.

mod ascend;
mod floats;
mod limits;
mod network;
mod onnx;
mod order;
mod tensorflow;

pub use ascend::{AscendModel, Descriptor, MappedTensor, NpuMapping, Operator, Partition, onnx_tensors};
pub use limits::read_whole;
pub use network::{Network, NetworkFormat, TfNetwork};
pub use onnx::{EpContext, Extent, Node, OnnxModel, Renaming, Retyping, Rewrite, Stated};
pub use tensorflow::{TfAttribute, TfCut, TfGraph, TfNode, is_graph_def};
