//! Builds a model from the nodes of others, and from new ones.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use accelrig_feeds::{DType, Result, Tensor, TensorSpec};

use super::edit::{type_of, value};
use super::node::reads_of;
use super::proto::{
    AttributeProto, FIRST_IR_WITH_UNLISTED_WEIGHTS, GraphProto, ModelProto, NodeProto, TensorProto, domain,
    text,
};
use super::weight::Weight;
use super::{Node, OnnxModel};

/// Gives a tensor's name in the new model.
pub type Renaming<'a> = &'a dyn Fn(&str) -> String;

/// It starts with its base's inputs, outputs and weights, and no nodes. Of two definitions of a tensor the later
/// holds, and what no output needs is left out.
pub struct Rewrite<'a> {
    base: &'a OnnxModel,
    model: ModelProto,
    graph: GraphProto,
    weights: BTreeMap<String, Arc<TensorProto>>,
}

impl OnnxModel {
    pub fn rewrite(&self) -> Rewrite<'_> {
        let graph = GraphProto {
            nodes: Vec::new(),
            initializers: Vec::new(),
            sparse_initializers: Vec::new(),
            ..self.graph().clone()
        };
        Rewrite { base: self, model: ModelProto::clone(&self.proto), graph, weights: BTreeMap::new() }
    }

    /// Whether `name` is an input, a weight or a node's output.
    pub fn defines(&self, name: &str) -> bool {
        self.producer(name).is_some()
            || self.is_weight(name)
            || self.graph().inputs.iter().any(|input| text(&input.name) == name)
    }

    /// `stem`, made longer until no tensor has that name.
    pub fn unused_name(&self, mut stem: String) -> String {
        while self.defines(&stem) {
            stem.push('_');
        }
        stem
    }

    /// The version of the standard operators.
    pub fn opset(&self) -> i64 {
        let standard = self.proto.opsets.iter().find(|opset| domain(&opset.domain).is_empty());
        standard.and_then(|opset| opset.version).unwrap_or(1)
    }
}

