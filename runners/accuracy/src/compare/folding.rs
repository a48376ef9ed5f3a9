//! A converter that folds a node into the one before it may keep the first node's name for the result.

use std::collections::HashMap;

use accelrig_core::layers::{Executor, Live, MOST_NODES};
use accelrig_core::metrics::local_error;
use accelrig_feeds::Tensor;
use accelrig_graph::{Network, Node};

const MOST_FOLDED: usize = 4;
/// A fused Reshape also vanishes, but its input keeps its meaning.
const FOLDABLE: [&str; 12] = [
    "Add",
    "BatchNormalization",
    "BiasAdd",
    "Clip",
    "Div",
    "HardSigmoid",
    "LeakyRelu",
    "Mul",
    "Relu",
    "Sigmoid",
    "Sub",
    "Tanh",
];

pub struct Folding<'a> {
    graph: &'a dyn Network,
    target: Option<&'a dyn Network>,
    readers: HashMap<&'a String, Vec<&'a Node>>,
}

impl<'a> Folding<'a> {
    pub fn new(graph: &'a dyn Network, target: Option<&'a dyn Network>) -> Self {
        let mut readers = HashMap::<_, Vec<_>>::new();
        for node in graph.nodes() {
            node.reads().iter().for_each(|name| readers.entry(name).or_default().push(node));
        }
        Self { graph, target, readers }
    }

    /// The later tensors that the target lacks, and that follow from the node's output and weights alone.
    pub fn candidates(&self, node: &'a Node, has: &dyn Fn(&str) -> bool) -> Vec<&'a String> {
        let next = |node: &&'a Node| {
            let ([name], graph) = (node.outputs(), self.graph) else { return None };
            let &[reader] = &self.readers.get(name)?[..] else { return None };
            let is_foldable = reader.reads().iter().all(|it| it == name || graph.is_weight(it));
            (is_foldable && FOLDABLE.contains(&reader.op()) && !has(&reader.outputs()[0])).then_some(reader)
        };
        let chain = std::iter::successors(Some(node), next).skip(1).take(MOST_FOLDED);
        let is_output = |name: &String| self.graph.output_names().contains(&name.as_str());
        let candidates = Vec::from_iter(chain.map(|it| &it.outputs()[0]));
        if candidates.is_empty() || is_output(&node.outputs()[0]) { Vec::new() } else { candidates }
    }

    /// The tensor that the target's model means by the name of this node's output, going by what reads it.
    pub fn by_readers(&self, node: usize) -> Option<&'a String> {
        let (target, node) = (self.target?, &self.graph.nodes()[node]);
        let reads_instead = |reader: &&Node| {
            let twin =
                reader.outputs().first().and_then(|it| target.producer(it)).map(|it| &target.nodes()[it]);
            twin.is_some_and(|it| it.op() == reader.op() && it.reads().contains(&node.outputs()[0]))
        };
        let candidates = self.candidates(node, &|name| target.producer(name).is_some());
        candidates
            .into_iter()
            .find(|name| self.readers.get(name).is_some_and(|all| all.iter().any(reads_instead)))
    }

    /// The same, going by which replay the target's value is nearest to.
    pub fn by_value(
        &self,
        node: usize,
        actual: &Tensor,
        live: &Live,
        has: &dyn Fn(&str) -> bool,
        executor: &Executor,
    ) -> Option<&'a String> {
        let (graph, node) = (self.graph, &self.graph.nodes()[node]);
        let mut names =
            Some(self.candidates(node, has)).filter(|it| !it.is_empty() && actual.dtype().is_float())?;
        names.insert(0, &node.outputs()[0]);
        let outputs = Vec::from_iter(names.iter().copied().cloned());
        let (nodes, inputs) = live.subgraph(&outputs);
        let distance = |(_, it): &(String, std::sync::Arc<Tensor>)| match it.shape() == actual.shape() {
            true => local_error(actual, it).rel_l2,
            false => f64::INFINITY,
        };
        let replays = (nodes.len() <= MOST_NODES).then(|| executor.run(graph, &nodes, &inputs, &outputs))?;
        let distances = Vec::from_iter(replays.ok()?.iter().map(distance));
        let nearest = (1..names.len()).min_by(|&a, &b| distances[a].total_cmp(&distances[b]))?;
        // An operator that changes little, such as adding an epsilon, must not win by chance.
        (distances[nearest] < 0.9 * distances[0] && distances[0] > 1e-3).then_some(names[nearest])
    }
}
