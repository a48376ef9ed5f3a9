//! TensorFlow keeps channels on the last axis, and ONNX on the second.

use accelrig_core::inputs::fits;
use accelrig_feeds::{Result, Tensor, TensorSpec};

/// An input as `spec` wants it, where the layouts may differ.
pub fn fitted(tensor: Tensor, spec: &TensorSpec, layouts_differ: bool) -> Result<Tensor> {
    let Some(dims) = spec.dims.as_ref().filter(|_| layouts_differ) else { return Ok(tensor) };
    Ok(moved(&tensor, |shape| fits(dims, shape))?.unwrap_or(tensor))
}

/// The tensor with its channels on the other of those axes, if only that gives it a shape that `fits`.
pub fn moved(tensor: &Tensor, fits: impl Fn(&[usize]) -> bool) -> Result<Option<Tensor>> {
    let shape = tensor.shape();
    if shape.len() < 3 || fits(shape) {
        return Ok(None);
    }
    // Either move transposes one matrix in each item of the batch.
    for split in [shape.len() - 1, 2] {
        let (rows, columns) = shape[1..].split_at(split - 1);
        let wanted = [&shape[..1], columns, rows].concat();
        if fits(&wanted) {
            return transposed(tensor, &wanted, rows.iter().product(), columns.iter().product()).map(Some);
        }
    }
    Ok(None)
}

/// Transposes the matrix of `rows` by `columns` in each item of the batch.
pub fn transposed(tensor: &Tensor, shape: &[usize], rows: usize, columns: usize) -> Result<Tensor> {
    let (mut result, width) = (Tensor::zeros(tensor.dtype(), shape)?, tensor.dtype().size());
    for (index, element) in result.bytes_mut().chunks_exact_mut(width).enumerate() {
        let (item, at) = (index / (rows * columns), index % (rows * columns));
        let source = (item * rows + at % rows) * columns + at / rows;
        element.copy_from_slice(&tensor.bytes()[source * width..][..width]);
    }
    Ok(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_move_both_ways_and_only_when_they_must() {
        let first = Tensor::from_slice(&[2, 3, 4, 5], &Vec::from_iter(0..120_i16)).unwrap();
        let last = moved(&first, |shape| shape == [2, 4, 5, 3]).unwrap().unwrap();
        assert_eq!(last.view::<i16>().unwrap(), first.view::<i16>().unwrap().permuted_axes(vec![0, 2, 3, 1]));
        assert_eq!(moved(&last, |shape| shape == first.shape()).unwrap(), Some(first.clone()));
        assert_eq!(moved(&first, |_| true).unwrap(), None);
        assert_eq!(moved(&first, |shape| shape == [2, 3, 5, 4]).unwrap(), None);
    }
}