impl Rewrite<'_> {
    /// Adds a node of the base as it is.
    pub fn keep(&mut self, node: &Node) {
        self.copy(node, &str::to_owned, &str::to_owned);
    }

    /// Adds a node of the base, with other names for what it reads and writes.
    pub fn copy(&mut self, node: &Node, reads: Renaming, writes: Renaming) {
        // A Constant node is a weight, and comes in when it is needed.
        if !node.outputs().iter().any(|name| self.base.is_weight(name)) {
            self.push(node, reads, writes);
        }
    }

    /// The same for a node of another model, whose weights come along under the names that `reads` gives.
    pub fn import(&mut self, from: &OnnxModel, node: &Node, reads: Renaming, writes: Renaming) -> Result<()> {
        for name in node.reads() {
            if !self.weights.contains_key(&reads(name))
                && let Some(values) = from.weight(name)?
            {
                self.weight(&reads(name), &values);
            }
        }
        let (functions, domains) = from.functions_and_domains(std::slice::from_ref(&node.proto));
        for function in functions {
            if self.model.functions.iter().all(|own| own.id() != function.id()) {
                self.model.functions.push(function);
            }
        }
        for opset in from.proto.opsets.iter().filter(|opset| domains.contains(domain(&opset.domain))) {
            if self.model.opsets.iter().all(|own| domain(&own.domain) != domain(&opset.domain)) {
                self.model.opsets.push(opset.clone());
            }
        }
        self.push(node, reads, writes);
        Ok(())
    }

    fn push(&mut self, node: &Node, reads: Renaming, writes: Renaming) {
        let mut proto = node.named_proto();
        let renamed = node.reads().iter().map(|name| (name.as_str(), reads(name)));
        rename_reads(Arc::make_mut(&mut proto), &renamed.filter(|(old, new)| old != new).collect());
        let outputs = Arc::make_mut(&mut proto).outputs.iter_mut();
        outputs.filter(|name| !name.is_empty()).for_each(|name| *name = writes(name));
        self.graph.nodes.push(proto);
    }

    /// Adds a standard operator, named after its output.
    pub fn add(&mut self, op: &str, inputs: &[&str], output: &str) -> &mut Self {
        self.graph.nodes.push(Arc::new(NodeProto {
            name: Some(format!("{output}/{op}")),
            op: Some(op.into()),
            inputs: inputs.iter().map(|&name| name.into()).collect(),
            outputs: vec![output.into()],
            ..Default::default()
        }));
        self
    }

    /// Adds nodes of the base as the body of a Scan that runs once, and gives `results`. It needs their ranks.
    pub fn add_as_body(&mut self, nodes: &[&Node], results: &[TensorSpec]) -> Result<()> {
        const GRAPH_KIND: i32 = 5;
        let (base, Some(last)) = (self.base, nodes.last()) else { return Ok(()) };
        let named = |name: &str, role: &str| base.unused_name(format!("{name}/{role}/{}", last.name()));
        let inner = |name: &str| if base.is_weight(name) { name.into() } else { named(name, "inner") };
        // Some providers overlook what a body reads from outside, so that goes in as the Scan's state.
        let is_outer =
            |name: &&String| !base.is_weight(name) && nodes.iter().all(|it| !it.outputs().contains(name));
        let state = BTreeSet::from_iter(nodes.iter().flat_map(|node| node.reads()).filter(is_outer));
        let [steps, step, first] = ["steps", "step", "first"].map(|role| named("scan", role));

        let outer = std::mem::take(&mut self.graph.nodes);
        nodes.iter().for_each(|node| self.push(node, &inner, &inner));
        state.iter().for_each(|name| _ = self.add("Identity", &[&inner(name)], &named(name, "next")));
        let typed = results.iter().map(|it| value(&inner(&it.name), Some(type_of(it))));
        let body = GraphProto {
            name: Some(last.name().into()),
            nodes: std::mem::replace(&mut self.graph.nodes, outer),
            inputs: state.iter().map(|name| inner(name)).chain([step]).map(|it| value(&it, None)).collect(),
            outputs: state.iter().map(|name| value(&named(name, "next"), None)).chain(typed).collect(),
            ..Default::default()
        };
        self.weight(&steps, &Tensor::zeros(DType::F32, &[1])?);
        self.weight(&first, &Tensor::zeros(DType::I64, &[])?);
        let operands = Vec::from_iter(state.iter().copied().chain([&steps]).map(String::as_str));
        self.add("Scan", &operands, last.name()).set_int("num_scan_inputs", 1);
        let (name, kind, graph) = (Some("body".into()), Some(GRAPH_KIND), Some(Arc::new(body)));
        self.last().attributes.push(Arc::new(AttributeProto { name, kind, graph, ..Default::default() }));
        let results = Vec::from_iter(results.iter().map(|it| &it.name));
        self.last().outputs = state.iter().chain(&results).map(|name| named(name, "scanned")).collect();
        results.iter().for_each(|name| _ = self.add("Gather", &[&named(name, "scanned"), &first], name));
        Ok(())
    }

    fn last(&mut self) -> &mut NodeProto {
        Arc::make_mut(self.graph.nodes.last_mut().expect("a node has been added"))
    }

    /// Sets an attribute of the node that was added last.
    pub fn set_int(&mut self, name: &str, value: i64) {
        const INT_KIND: i32 = 2;
        let attributes = &mut self.last().attributes;
        attributes.retain(|attribute| text(&attribute.name) != name);
        let (name, kind, int) = (Some(name.into()), Some(INT_KIND), Some(value));
        attributes.push(Arc::new(AttributeProto { name, kind, int, ..Default::default() }));
    }

    /// Sets an input of the node that was added last.
    pub fn set_input(&mut self, slot: usize, name: &str) {
        let inputs = &mut self.last().inputs;
        inputs.resize(inputs.len().max(slot + 1), String::new());
        inputs[slot] = name.into();
    }

    pub fn weight(&mut self, name: &str, values: &Tensor) {
        self.weights.insert(name.into(), Arc::new(TensorProto::of(name, values)));
    }

    pub fn add_input(&mut self, input: &TensorSpec) {
        self.graph.inputs.push(value(&input.name, Some(type_of(input))));
    }

    /// For a model with other ends than the base's. The outputs' types are left to the runtime.
    pub fn set_ends(&mut self, inputs: &[TensorSpec], outputs: &[String]) {
        self.forget_types();
        self.graph.inputs.clear();
        inputs.iter().for_each(|input| self.add_input(input));
        self.graph.outputs = outputs.iter().map(|name| value(name, None)).collect();
    }

    /// Drops what the base states of its intermediate tensors.
    pub fn forget_types(&mut self) {
        self.graph.intermediates.clear();
    }

    pub fn finish(self) -> Result<OnnxModel> {
        let Self { base, mut model, mut graph, weights } = self;
        let mut nodes = std::mem::take(&mut graph.nodes);
        let (is_live, needed) = live_nodes(&mut nodes, &graph);
        graph.nodes = nodes.into_iter().zip(is_live).filter(|it| it.1).map(|it| it.0).collect();
        let computed: HashSet<String> = graph.nodes.iter().flat_map(|node| node.outputs.clone()).collect();
        graph.intermediates.retain(|value| computed.contains(text(&value.name)));

        let is_own = |name: &str| needed.contains(name) && !computed.contains(name);
        let mut constants = Vec::new();
        for name in base.weight_names().into_iter().filter(|it| is_own(it) && !weights.contains_key(*it)) {
            match (base.producer(name), &base.index.weights[name]) {
                (Some(node), _) => constants.push(base.nodes()[node].named_proto()),
                (None, Weight::Dense(tensor)) => graph.initializers.push(tensor.clone()),
                (None, Weight::Sparse(sparse)) => graph.sparse_initializers.push(sparse.clone()),
            }
        }
        graph.nodes.splice(..0, constants);
        graph.initializers.extend(weights.iter().filter(|it| is_own(it.0)).map(|it| it.1.clone()));

        // A weight that is listed as an input can be overridden, unless the model is so old that all had to be.
        let is_old = model.ir_version.is_some_and(|version| version < FIRST_IR_WITH_UNLISTED_WEIGHTS);
        graph.inputs.retain(|input| {
            let name = text(&input.name);
            !base.is_weight(name) || !is_old && is_own(name) && !weights.contains_key(name)
        });
        model.ir_version = model.ir_version.map(|version| version.max(FIRST_IR_WITH_UNLISTED_WEIGHTS));
        (model.graph, model.training) = (Some(Arc::new(graph)), Vec::new());
        let model = OnnxModel::from_proto(model, &base.origin)?;
        let named = model.with_graph(|it| it.nodes = model.nodes().iter().map(Node::named_proto).collect());
        OnnxModel::from_proto(ModelProto::clone(&named.proto), &base.origin)
    }
}

