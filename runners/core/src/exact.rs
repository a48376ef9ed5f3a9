//! A second opinion on the reference runtime: floats in float64, and quantised products in integers that do not
//! saturate. An operator that ONNX Runtime has no such kernel for keeps its plain result.

use std::sync::Arc;

use accelrig_feeds::{DType, Error, Result, Tensor, TensorSpec};
use accelrig_graph::OnnxModel;

use crate::layers::{Named, Part, specs};
use crate::metrics::local_error;

/// A relative L2 error that no rounding in float32 explains.
pub const INACCURATE: f64 = 1e-3;

/// The slots of each quantised operand and its zero point. On x86 without VNNI, a product of uint8 and int8
/// saturates in 16 bits, and one of two uint8 does not.
const QUANTISED_OPERANDS: [(&str, &[[usize; 2]]); 9] = [
    ("MatMulInteger", &[[0, 2], [1, 3]]),
    ("ConvInteger", &[[0, 2], [1, 3]]),
    ("MatMulIntegerToFloat", &[[0, 4], [1, 5]]),
    ("DynamicQuantizeMatMul", &[[1, 3]]),
    ("DynamicQuantizeLSTM", &[[1, 9], [2, 11]]),
    ("QAttention", &[[0, 6], [1, 7]]),
    ("QGemm", &[[3, 5]]),
    ("QLinearConv", &[[3, 5]]),
    ("QLinearMatMul", &[[3, 5]]),
];

#[derive(Default)]
pub struct SecondOpinion {
    /// In the types of the plain run. Empty if the part does not run.
    pub outputs: Named,
    /// The nodes whose plain result is inaccurate, each with how.
    pub faults: Vec<(usize, String)>,
}

pub fn second_opinion(whole: Part) -> SecondOpinion {
    let mut faults = Vec::new();
    let outputs = whole.trace(|part| {
        let (mut plain, node) = (part.run()?, part.nodes[part.nodes.len() - 1]);
        let Some(model) = part.graph.as_onnx() else { return Ok(plain) };
        let is_quantised = model.nodes()[node].is_quantised();
        let exact = match is_quantised {
            true => unsigned(model, part, node),
            false => in_float64(model, part, &plain),
        };

        for ((_, plain), (_, exact)) in plain.iter_mut().zip(exact.unwrap_or_default()) {
            let Ok(narrowed) = exact.cast(plain.dtype()) else { continue };
            if narrowed.shape() == plain.shape() {
                let error = local_error(&narrowed, plain);
                if error.rel_l2 > INACCURATE || is_quantised && error.worst_index.is_some() {
                    let how = if is_quantised { "saturates in its sums" } else { "is inaccurate" };
                    faults.push((
                        node,
                        format!("the reference runtime {how}: relative L2 {:.2e}", error.rel_l2),
                    ));
                }
                *plain = Arc::new(narrowed);
            }
        }
        Ok(plain)
    });
    SecondOpinion { outputs: outputs.unwrap_or_default(), faults }
}

/// Whether `actual` is clearly nearer to the exact result than to the reference runtime's.
pub fn is_nearer(actual: &Tensor, exact: &Tensor, plain: &Tensor) -> bool {
    let distance = |from: &Tensor| {
        let error = local_error(from, actual);
        if error.nonfinite_mismatches > 0 { f64::INFINITY } else { error.rel_l2 * error.reference_rms }
    };
    [exact, plain].iter().all(|it| it.shape() == actual.shape()) && 2.0 * distance(exact) < distance(plain)
}

fn in_float64(model: &OnnxModel, part: Part, plain: &Named) -> Result<Named> {
    let widened = |dtype: DType| if dtype.is_float() { DType::F64 } else { dtype };
    let mut operands = part.float_operands();
    for (_, tensor) in &mut operands {
        *tensor = Arc::new(tensor.cast(widened(tensor.dtype()))?);
    }
    let types = plain.iter().map(|(name, it)| TensorSpec {
        name: name.clone(),
        dtype: widened(it.dtype()),
        dims: None,
    });
    let cut =
        model.cut(part.nodes, &specs(&operands), part.outputs)?.with_output_specs(&Vec::from_iter(types));
    run(&cut, part, &operands)
}

/// Adds 128 to each int8 operand and to its zero point, which leaves their difference as it was.
fn unsigned(model: &OnnxModel, part: Part, node: usize) -> Result<Named> {
    let (node, mut operands, mut slots) = (&model.nodes()[node], part.inputs.clone(), Vec::new());
    let operand = |slot: usize| part.operand(node.inputs().get(slot)?);
    let pairs = QUANTISED_OPERANDS.iter().filter(|it| it.0 == node.op()).flat_map(|it| it.1);
    for &slot in pairs.filter(|pair| operand(pair[0]).is_some_and(|it| it.dtype() == DType::I8)).flatten() {
        let signed = operand(slot).map_or_else(|| Tensor::zeros(DType::I8, &[]).map(Arc::new), Ok)?;
        let bytes = Vec::from_iter(signed.bytes().iter().map(|byte| byte ^ 0x80));
        let name = format!("{}/unsigned_{slot}", node.name());
        operands.push((name.clone(), Arc::new(Tensor::from_bytes(DType::U8, signed.shape(), &bytes)?)));
        slots.push((slot, name));
    }
    if slots.is_empty() {
        return Err(Error::input("it has no signed operand"));
    }
    let cut = model.cut(part.nodes, &specs(&operands), part.outputs)?;
    run(&cut.with_operands(node.name(), &slots)?, part, &operands)
}

fn run(cut: &OnnxModel, part: Part, operands: &Named) -> Result<Named> {
    let nodes = cut.nodes_between(part.outputs, |_| false);
    Part { graph: cut, nodes: &nodes, inputs: operands, ..part }.run()
}
