//! What an honest kernel adds to the error, beyond rounding its operands and its result.

use accelrig_feeds::Tensor;
use accelrig_ffi::Precision;
use accelrig_graph::Node;

use super::format::unit;
use crate::layers::Part;

/// They copy or select values.
const MOVES: &str = "Abs Cast Clip Concat ConcatV2 Const Constant ConstantOfShape DepthToSpace Dropout Expand \
    ExpandDims Flatten Gather GatherElements GatherND GatherV2 Identity Max MaxPool Min Neg Pad ReduceMax ReduceMin \
    Relu Relu6 Reshape ScatterND Slice Split Squeeze StridedSlice Tile TopK Transpose Trilu Unsqueeze Where";
const ROUNDED_ONCE: &str = "Add AddV2 BiasAdd Ceil DequantizeLinear Floor LeakyRelu Mul PRelu Round Sign Sub";
const PRODUCTS: &str = "BatchMatMulV2 Conv Conv2D ConvTranspose DepthwiseConv2dNative Gemm MatMul";
/// Approximated to within a part of their result.
const FUNCTIONS: &str = "BatchNormalization Div Exp Pow RealDiv Reciprocal Rsqrt Sqrt";
/// Approximated to within a part of 1, however small their result.
const CURVES: &str = "BiasGelu Celu Cos Elu Erf FastGelu Gelu GRU HardSigmoid HardSwish Log LogSoftmax LSTM Mish \
    QuickGelu RNN Selu Sigmoid Sin Softplus Swish Tanh";

fn is_among(list: &str, node: &Node) -> bool {
    list.split_whitespace().any(|op| op == node.op())
}

pub fn is_product(node: &Node) -> bool {
    is_among(PRODUCTS, node)
}

/// Any operator that is not listed above is taken to sum, and to approximate.
pub fn has_sums(node: &Node) -> bool {
    ![MOVES, ROUNDED_ONCE, FUNCTIONS, CURVES].iter().any(|list| is_among(list, node))
}

/// It works out its own statistics.
pub(super) fn is_norm(node: &Node) -> bool {
    node.op().contains("Norm") && !node.op().contains("Batch")
}

pub fn is_curve(node: &Node) -> bool {
    is_among(CURVES, node)
}

pub(super) fn only_moves(node: &Node) -> bool {
    is_among(MOVES, node)
}

#[derive(Clone, Copy, Default)]
pub(super) struct Kernel {
    /// The length of its sums; 0 if it has none.
    pub terms: f64,
    /// The deviations of its approximations.
    pub relative: f64,
    pub absolute: f64,
    /// The part of the result that a long sum may lose, all in one direction.
    pub drift: f64,
}

impl Kernel {
    /// That of the part's last operator.
    pub fn of(part: &Part, output: &Tensor, precision: Precision) -> Self {
        let node = part.last();
        let relative = match precision {
            _ if [MOVES, ROUNDED_ONCE, PRODUCTS].iter().any(|list| is_among(list, node)) => 0.0,
            Precision::BF16 => 4e-3,
            Precision::F16 => 1.2e-3,
            _ => 1e-6,
        };
        let absolute = match node.op() {
            // It may subtract the zero point after scaling.
            "DequantizeLinear" => {
                output.values_f64().fold(0.0, |most, it| it.abs().max(most)) * unit(precision) / 2.0
            }
            _ if is_curve(node) => relative / 2.0,
            _ => 0.0,
        };
        if !output.dtype().is_float() || !has_sums(node) {
            return Self { relative, absolute, ..Self::default() };
        }
        let operand = |slot: usize| part.operand(node.inputs().get(slot)?);
        let (first, last_axis) = (operand(0), |it: &Tensor| it.shape().last().copied().unwrap_or(1));
        let terms = if is_product(node) && node.op().contains("Conv") {
            let channels = output.shape().get(1).copied().filter(|_| node.domain().is_empty());
            operand(1).map(|filter| filter.len() / channels.unwrap_or(last_axis(output)).max(1))
        } else if is_norm(node) && !node.op().contains("Layer") && !node.op().contains("RMS") {
            Some(output.shape().iter().skip(2).product())
        } else {
            first.as_ref().map(|first| last_axis(first).max(first.len() / output.len().max(1)))
        };
        let terms = terms.unwrap_or(1) as f64;
        // The roundings of a product's sum cancel, unless its terms repeat.
        let repeats = |it: &Tensor| {
            let pairs = it.values_f64().zip(it.values_f64().skip(1)).take(1024);
            4 * pairs.filter(|&(a, b)| a == b && a != 0.0).count() > it.len().min(1024)
        };
        let drifts = !is_product(node) || first.is_some_and(|it| repeats(&it));
        Self { terms, relative, absolute, drift: if drifts { terms * 0.5_f64.powi(27) } else { 0.0 } }
    }
}
