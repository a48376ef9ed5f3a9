//! Copies of a model with its nodes in order, or with other shapes, outputs or weights.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use accelrig_feeds::{Dim, Result, Tensor, TensorSpec};

use super::OnnxModel;
use super::proto::{
    AttributeProto, FIRST_IR_WITH_UNLISTED_WEIGHTS, GraphProto, ModelProto, NodeProto, OpsetProto,
    TensorProto, TypeProto, ValueInfoProto, text,
};
use super::types::tensor_type;
use super::weight::constant_of;

impl OnnxModel {
    /// The model with its nodes written in the order of [`nodes`](Self::nodes), under the same names.
    #[must_use]
    pub fn sorted(&self) -> Self {
        let in_order = self.nodes().iter().map(|node| &node.proto);
        if in_order.zip(&self.graph().nodes).all(|(sorted, stored)| Arc::ptr_eq(sorted, stored)) {
            return self.clone();
        }
        // A nameless node is known by its position, so it must carry that name to its new one.
        self.with_graph(|graph| graph.nodes = self.nodes().iter().map(|node| node.named_proto()).collect())
    }

    /// The model with the sizes that `inputs` fix, with every node's name written out, and with no weight
    /// among its inputs, which a compiler would wait to be fed. `None` if it is so already.
    pub fn specialised(&self, inputs: &[TensorSpec]) -> Result<Option<Self>> {
        let mut changed = HashMap::new();
        for mut input in self.inputs()? {
            let Some(given) =
                inputs.iter().find(|spec| spec.name == input.name).and_then(|spec| spec.dims.as_ref())
            else {
                continue;
            };
            // An open dimension keeps its name, which ties it to others.
            let stated = |axis: usize| input.dims.as_ref()?.get(axis).cloned();
            let dim = |(axis, dim): (usize, &Dim)| dim.fixed().map(Dim::Fixed).or(stated(axis));
            let dims = Some(given.iter().enumerate().map(|axis| dim(axis).unwrap_or(Dim::Unknown)).collect());
            if std::mem::replace(&mut input.dims, dims) != input.dims {
                changed.insert(input.name.clone(), type_of(&input));
            }
        }
        let may_unlist =
            self.proto.ir_version.is_none_or(|version| version >= FIRST_IR_WITH_UNLISTED_WEIGHTS);
        let is_weight = |input: &Arc<ValueInfoProto>| may_unlist && self.is_weight(text(&input.name));
        if changed.is_empty()
            && !self.graph().inputs.iter().any(is_weight)
            && self.nodes().iter().all(|node| text(&node.proto.name) == node.name())
        {
            return Ok(None);
        }
        Ok(Some(self.with_graph(|graph| {
            graph.nodes = self.nodes().iter().map(|node| node.named_proto()).collect();
            graph.inputs.retain(|input| !is_weight(input));
            for input in &mut graph.inputs {
                if let Some(value_type) = changed.remove(text(&input.name)) {
                    Arc::make_mut(input).value_type = Some(value_type);
                }
            }
        })))
    }

    /// A model of one standard operator with no attributes, called `name`.
    pub fn of_one_operator(name: &str, op: &str, inputs: &[TensorSpec], output: &TensorSpec) -> Result<Self> {
        let stated = |spec: &TensorSpec| value(&spec.name, Some(type_of(spec)));
        let node = NodeProto {
            name: Some(name.into()),
            op: Some(op.into()),
            inputs: inputs.iter().map(|input| input.name.clone()).collect(),
            outputs: vec![output.name.clone()],
            ..Default::default()
        };
        let graph = GraphProto {
            name: Some(name.into()),
            nodes: vec![Arc::new(node)],
            inputs: inputs.iter().map(stated).collect(),
            outputs: vec![stated(output)],
            ..Default::default()
        };
        let opsets = vec![Arc::new(OpsetProto { version: Some(17), ..Default::default() })];
        let proto =
            ModelProto { ir_version: Some(8), opsets, graph: Some(Arc::new(graph)), ..Default::default() };
        Self::from_proto(proto, name.as_ref())
    }

    /// The model with these tensors as further outputs. Empty names and present outputs are skipped.
    #[must_use]
    pub fn exposing(&self, tensors: &[String]) -> Self {
        let mut exposed: HashSet<&str> = self.output_names().into_iter().collect();
        let added = tensors.iter().filter(|name| !name.is_empty() && exposed.insert(name));
        self.with_graph(|graph| graph.outputs.extend(added.map(|name| value(name, None))))
    }