/// Which nodes the outputs need, and which tensors. An output that a later node defines again gets another name.
fn live_nodes(nodes: &mut [Arc<NodeProto>], graph: &GraphProto) -> (Vec<bool>, HashSet<String>) {
    let mut producers = HashMap::new();
    for (position, node) in nodes.iter_mut().enumerate().rev() {
        for slot in (0..node.outputs.len()).rev() {
            while !node.outputs[slot].is_empty() && producers.contains_key(&node.outputs[slot]) {
                Arc::make_mut(node).outputs[slot].push_str("/replaced");
            }
            producers.insert(node.outputs[slot].clone(), position);
        }
    }
    let (mut is_live, mut needed) = (vec![false; nodes.len()], HashSet::new());
    let mut pending = Vec::from_iter(graph.outputs.iter().map(|output| text(&output.name)));
    while let Some(name) = pending.pop() {
        needed.insert(name.to_owned());
        if let Some(&node) = producers.get(name)
            && !std::mem::replace(&mut is_live[node], true)
        {
            pending.extend(reads_of(&nodes[node]));
        }
    }
    (is_live, needed)
}

/// ONNX lets no body define a name of an enclosing graph again, so the names mean the same at every depth.
fn rename_reads(node: &mut NodeProto, names: &HashMap<&str, String>) {
    let rename =
        |name: &mut String| names.get(name.as_str()).into_iter().for_each(|new| name.clone_from(new));
    node.inputs.iter_mut().for_each(rename);
    if names.is_empty() || node.bodies().next().is_none() {
        return;
    }
    for attribute in node.attributes.iter_mut().map(Arc::make_mut) {
        for body in attribute.graph.iter_mut().chain(&mut attribute.graphs).map(Arc::make_mut) {
            body.nodes.iter_mut().for_each(|node| rename_reads(Arc::make_mut(node), names));
            body.outputs.iter_mut().flat_map(|output| &mut Arc::make_mut(output).name).for_each(rename);
        }
    }
}
