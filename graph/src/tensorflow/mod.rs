//! Frozen TensorFlow graphs: a binary `GraphDef` whose weights are `Const` nodes.

mod attribute;
mod constant;
mod cut;
mod graph;
mod messages;
mod node;
mod order;
mod sniff;
mod wiring;

pub use attribute::TfAttribute;
pub use cut::TfCut;
pub use graph::TfGraph;
pub use node::TfNode;
pub use sniff::is_graph_def;
