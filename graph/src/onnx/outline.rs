//! A model that only mirrors the wiring of a TensorFlow graph.

use std::path::Path;
use std::sync::Arc;

use accelrig_feeds::{Result, Tensor, TensorSpec};

use super::OnnxModel;
use super::edit::{type_of, value};
use super::proto::{GraphProto, ModelProto, NodeProto, TENSORFLOW_DOMAIN, TensorProto};
use crate::TfGraph;

#[derive(Default)]
pub struct Outline {
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<String>,
    pub weights: Vec<(String, OutlineWeight)>,
    pub nodes: Vec<OutlineNode>,
}

pub struct OutlineNode {
    pub name: String,
    pub op: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

/// Clones share the values.
#[derive(Clone)]
pub struct OutlineWeight(TensorProto);

impl OutlineWeight {
    pub fn new(values: Tensor) -> Self {
        Self(TensorProto {
            dims: values.shape().iter().map(|&size| size as i64).collect(),
            element_type: Some(values.dtype().onnx_code()),
            raw_data: Some(values.bytes().to_vec().into()),
            ..Default::default()
        })
    }
}

impl Outline {
    pub fn into_model(self, frozen: Arc<TfGraph>, origin: &Path) -> Result<OnnxModel> {
        let weights =
            self.weights.into_iter().map(|(name, weight)| TensorProto { name: Some(name), ..weight.0 });
        let nodes = self.nodes.into_iter().map(|OutlineNode { name, op, inputs, outputs }| NodeProto {
            inputs,
            outputs,
            name: Some(name),
            op: Some(op),
            domain: Some(TENSORFLOW_DOMAIN.into()),
            ..Default::default()
        });
        let graph = GraphProto {
            nodes: nodes.map(Arc::new).collect(),
            initializers: weights.map(Arc::new).collect(),
            inputs: self.inputs.iter().map(|input| value(&input.name, Some(type_of(input)))).collect(),
            outputs: self.outputs.iter().map(|name| value(name, None)).collect(),
            ..Default::default()
        };
        let proto = ModelProto { graph: Some(Arc::new(graph)), ..Default::default() };
        Ok(OnnxModel { frozen: Some(frozen), ..OnnxModel::from_proto(proto, origin)? })
    }
}

impl OnnxModel {
    /// The TensorFlow graph, if this is its [outline](TfGraph::outline).
    #[doc(hidden)]
    pub fn frozen(&self) -> Option<&TfGraph> {
        self.frozen.as_deref()
    }
}