    /// The model with these types and shapes stated for the outputs of the same names.
    #[must_use]
    pub fn with_output_specs(&self, specs: &[TensorSpec]) -> Self {
        let specs: HashMap<&str, &TensorSpec> = specs.iter().map(|spec| (spec.name.as_str(), spec)).collect();
        self.with_graph(|graph| {
            for output in &mut graph.outputs {
                if let Some(spec) = specs.get(text(&output.name)) {
                    Arc::make_mut(output).value_type = Some(type_of(spec));
                }
            }
        })
        .with_outputs_indexed()
    }

    pub(super) fn with_outputs_indexed(mut self) -> Self {
        let outputs = self.graph().outputs.clone();
        let types =
            outputs.iter().filter_map(|output| Some((output.name.clone()?, output.value_type.clone()?)));
        Arc::make_mut(&mut self.index).types.extend(types);
        self
    }

    /// The model with these values in place of any weight or input of the same name. A Constant node stays one.
    pub fn with_weights(&self, weights: &[(&str, &Tensor)]) -> Result<Self> {
        let replaced: HashSet<&str> = weights.iter().map(|(name, _)| *name).collect();
        let mut graph = self.graph().clone();
        graph.initializers.retain(|tensor| !replaced.contains(text(&tensor.name)));
        graph.sparse_initializers.retain(|sparse| !replaced.contains(sparse.name()));
        if self.proto.ir_version.is_none_or(|version| version >= FIRST_IR_WITH_UNLISTED_WEIGHTS) {
            graph.inputs.retain(|input| !replaced.contains(text(&input.name)));
        }
        for (name, tensor) in weights {
            let tensor = Arc::new(TensorProto::of(name, tensor));
            let is_that_constant =
                |node: &&mut Arc<NodeProto>| constant_of(node).is_some_and(|constant| constant.0 == *name);
            match graph.nodes.iter_mut().find(is_that_constant) {
                Some(constant) => Arc::make_mut(constant).attributes = vec![value_attribute(tensor)],
                None => graph.initializers.push(tensor),
            }
        }
        Self::from_proto(
            ModelProto { graph: Some(Arc::new(graph)), ..ModelProto::clone(&self.proto) },
            &self.origin,
        )
    }

    /// The model with the node called `node` reading these tensors at these slots.
    pub fn with_operands(&self, node: &str, operands: &[(usize, String)]) -> Result<Self> {
        let mut graph = self.graph().clone();
        for proto in graph.nodes.iter_mut().filter(|proto| text(&proto.name) == node) {
            let inputs = &mut Arc::make_mut(proto).inputs;
            for (slot, name) in operands {
                inputs.resize(inputs.len().max(slot + 1), String::new());
                inputs[*slot].clone_from(name);
            }
        }
        let proto = ModelProto { graph: Some(Arc::new(graph)), ..ModelProto::clone(&self.proto) };
        Self::from_proto(proto, &self.origin)
    }

    /// The index is shared, so `edit` must not change what the nodes read or compute.
    pub(super) fn with_graph(&self, edit: impl FnOnce(&mut GraphProto)) -> Self {
        let mut graph = self.graph().clone();
        edit(&mut graph);
        let proto = ModelProto { graph: Some(Arc::new(graph)), ..ModelProto::clone(&self.proto) };
        Self { proto: Arc::new(proto), source: None, sha256: Arc::default(), ..self.clone() }
    }
}

fn value_attribute(tensor: Arc<TensorProto>) -> Arc<AttributeProto> {
    const TENSOR_KIND: i32 = 4;
    let (name, kind) = (Some("value".into()), Some(TENSOR_KIND));
    Arc::new(AttributeProto { name, kind, tensor: Some(tensor), ..Default::default() })
}

pub fn value(name: &str, value_type: Option<Arc<TypeProto>>) -> Arc<ValueInfoProto> {
    Arc::new(ValueInfoProto { name: Some(name.into()), value_type, ..Default::default() })
}

pub fn type_of(spec: &TensorSpec) -> Arc<TypeProto> {
    tensor_type(Some(spec.dtype.onnx_code()), spec.dims.as_deref())
}
