//! Frozen TensorFlow graphs: a binary `GraphDef` whose weights are `Const` nodes.

mod attribute;
mod constant;
mod graph;
mod messages;
mod node;
mod order;
mod sniff;

pub use attribute::TfAttribute;
pub use graph::TfGraph;
pub use node::TfNode;
pub use sniff::is_graph_def;
