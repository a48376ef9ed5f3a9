//! One operator of the main graph.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::proto::{GraphProto, NodeProto, domain, text};

#[derive(Clone)]
pub struct Node {
    pub(super) name: String,
    pub(crate) position_in_file: usize,
    pub(super) reads: Vec<String>,
    pub(super) is_random: bool,
    pub(super) proto: Arc<NodeProto>,
}

impl Node {
    /// Unique in the model. A nameless node is called `<op>_<position in the file>`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As the file has it, so it may be empty or repeated.
    pub fn name_in_file(&self) -> &str {
        text(&self.proto.name)
    }

    pub fn op(&self) -> &str {
        self.proto.op()
    }

    /// Empty for the standard operators.
    pub fn domain(&self) -> &str {
        domain(&self.proto.domain)
    }

    /// By slot; an omitted optional input is `""`.
    pub fn inputs(&self) -> &[String] {
        &self.proto.inputs
    }

    /// By slot; an omitted optional output is `""`.
    pub fn outputs(&self) -> &[String] {
        &self.proto.outputs
    }

    /// Every tensor that the node needs, once: its inputs, then the outer tensors that its bodies read.
    pub fn reads(&self) -> &[String] {
        &self.reads
    }

    /// Whether two runs on the same inputs may differ.
    pub fn is_random(&self) -> bool {
        self.is_random
    }

    pub fn int_attribute(&self, name: &str) -> Option<i64> {
        self.proto.int_attribute(name)
    }

    /// The message, with the node's unique name written into it.
    pub(super) fn named_proto(&self) -> Arc<NodeProto> {
        let mut proto = Arc::clone(&self.proto);
        if text(&proto.name) != self.name {
            Arc::make_mut(&mut proto).name = Some(self.name.clone());
        }
        proto
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?} = {}{:?}", self.name, self.outputs(), self.op(), self.inputs())
    }
}

pub fn reads_of(node: &NodeProto) -> Vec<&str> {
    let mut seen = HashSet::new();
    let all = node.inputs.iter().map(String::as_str).chain(node.bodies().flat_map(outer_reads));
    all.filter(|name| !name.is_empty() && seen.insert(*name)).collect()
}

fn outer_reads(body: &GraphProto) -> Vec<&str> {
    let inputs = body.inputs.iter().map(|input| text(&input.name));
    let computed = body.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str);
    let local: HashSet<&str> = inputs.chain(body.initializer_names()).chain(computed).collect();
    let outputs = body.outputs.iter().map(|output| text(&output.name));
    body.nodes
        .iter()
        .flat_map(|node| reads_of(node))
        .chain(outputs)
        .filter(|name| !local.contains(name))
        .collect()
}
