//! ONNX models.

mod cut;
mod difference;
mod edit;
mod external;
mod index;
mod input_use;
mod model;
mod node;
mod outline;
mod parse;
mod precision;
mod proto;
mod random;
mod signature;
mod weight;
mod wire;
mod write;

pub use model::OnnxModel;
pub use node::Node;
pub(crate) use outline::{Outline, OutlineNode, OutlineWeight};
