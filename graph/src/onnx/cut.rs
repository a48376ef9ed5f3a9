//! Making a model out of some of another's nodes.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use accelrig_feeds::{Result, TensorSpec};

use super::OnnxModel;
use super::edit::{type_of, value};
use super::proto::{
    FIRST_IR_WITH_UNLISTED_WEIGHTS, FunctionProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, domain,
    nested_nodes, text,
};
use super::weight::Weight;

impl OnnxModel {
    /// The fewest nodes, in order, that compute `outputs` from weights, graph inputs and the tensors that
    /// are `available`. The outputs are computed even if available. Constant nodes count as weights.
    pub fn nodes_between(&self, outputs: &[String], available: impl Fn(&str) -> bool) -> Vec<usize> {
        let mut needed = BTreeSet::new();
        let mut pending: Vec<usize> = outputs.iter().filter_map(|name| self.producer(name)).collect();
        while let Some(node) = pending.pop() {
            if needed.insert(node) {
                let missing = self.nodes()[node]
                    .reads()
                    .iter()
                    .filter(|name| !self.is_weight(name) && !available(name));
                pending.extend(missing.filter_map(|name| self.producer(name)));
            }
        }
        needed.into_iter().collect()
    }

    /// A model of those of [`nodes`](Self::nodes), with the weights (Constant nodes included), functions
    /// and opsets that they need. An input takes the place of any weight or node output of its name.
    ///
    /// The cost depends on the size of the cut alone.
    pub fn cut(&self, nodes: &[usize], inputs: &[TensorSpec], outputs: &[String]) -> Result<Self> {
        let inputs: Vec<_> = inputs.iter().map(|input| value(&input.name, Some(type_of(input)))).collect();
        self.cut_from(nodes, &inputs, outputs)
    }

    pub(super) fn cut_from(
        &self,
        nodes: &[usize],
        inputs: &[Arc<ValueInfoProto>],
        outputs: &[String],
    ) -> Result<Self> {
        if let Some(node) = nodes.iter().find(|&&node| node >= self.nodes().len()) {
            return Err(self.error(format!("has no node number {node}")));
        }
        if outputs.is_empty() {
            return Err(self.error("a cut needs at least one output"));
        }
        let fed: HashSet<&str> = inputs.iter().map(|input| text(&input.name)).collect();
        // Such an output would only echo the input, and so pass any comparison with it.
        let is_computed = |name: &str| self.producer(name).is_some_and(|node| nodes.contains(&node));
        if let Some(name) = outputs.iter().find(|name| fed.contains(name.as_str()) && is_computed(name)) {
            return Err(self.error(format!("the cut cannot both take {name:?} as an input and compute it")));
        }
        let mut graph = GraphProto {
            name: self.graph().name.clone().filter(|name| !name.is_empty()).or_else(|| Some("cut".into())),
            inputs: inputs.to_vec(),
            outputs: outputs.iter().map(|name| self.shapeless_value(name)).collect(),
            ..Default::default()
        };

        let mut chosen: BTreeSet<usize> = nodes.iter().copied().collect();
        let mut supplied = fed.clone();
        for name in nodes.iter().flat_map(|&node| self.nodes()[node].reads()).chain(outputs) {
            let producer = self.producer(name);
            if !supplied.insert(name) || producer.is_some_and(|node| chosen.contains(&node)) {
                continue;
            }
            match (self.index.weights.get(name), producer) {
                (Some(_), Some(constant)) => drop(chosen.insert(constant)),
                (Some(weight), None) => self.add_initializer(&mut graph, name, weight),
                (None, _) => {
                    return Err(self.error(format!(
                        "the cut needs {name:?}, but neither computes it nor has it as an input"
                    )));
                }
            }
        }
        graph.nodes = chosen.into_iter().map(|node| self.with_fed_outputs_renamed(&fed, node)).collect();

        let (functions, domains) = self.functions_and_domains(&graph.nodes);
        let opsets = self.proto.opsets.iter().filter(|opset| domains.contains(domain(&opset.domain)));
        let proto = ModelProto {
            ir_version: self.proto.ir_version,
            opsets: opsets.cloned().collect(),
            functions,
            graph: Some(Arc::new(graph)),
            ..Default::default()
        };
        Self::from_proto(proto, &self.origin)
    }

    /// The tensor with its type, if known. Stated shapes often hold only for the exporter's sample input.
    fn shapeless_value(&self, name: &str) -> Arc<ValueInfoProto> {
        let mut value_type = self.index.types.get(name).cloned();
        if let Some(tensor) = value_type.as_mut().and_then(|stated| Arc::make_mut(stated).tensor.as_mut()) {
            Arc::make_mut(tensor).shape = None;
        }
        value(name, value_type)
    }

    fn add_initializer(&self, graph: &mut GraphProto, name: &str, weight: &Weight) {
        match weight {
            Weight::Dense(tensor) => graph.initializers.push(Arc::clone(tensor)),
            Weight::Sparse(sparse) => graph.sparse_initializers.push(Arc::clone(sparse)),
        }
        if self.proto.ir_version.is_some_and(|version| version < FIRST_IR_WITH_UNLISTED_WEIGHTS) {
            graph.inputs.push(value(name, Some(weight.value_type())));
        }
    }

    /// The node, with outputs that are also fed moved to unused names. Omitting them would change
    /// what an operator such as Split computes.
    fn with_fed_outputs_renamed(&self, fed: &HashSet<&str>, node: usize) -> Arc<NodeProto> {
        let mut proto = self.nodes()[node].named_proto();
        for (slot, name) in self.nodes()[node].outputs().iter().enumerate() {
            if fed.contains(name.as_str()) {
                let unused = &mut Arc::make_mut(&mut proto).outputs[slot];
                while fed.contains(unused.as_str())
                    || self.producer(unused).is_some()
                    || self.is_weight(unused)
                {
                    unused.push_str("/replaced");
                }
            }
        }
        proto
    }

    /// The local functions that `nodes` call, directly or not, and the domains of all their operators.
    pub(super) fn functions_and_domains(
        &self,
        nodes: &[Arc<NodeProto>],
    ) -> (Vec<Arc<FunctionProto>>, HashSet<String>) {
        let mut called = BTreeSet::new();
        let mut domains = HashSet::from([String::new()]);
        let mut pending = nested_nodes(nodes);
        while let Some(node) = pending.pop() {
            domains.insert(domain(&node.domain).into());
            if let Some(&function) = self.index.functions.get(&node.callee())
                && called.insert(function)
            {
                pending.extend(nested_nodes(&self.proto.functions[function].nodes));
            }
        }
        (called.into_iter().map(|function| Arc::clone(&self.proto.functions[function])).collect(), domains)
    }
}
