//! The main graph checked, sorted and made searchable by name.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::sync::Arc;

use accelrig_feeds::{Error, Result};

use super::node::{Node, reads_of};
use super::proto::{FunctionId, GraphProto, ModelProto, NodeProto, TypeProto, text};
use super::random::Randomness;
use super::weight::{Weight, weights_of};

#[derive(Clone)]
pub struct Index {
    /// In topological order.
    pub nodes: Vec<Node>,
    pub producers: HashMap<String, usize>,
    pub weights: HashMap<String, Weight>,
    /// The types that the graph states for its inputs, outputs and intermediate tensors.
    pub types: HashMap<String, Arc<TypeProto>>,
    /// Positions in the model's list of functions.
    pub functions: HashMap<FunctionId, usize>,
}

impl Index {
    pub fn new(model: &ModelProto) -> Result<Self> {
        let graph = model.graph.as_deref().ok_or_else(|| Error::input("has no graph"))?;
        let weights = weights_of(graph).map(|(name, weight)| (name.to_owned(), weight)).collect();
        let functions = model.functions.iter().map(|function| function.id()).zip(0..).collect();
        let randomness = Randomness::new(model, &functions);
        let in_file_order: Vec<Node> = (graph.nodes.iter().zip(unique_names(&graph.nodes)))
            .map(|(proto, name)| Node {
                name,
                reads: reads_of(proto).into_iter().map(String::from).collect(),
                is_random: randomness.draws(proto, &weights),
                proto: Arc::clone(proto),
            })
            .collect();

        let order = topological_order(&dependencies(graph, &in_file_order)?).map_err(|node| {
            Error::input(format!("the graph has a cycle through node {:?}", in_file_order[node].name()))
        })?;
        let mut unplaced: Vec<Option<Node>> = in_file_order.into_iter().map(Some).collect();
        let nodes: Vec<Node> = order.into_iter().filter_map(|position| unplaced[position].take()).collect();
        let producers = outputs_of(&nodes).map(|(name, position)| (name.to_owned(), position)).collect();
        let described = graph.intermediates.iter().chain(&graph.inputs).chain(&graph.outputs);
        let types =
            described.filter_map(|value| Some((value.name.clone()?, value.value_type.clone()?))).collect();
        Ok(Self { nodes, producers, weights, types, functions })
    }
}

fn outputs_of(nodes: &[Node]) -> impl Iterator<Item = (&str, usize)> {
    nodes.iter().enumerate().flat_map(|(position, node)| {
        node.outputs().iter().filter(|name| !name.is_empty()).map(move |name| (name.as_str(), position))
    })
}

/// Follows msprobe, whose file names users' scripts expect: `<op>_<position>`, then a number from 999.
fn unique_names(nodes: &[Arc<NodeProto>]) -> Vec<String> {
    let given: HashSet<&str> = nodes.iter().map(|node| text(&node.name)).collect();
    let mut used = HashSet::new();
    let mut next_suffix: HashMap<String, usize> = HashMap::new();
    let mut names = Vec::with_capacity(nodes.len());
    for (position, node) in nodes.iter().enumerate() {
        let own = text(&node.name);
        let stem = if own.is_empty() { format!("{}_{position}", node.op()) } else { own.to_owned() };
        let mut name = stem.clone();
        while used.contains(&name) || (name != own && given.contains(name.as_str())) {
            let suffix = next_suffix.entry(stem.clone()).or_insert(999);
            name = format!("{stem}_{suffix}");
            *suffix += 1;
        }
        used.insert(name.clone());
        names.push(name);
    }
    names
}

/// For each node, the nodes that it reads from.
fn dependencies(graph: &GraphProto, nodes: &[Node]) -> Result<Vec<Vec<usize>>> {
    let mut definitions: HashMap<&str, Option<usize>> = HashMap::new();
    let initializers: HashSet<&str> = graph.initializer_names().collect();
    // An initializer may be listed as an input too, which makes it that input's default.
    let inputs =
        graph.inputs.iter().map(|input| text(&input.name)).filter(|name| !initializers.contains(name));
    let given = graph.initializer_names().chain(inputs).map(|name| (name, None));
    for (name, producer) in given.chain(outputs_of(nodes).map(|(name, position)| (name, Some(position)))) {
        if definitions.insert(name, producer).is_some() {
            return Err(Error::input(format!("tensor {name:?} is defined twice")));
        }
    }
    let mut outputs = graph.outputs.iter().map(|output| text(&output.name));
    if let Some(name) = outputs.find(|name| !definitions.contains_key(name)) {
        return Err(Error::input(format!("output {name:?} is computed by no node")));
    }
    let sources_of = |node: &Node| {
        let producer = |name: &String| {
            let reader = node.name();
            definitions.get(name.as_str()).copied().ok_or_else(|| {
                Error::input(format!(
                    "node {reader:?} reads {name:?}, which is no input, weight or node output"
                ))
            })
        };
        node.reads().iter().filter_map(|name| producer(name).transpose()).collect()
    };
    nodes.iter().map(sources_of).collect()
}

/// Always takes the earliest node that is ready, so a sorted file keeps its order. Fails with a node on a cycle.
pub fn topological_order(dependencies: &[Vec<usize>]) -> std::result::Result<Vec<usize>, usize> {
    let mut waiting_for: Vec<usize> = dependencies.iter().map(Vec::len).collect();
    let mut readers = vec![Vec::new(); dependencies.len()];
    for (reader, sources) in dependencies.iter().enumerate() {
        sources.iter().for_each(|&source| readers[source].push(reader));
    }
    let mut ready: BinaryHeap<_> =
        (0..dependencies.len()).filter(|&node| waiting_for[node] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(dependencies.len());
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for &reader in &readers[node] {
            waiting_for[reader] -= 1;
            if waiting_for[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }
    // A stuck node may only be downstream of the cycle; going back until a node repeats ends on it.
    let is_stuck = |node: &usize| waiting_for[*node] > 0;
    let first_stuck = (0..dependencies.len()).find(is_stuck);
    let mut upstream =
        std::iter::successors(first_stuck, |&node| dependencies[node].iter().copied().find(is_stuck));
    let mut seen = HashSet::new();
    upstream.find(|&node| !seen.insert(node)).map_or(Ok(order), Err)
}
