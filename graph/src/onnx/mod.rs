//! ONNX models.

mod cut;
mod describe;
mod difference;
mod edit;
mod ep_context;
mod external;
mod extract;
mod in_place;
mod index;
mod input_use;
mod model;
mod node;
mod outline;
mod parse;
mod precision;
mod properties;
mod proto;
mod random;
mod retype;
mod rewrite;
mod signature;
mod sort;
mod stamp;
mod symlinks;
mod types;
mod weight;
mod wire;
mod write;

pub use describe::Stated;
pub use ep_context::EpContext;
pub use input_use::Extent;
pub use model::OnnxModel;
pub use node::Node;
pub(crate) use outline::{Outline, OutlineNode, OutlineWeight};
pub use retype::Retyping;
pub use rewrite::{Renaming, Rewrite};
