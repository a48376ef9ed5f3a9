//! The fields of ONNX's messages that we look at. The others travel in `undeclared`.

use std::sync::Arc;

use bytes::Bytes;

use super::wire::{Field, Message, Parsed, Payload, Sink, Value, messages};

/// Before this IR version, every initializer had to be listed as an input too.
pub const FIRST_IR_WITH_UNLISTED_WEIGHTS: i64 = 4;

/// The operator domain of the nodes in the outline of a TensorFlow graph.
pub const TENSORFLOW_DOMAIN: &str = "tensorflow";

messages! {
    ModelProto {
        1 => ir_version: Option<i64>,
        2 => producer_name: Option<Bytes>,
        3 => producer_version: Option<Bytes>,
        5 => model_version: Option<i64>,
        7 => graph: Option<Arc<GraphProto>>,
        8 => opsets: Vec<Arc<OpsetProto>>,
        20 => training: Vec<Arc<TrainingProto>>,
        25 => functions: Vec<Arc<FunctionProto>>,
    }
    /// A model's `metadata_props`. They are parsed on demand, since some writers put bytes there that are no text.
    PropertiesProto {
        14 => entries: Vec<Arc<EntryProto>>,
    }
    OpsetProto {
        1 => domain: Option<String>,
        2 => version: Option<i64>,
    }
    TrainingProto {
        1 => initialization: Option<Arc<GraphProto>>,
        2 => algorithm: Option<Arc<GraphProto>>,
    }
    FunctionProto {
        1 => name: Option<String>,
        7 => nodes: Vec<Arc<NodeProto>>,
        10 => domain: Option<String>,
        11 => default_attributes: Vec<Arc<AttributeProto>>,
        13 => overload: Option<String>,
    }
    GraphProto {
        1 => nodes: Vec<Arc<NodeProto>>,
        2 => name: Option<String>,
        5 => initializers: Vec<Arc<TensorProto>>,
        11 => inputs: Vec<Arc<ValueInfoProto>>,
        12 => outputs: Vec<Arc<ValueInfoProto>>,
        13 => intermediates: Vec<Arc<ValueInfoProto>>,
        15 => sparse_initializers: Vec<Arc<SparseProto>>,
    }
    NodeProto {
        1 => inputs: Vec<String>,
        2 => outputs: Vec<String>,
        3 => name: Option<String>,
        4 => op: Option<String>,
        5 => attributes: Vec<Arc<AttributeProto>>,
        7 => domain: Option<String>,
        8 => overload: Option<String>,
    }
    AttributeProto {
        1 => name: Option<String>,
        2 => float: Option<f32>,
        3 => int: Option<i64>,
        4 => string: Option<Bytes>,
        5 => tensor: Option<Arc<TensorProto>>,
        6 => graph: Option<Arc<GraphProto>>,
        7 => floats: Vec<f32>,
        8 => ints: Vec<i64>,
        9 => strings: Vec<Bytes>,
        10 => tensors: Vec<Arc<TensorProto>>,
        11 => graphs: Vec<Arc<GraphProto>>,
        14 => type_value: Option<Bytes>,
        20 => kind: Option<i32>,
        22 => sparse_tensor: Option<Arc<SparseProto>>,
        23 => sparse_tensors: Vec<Arc<SparseProto>>,
    }
    TensorProto {
        1 => dims: Vec<i64>,
        2 => element_type: Option<i32>,
        8 => name: Option<String>,
        9 => raw_data: Option<Bytes>,
        13 => external_data: Vec<Arc<EntryProto>>,
        14 => data_location: Option<i32>,
    }
    /// The fields of a tensor that hold its values as numbers. Parsing them copies, so it is done on demand.
    TypedValuesProto {
        4 => floats: Vec<f32>,
        5 => int32s: Vec<i32>,
        7 => int64s: Vec<i64>,
        10 => doubles: Vec<f64>,
        11 => uint64s: Vec<u64>,
    }
    SparseProto {
        1 => values: Option<Arc<TensorProto>>,
        2 => indices: Option<Arc<TensorProto>>,
        3 => dims: Vec<i64>,
    }
    EntryProto {
        1 => key: Option<String>,
        2 => value: Option<String>,
    }
    ValueInfoProto {
        1 => name: Option<String>,
        2 => value_type: Option<Arc<TypeProto>>,
    }
    TypeProto {
        1 => tensor: Option<Arc<TensorTypeProto>>,
        4 => sequence: Option<Bytes>,
        5 => map: Option<Bytes>,
        8 => sparse_tensor: Option<Bytes>,
        9 => optional: Option<Bytes>,
    }
    TensorTypeProto {
        1 => element_type: Option<i32>,
        2 => shape: Option<Arc<ShapeProto>>,
    }
    ShapeProto {
        1 => dims: Vec<Arc<DimProto>>,
    }
    DimProto {
        1 => size: Option<i64>,
        2 => name: Option<String>,
    }
}

