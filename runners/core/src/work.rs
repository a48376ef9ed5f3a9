//! The arithmetic of a node, from the real shapes of its tensors.

use std::collections::HashMap;

use accelrig_graph::Node;

/// 0 for a node that is no product. `shape` gives a tensor's.
pub fn multiply_adds<'a>(node: &Node, shape: &dyn Fn(&str) -> Option<&'a [usize]>) -> f64 {
    let operand = |slot: usize| shape(node.inputs().get(slot)?);
    let len = |shape: &[usize]| shape.iter().map(|&it| it as f64).product::<f64>();
    let size = |shape: &[usize], from_end: usize| Some(*shape.iter().rev().nth(from_end)? as f64);
    let count = || {
        let (first, result) = (operand(0)?, node.outputs().iter().find_map(|name| shape(name))?);
        let per_row = |slot: usize| Some(len(operand(slot)?.get(1..)?));
        Some(match node.op() {
            "Gemm" | "FusedGemm" | "QGemm" => len(first) * size(result, 0)?,
            "MatMul"
            | "MatMulInteger"
            | "MatMulIntegerToFloat"
            | "DynamicQuantizeMatMul"
            | "QLinearMatMul"
            | "MatMulNBits"
            | "MatMulBnb4"
            | "FusedMatMul"
            | "BatchMatMulV2" => {
                // A transposed operand has the rows last.
                let rows =
                    size(result, 1).filter(|_| first.len() > 1 && operand(1).is_some_and(|it| it.len() > 1));
                let matrix = size(first, 0)? * size(first, 1).unwrap_or(1.0);
                len(result) * rows.map_or(size(first, 0)?, |rows| matrix / rows.max(1.0))
            }
            "Conv" | "FusedConv" | "ConvInteger" => len(result) * per_row(1)?,
            "QLinearConv" => len(result) * per_row(3)?,
            "ConvTranspose" => len(first) * per_row(1)?,
            "Conv2D" | "Conv3D" => len(result) * len(operand(1)?) / size(operand(1)?, 0)?,
            "DepthwiseConv2dNative" => len(result) * len(operand(1)?.get(..2)?),
            "LSTM" | "GRU" | "RNN" | "DynamicQuantizeLSTM" => {
                len(first) / size(first, 0)? * (len(operand(1)?) + len(operand(2)?))
            }
            "Attention" | "QAttention" if !node.domain().is_empty() => {
                len(first) * size(operand(1)?, 0)? + 2.0 * len(result) * size(first, 1)?
            }
            "Attention" => (len(first) + len(result)) * size(operand(1)?, 1)?,
            "Einsum" if node.inputs().len() > 1 => einsum(node, &operand)?,
            _ => return None,
        })
    };
    count().filter(|it| it.is_finite()).unwrap_or(0.0)
}

/// The product of the sizes of all its indices.
fn einsum<'a>(node: &Node, operand: &dyn Fn(usize) -> Option<&'a [usize]>) -> Option<f64> {
    let (_, equation) = node.attributes().into_iter().find(|it| it.0 == "equation")?;
    let mut sizes = HashMap::new();
    for (slot, term) in
        equation.replace(' ', "").replace("...", ".").split("->").next()?.split(',').enumerate()
    {
        let mut shape = operand(slot)?;
        let spanned = (shape.len() + 1).checked_sub(term.len())?;
        for index in term.chars() {
            let (own, rest) = shape.split_at_checked(if index == '.' { spanned } else { 1 })?;
            let size = sizes.entry(index).or_insert(1);
            (*size, shape) = (own.iter().product::<usize>().max(*size), rest);
        }
    }
    Some(sizes.values().map(|&it| it as f64).product())
}
