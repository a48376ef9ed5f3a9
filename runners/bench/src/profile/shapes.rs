//! The size of every tensor in one request, and so the work of any group of nodes.

use std::collections::{BTreeSet, HashMap};

use accelrig_core::layers::{Executor, Named, Tracer};
use accelrig_core::work::multiply_adds;
use accelrig_feeds::{Dim, Result, Tensor};
use accelrig_graph::Network;

pub struct Shapes<'a> {
    pub graph: &'a dyn Network,
    /// Each with its bytes. Empty if the reference runtime cannot run the model.
    tensors: HashMap<String, (Vec<usize>, usize)>,
    /// For each node: whether it depends on the values of an input, and not only on shapes and weights.
    pub is_live: Vec<bool>,
    pub readers: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Shapes<'a> {
    pub fn new(graph: &'a dyn Network) -> Self {
        let (mut is_live, mut readers) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for (position, node) in graph.nodes().iter().enumerate() {
            let varies =
                |name: &String| graph.producer(name).map_or(!graph.is_weight(name), |it| is_live[it]);
            let reads_values = !["Shape", "Size"].contains(&node.op()) && node.reads().iter().any(varies);
            is_live.push(reads_values || node.is_random() || node.has_bodies());
            node.reads().iter().for_each(|name| readers.entry(name.as_str()).or_default().push(position));
        }
        Self { graph, tensors: HashMap::new(), is_live, readers }
    }

    pub fn measure(&mut self, inputs: &Named) -> Result<()> {
        let (graph, mut tensors) = (self.graph, HashMap::new());
        let of = |tensor: &Tensor| (tensor.shape().to_vec(), tensor.bytes().len());
        tensors.extend(inputs.iter().map(|(name, tensor)| (name.clone(), of(tensor))));
        let executor = Executor::plain(graph);
        let mut tracer = Tracer::new(graph, &executor, inputs);
        while let Some(step) = tracer.step()? {
            let outputs = graph.nodes()[step.node].outputs().iter().zip(&step.outputs);
            tensors.extend(outputs.filter_map(|(name, tensor)| Some((name.clone(), of(tensor.as_ref()?)))));
        }
        for name in graph.weight_names() {
            let stated = || {
                let stated = graph.as_onnx()?.stated(name)?;
                let shape: Vec<_> = stated.dims?.iter().map(Dim::fixed).collect::<Option<_>>()?;
                // The types that no tensor of ours holds have at most a byte.
                let bytes = shape.iter().product::<usize>() * stated.dtype.map_or(1, |it| it.size());
                Some((shape, bytes))
            };
            let known = stated().or_else(|| Some(of(&graph.weight(name).ok()??)));
            tensors.extend(known.map(|it| (name.to_owned(), it)));
        }
        self.tensors = tensors;
        Ok(())
    }

    pub fn are_known(&self) -> bool {
        !self.tensors.is_empty()
    }

    pub fn flops(&self, node: usize) -> f64 {
        2.0 * multiply_adds(&self.graph.nodes()[node], &|name| Some(&self.tensors.get(name)?.0))
    }

    fn size(&self, name: &str) -> usize {
        self.tensors.get(name).map_or(0, |it| it.1)
    }

    /// The tensors of `nodes` that others read, or that are the model's outputs.
    pub fn results(&self, nodes: &[usize]) -> Vec<&'a String> {
        let outputs = self.graph.output_names();
        let leaves = |name: &&String| {
            let readers = self.readers.get(name.as_str()).into_iter().flatten();
            outputs.contains(&name.as_str())
                || readers.into_iter().any(|it| self.is_live[*it] && !nodes.contains(it))
        };
        nodes.iter().flat_map(|&it| self.graph.nodes()[it].outputs()).filter(leaves).collect()
    }

    /// The least that one kernel for all of `nodes` must read and write.
    pub fn bytes(&self, nodes: &[usize]) -> usize {
        let (graph, mut read) = (self.graph, BTreeSet::new());
        for node in nodes.iter().map(|&it| &graph.nodes()[it]) {
            // These read only what they pick.
            let picks = node.op().starts_with("Gather") || node.op().ends_with("Slice");
            let most = node.outputs().first().filter(|_| picks).map_or(usize::MAX, |it| self.size(it));
            for mut name in
                node.reads().iter().filter(|it| graph.producer(it).is_none_or(|it| !nodes.contains(&it)))
            {
                // A weight that is dequantised on the way is read as integers.
                let producer =
                    graph.producer(name).filter(|&it| !self.is_live[it]).map(|it| &graph.nodes()[it]);
                name = producer.filter(|it| it.op() == "DequantizeLinear").map_or(name, |it| &it.inputs()[0]);
                read.insert((name, self.size(name).min(most)));
            }
        }
        read.iter().map(|it| it.1).chain(self.results(nodes).into_iter().map(|it| self.size(it))).sum()
    }

    /// Each node after what it reads, slot by slot, which is the order in which OpenVINO transforms them.
    pub fn depth_first(&self) -> Vec<usize> {
        let (graph, mut order) = (self.graph, Vec::new());
        let mut is_seen = vec![false; graph.nodes().len()];
        let roots = graph.output_names().into_iter().rev().filter_map(|name| graph.producer(name));
        let mut stack = Vec::from_iter(roots.map(|it| (it, false)));
        while let Some((node, is_ready)) = stack.pop() {
            if is_ready {
                order.push(node);
            } else if !std::mem::replace(&mut is_seen[node], true) {
                stack.push((node, true));
                let sources =
                    graph.nodes()[node].reads().iter().rev().filter_map(|name| graph.producer(name));
                stack.extend(sources.map(|it| (it, false)));
            }
        }
        order
    }
}
