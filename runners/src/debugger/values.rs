//! A tensor's values as text, cut short as numpy does it.

use accelrig_feeds::{DType, Tensor, bf16, f16};

use super::Page;

const MOST_SHOWN: usize = 1000;
/// How many indices show at each end of a long axis.
const EDGE: usize = 3;

/// Exact, even for integers that no float holds.
pub fn element_text(tensor: &Tensor, index: usize) -> String {
    let bytes = &tensor.bytes()[index * tensor.dtype().size()..][..tensor.dtype().size()];
    let mut wide = [0; 8];
    wide[..bytes.len()].copy_from_slice(bytes);
    let (bits, unused) = (u64::from_le_bytes(wide), 64 - 8 * bytes.len());
    match tensor.dtype() {
        DType::Bool => (bits != 0).to_string(),
        DType::F64 => format!("{:?}", f64::from_bits(bits)),
        DType::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        DType::F16 => format!("{:?}", f16::from_bits(bits as u16)),
        DType::BF16 => format!("{:?}", bf16::from_bits(bits as u16)),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
            ((bits << unused).cast_signed() >> unused).to_string()
        }
        narrow if narrow.is_narrow() => narrow.narrow_value(bytes[0]).to_string(),
        _ => bits.to_string(),
    }
}

/// The range of the finite values, the counts of the others, and the values themselves.
pub fn write_values(page: &mut Page, depth: usize, tensor: &Tensor) {
    let (mut least, mut most, mut sum) = ((f64::INFINITY, 0), (f64::NEG_INFINITY, 0), 0.0);
    let (mut finite, mut nan) = (0, 0);
    for (value, index) in tensor.values_f64().zip(0..) {
        nan += usize::from(value.is_nan());
        if value.is_finite() {
            least = if value < least.0 { (value, index) } else { least };
            most = if value > most.0 { (value, index) } else { most };
            (sum, finite) = (sum + value, finite + 1);
        }
    }
    if finite > 0 {
        let [least, most] = [least, most].map(|(_, index)| element_text(tensor, index));
        page.line(depth, format!("Min: {least}  Max: {most}  Mean: {:?}", (sum / finite as f64) as f32));
    }
    if finite < tensor.len() {
        page.line(depth, format!("NaN: {nan}  Infinite: {}", tensor.len() - finite - nan));
    }
    page.line(depth, "Value:");
    // With many axes, even their ends would fill screens.
    let shown = tensor.shape().iter().fold(1usize, |count, &size| count.saturating_mul(size.min(2 * EDGE)));
    let is_flat = tensor.is_empty() || tensor.shape().len() > 8 || shown > 2 * MOST_SHOWN;
    let shape = if is_flat { &[tensor.len()] } else { tensor.shape() };
    nested(tensor, shape, 0, 1).lines().for_each(|line| page.line(depth + 1, line));
}

fn nested(tensor: &Tensor, shape: &[usize], start: usize, level: usize) -> String {
    let Some((&size, inner)) = shape.split_first() else { return element_text(tensor, start) };
    let part = |index| nested(tensor, inner, start + index * inner.iter().product::<usize>(), level + 1);
    let parts: Vec<String> = if tensor.len() > MOST_SHOWN && size > 2 * EDGE {
        (0..EDGE).map(part).chain(["...".into()]).chain((size - EDGE..size).map(part)).collect()
    } else {
        (0..size).map(part).collect()
    };
    let lines = parts.chunks(if inner.is_empty() { 8 } else { 1 }).map(|line| line.join(", "));
    format!("[{}]", Vec::from_iter(lines).join(&format!(",\n{:level$}", "")))
}
