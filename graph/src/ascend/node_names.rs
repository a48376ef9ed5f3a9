//! What the compiler calls an ONNX model's nodes, which for nameless ones is not [`Node::name`].

use std::collections::HashMap;

use accelrig_feeds::npu::mangle;

use crate::{Network, Node};

#[derive(Clone, Debug)]
pub struct NodeNames {
    /// In the order of [`Network::nodes`].
    names: Vec<String>,
    /// `None` where several nodes share a name.
    exact: HashMap<String, Option<usize>>,
    mangled: HashMap<String, Option<usize>>,
}

impl NodeNames {
    /// msprobe and `accelrig model` may write `<op>_<position>` into nameless nodes, and the compiler may have had
    /// the other copy. That copy's names are used only if they match every name that this one's do, and more.
    pub fn fitting(model: &dyn Network, recorded: &[&str]) -> Self {
        let is_nameless = |node: &Node| node.name_in_file().is_empty();
        let is_numbered = |node: &Node| node.name() == format!("{}_{}", node.op(), node.position_in_file);
        let own = Self::new(atc_names(model, is_nameless));
        let numbered_copy = model.nodes().iter().map(|node| node.name().to_owned()).collect();
        let nameless_copy = atc_names(model, |node| is_nameless(node) || is_numbered(node));
        let others = [numbered_copy, nameless_copy].into_iter().filter(|names| *names != own.names);
        let better = others
            .map(Self::new)
            .find(|other| other.knows_any_beyond(&own, recorded) && !own.knows_any_beyond(other, recorded));
        better.unwrap_or(own)
    }

    fn new(names: Vec<String>) -> Self {
        let (mut exact, mut mangled) = (HashMap::new(), HashMap::new());
        for (at, name) in names.iter().enumerate() {
            exact.entry(name.clone()).and_modify(|taken| *taken = None).or_insert(Some(at));
            mangled.entry(mangle(name)).and_modify(|taken| *taken = None).or_insert(Some(at));
        }
        Self { names, exact, mangled }
    }

    /// Whether any of `recorded` is a node here, and none in `other`.
    fn knows_any_beyond(&self, other: &Self, recorded: &[&str]) -> bool {
        recorded
            .iter()
            .any(|name| self.recorded_position(name).is_some() && other.recorded_position(name).is_none())
    }

    pub fn name(&self, position: usize) -> &str {
        &self.names[position]
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        // A model with gears holds one copy of each operator for each gear.
        let name = name.split_once("_ascend_mbatch_batch_").map_or(name, |(name, _)| name);
        match self.mangled.get(name) {
            // This may be a file's spelling of `a/b` as well as the true name `a_b`.
            Some(None) => None,
            mangled => self.exact.get(name).or(mangled).copied().flatten(),
        }
    }

    /// For a name that never went through a file name.
    pub fn recorded_position(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied().unwrap_or_else(|| self.position(name))
    }
}

/// atc calls a nameless node `<op>_<n>`, where n counts the nameless nodes before it in the file.
/// It numbers those of subgraphs after the whole main graph, so they shift nothing.
fn atc_names(model: &dyn Network, is_nameless: impl Fn(&Node) -> bool) -> Vec<String> {
    let nodes = model.nodes();
    let mut names: Vec<String> = nodes.iter().map(|node| node.name_in_file().to_owned()).collect();
    let mut nameless: Vec<usize> = (0..nodes.len()).filter(|&at| is_nameless(&nodes[at])).collect();
    nameless.sort_by_key(|&at| nodes[at].position_in_file);
    for (number, at) in nameless.into_iter().enumerate() {
        names[at] = format!("{}_{number}", nodes[at].op());
    }
    names
}