/// An absent string means the empty one.
pub fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

/// The standard operators' domain has two spellings; this gives the empty one.
pub fn domain(field: &Option<String>) -> &str {
    field.as_deref().filter(|&domain| domain != "ai.onnx").unwrap_or_default()
}

/// Domain, name and overload: what a node calls a local function by.
pub type FunctionId = (String, String, String);

impl FunctionProto {
    pub fn id(&self) -> FunctionId {
        (domain(&self.domain).into(), text(&self.name).into(), text(&self.overload).into())
    }
}

impl NodeProto {
    pub fn op(&self) -> &str {
        text(&self.op)
    }

    pub fn callee(&self) -> FunctionId {
        (domain(&self.domain).into(), self.op().into(), text(&self.overload).into())
    }

    /// The input at `slot`, unless it is omitted.
    pub fn input(&self, slot: usize) -> Option<&str> {
        self.inputs.get(slot).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn attribute(&self, name: &str) -> Option<&AttributeProto> {
        self.attributes.iter().map(Arc::as_ref).find(|attribute| text(&attribute.name) == name)
    }

    pub fn int_attribute(&self, name: &str) -> Option<i64> {
        const INT_KIND: i32 = 2;
        let attribute = self.attribute(name)?;
        // Writers that follow proto3 leave out a zero.
        attribute.int.or((attribute.kind == Some(INT_KIND)).then_some(0))
    }

    pub fn bodies(&self) -> impl Iterator<Item = &GraphProto> {
        self.attributes
            .iter()
            .flat_map(|attribute| attribute.graph.iter().chain(&attribute.graphs))
            .map(Arc::as_ref)
    }
}

impl SparseProto {
    pub fn name(&self) -> &str {
        self.values.as_ref().map_or("", |values| text(&values.name))
    }
}

impl GraphProto {
    pub fn initializer_names(&self) -> impl Iterator<Item = &str> {
        let dense = self.initializers.iter().map(|tensor| text(&tensor.name));
        dense.chain(self.sparse_initializers.iter().map(|sparse| sparse.name()))
    }

    /// This graph, and the bodies in it at any depth.
    pub fn with_bodies(&self) -> impl Iterator<Item = &GraphProto> {
        let bodies = nested_nodes(&self.nodes).into_iter().flat_map(NodeProto::bodies);
        std::iter::once(self).chain(bodies)
    }
}

/// These nodes, and those in their bodies at any depth.
pub fn nested_nodes(nodes: &[Arc<NodeProto>]) -> Vec<&NodeProto> {
    let mut all: Vec<&NodeProto> = nodes.iter().map(Arc::as_ref).collect();
    let mut next = 0;
    while let Some(&node) = all.get(next) {
        all.extend(node.bodies().flat_map(|body| &body.nodes).map(Arc::as_ref));
        next += 1;
    }
    all
}
