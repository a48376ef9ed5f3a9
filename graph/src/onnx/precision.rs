//! The kind of arithmetic that a model does.

use accelrig_feeds::DType;

use super::proto::{GraphProto, nested_nodes};
use super::weight::weights_of;
use super::{Node, OnnxModel};

impl OnnxModel {
    /// The float type of most weight elements or, with no float weights, of most inputs and outputs.
    pub fn float_type(&self) -> Option<DType> {
        let graph = self.graph();
        let weights = graph.with_bodies().flat_map(weights_of).map(|(_, weight)| {
            (weight.element_type(), weight.dims().iter().map(|&size| size as f64).product())
        });
        most_common_float(weights.collect()).or_else(|| most_common_float(signature_types(graph)))
    }

    /// Whether any operator quantises, dequantises or computes on quantised values.
    pub fn is_quantised(&self) -> bool {
        let function_nodes = self.proto.functions.iter().map(|function| &function.nodes);
        let mut nodes = function_nodes.chain([&self.graph().nodes]).flat_map(|nodes| nested_nodes(nodes));
        nodes.any(|node| is_quantised_op(node.op()))
    }
}

impl Node {
    /// Whether the operator quantises, dequantises or computes on quantised values.
    pub fn is_quantised(&self) -> bool {
        is_quantised_op(self.op())
    }

    pub fn has_quantised_body(&self) -> bool {
        self.proto.bodies().flat_map(|body| nested_nodes(&body.nodes)).any(|node| is_quantised_op(node.op()))
    }

    /// The type that a Cast gives.
    pub fn cast_type(&self) -> Option<DType> {
        DType::from_onnx_code(self.int_attribute("to").filter(|_| self.op() == "Cast")?.try_into().ok()?)
    }
}

fn signature_types(graph: &GraphProto) -> Vec<(Option<i32>, f64)> {
    let tensors = graph.inputs.iter().chain(&graph.outputs).filter_map(|value| value.tensor_type());
    tensors.map(|tensor| (tensor.element_type, 1.0)).collect()
}

fn most_common_float(counts: Vec<(Option<i32>, f64)>) -> Option<DType> {
    let known = counts.into_iter().filter_map(|(code, count)| Some((DType::from_onnx_code(code?)?, count)));
    crate::floats::most_common_float(known.collect())
}

fn is_quantised_op(op: &str) -> bool {
    const PREFIXES: &[&str] =
        &["Quantize", "Dequantize", "DynamicQuantize", "QLinear", "QOrdered", "MatMulInteger", "ConvInteger"];
    const OTHERS: &[&str] = &[
        "QAttention",
        "QGemm",
        "QMoE",
        "QEmbedLayerNormalization",
        "MatMulNBits",
        "MatMulBnb4",
        "MatMulFpQ4",
        "GatherBlockQuantized",
    ];
    PREFIXES.iter().any(|prefix| op.starts_with(prefix)) || OTHERS.contains(&op)
}
