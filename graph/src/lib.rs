//! Models at rest: reading, writing and cutting graphs, with no device involved.

mod onnx;

pub use onnx::{Node, OnnxModel};
