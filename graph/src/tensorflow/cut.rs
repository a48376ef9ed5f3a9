//! Making a graph out of the nodes between some tensors.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use accelrig_feeds::{Error, Result, TensorSpec};
use bytes::Bytes;
use prost::Message;

use super::attribute::code_of;
use super::messages::{AttrValue, DimProto, GraphDef, NodeDef, ShapeProto, Value};
use super::node::{full_name, split_name};
use super::{TfGraph, TfNode};

/// A part of a graph, and the names in it of the tensors that it was cut at, in the order given.
#[derive(Debug)]
#[non_exhaustive]
pub struct TfCut {
    pub graph: TfGraph,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

impl TfCut {
    /// Gives each output an `Identity` of its own, for a runtime that returns only what no node reads.
    /// These state no type, which such a runtime infers and TensorFlow does not.
    pub fn with_outputs_as_ends(self) -> Result<Self> {
        let (mut def, mut outputs) = (GraphDef::clone(&self.graph.def), Vec::new());
        for (index, output) in self.outputs.into_iter().enumerate() {
            let name = self.graph.unused_name(format!("accelrig_output_{index}"));
            outputs.push(full_name(&name));
            let end =
                NodeDef { name, op: "Identity".into(), inputs: vec![output], attributes: BTreeMap::new() };
            def.nodes.push(end.encode_to_vec().into());
        }
        let graph = TfGraph::from_bytes(def.encode_to_vec().into(), &self.graph.origin)?;
        Ok(Self { graph, inputs: self.inputs, outputs })
    }
}

impl TfGraph {
    /// The fewest nodes that compute `outputs` from `inputs`, which become placeholders. Control edges are
    /// kept only inside branches and loops: elsewhere in a frozen graph they do not affect a value.
    pub fn cut(&self, inputs: &[TensorSpec], outputs: &[String]) -> Result<TfCut> {
        let fed: HashMap<String, String> = (inputs.iter().enumerate())
            .map(|(index, input)| {
                (full_name(&input.name), self.unused_name(format!("accelrig_input_{index}")))
            })
            .collect();
        let position = |name: &str| {
            self.producer(name).ok_or_else(|| Error::in_file(&self.origin, format!("has no tensor '{name}'")))
        };
        let mut pending = outputs.iter().map(|name| position(name)).collect::<Result<Vec<_>>>()?;
        let mut needed = BTreeSet::new();
        while let Some(index) = pending.pop() {
            let node = &self.nodes()[index];
            if node.is_placeholder() {
                return Err(Error::in_file(
                    &self.origin,
                    format!("there is no data for input '{}:0'", node.name()),
                ));
            } else if needed.insert(index) {
                let reads = node.inputs().iter().filter(|name| !fed.contains_key(*name));
                pending.extend(reads.chain(self.guards(node)).filter_map(|name| self.producer(name)));
            }
        }
        let input_nodes = inputs.iter().map(|input| fed[&full_name(&input.name)].clone());
        let placeholders = input_nodes.clone().zip(inputs).map(|(name, input)| placeholder(name, input));
        let kept = needed.iter().map(|&index| self.rewired(&self.nodes()[index], &fed));
        let nodes = placeholders.chain(kept).map(|node| node.encode_to_vec().into()).collect();
        let def = GraphDef { nodes, library: self.def.library.clone(), versions: self.def.versions.clone() };
        Ok(TfCut {
            graph: Self::from_bytes(def.encode_to_vec().into(), &self.origin)?,
            inputs: input_nodes.map(|name| full_name(&name)).collect(),
            outputs: outputs.iter().map(|name| full_name(name)).collect(),
        })
    }

    fn unused_name(&self, mut name: String) -> String {
        while self.producer(&name).is_some() {
            name.push('_');
        }
        name
    }

    /// The control inputs that tie a node to a branch or a loop.
    pub(crate) fn guards<'a>(&'a self, node: &'a TfNode) -> impl Iterator<Item = &'a String> {
        node.control_inputs().iter().filter(|name| self.producer(name).is_some_and(|it| self.is_nested(it)))
    }

    fn rewired(&self, node: &TfNode, fed: &HashMap<String, String>) -> NodeDef {
        let data = node.inputs().iter().map(|name| fed.get(name).unwrap_or(name).clone());
        let inputs = data.chain(self.guards(node).map(|name| format!("^{}", split_name(name).0))).collect();
        let mut def = NodeDef { inputs, ..node.def.clone() };
        // It names nodes to share a device with, which may be gone.
        def.attributes.remove("_class");
        def
    }
}

fn placeholder(name: String, spec: &TensorSpec) -> NodeDef {
    let encoded = |value| Bytes::from(AttrValue { value: Some(value) }.encode_to_vec());
    let dims =
        spec.dims.iter().flatten().map(|dim| DimProto { size: dim.fixed().map_or(-1, |size| size as i64) });
    let shape = ShapeProto { dims: dims.collect(), unknown_rank: spec.dims.is_none() };
    let attributes = BTreeMap::from([
        ("dtype".into(), encoded(Value::Type(code_of(spec.dtype)))),
        ("shape".into(), encoded(Value::Shape(shape))),
    ]);
    NodeDef { name, op: "Placeholder".into(), inputs: Vec::new(), attributes }
}
