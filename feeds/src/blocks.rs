//! Taking rows out of a tensor, and putting one tensor into another.

use std::ops::Range;

use crate::{Error, Result, Tensor};

impl Tensor {
    /// The `rows` along `axis`.
    pub fn rows(&self, axis: usize, rows: Range<usize>) -> Result<Tensor> {
        let mut shape = self.shape().to_vec();
        let Some(&all) = shape.get(axis).filter(|&&all| rows.start <= rows.end && rows.end <= all) else {
            return Err(Error::input(format!("a {shape:?} tensor has no rows {rows:?} on axis {axis}")));
        };
        shape[axis] = rows.len();
        let row = shape[axis + 1..].iter().product::<usize>() * self.dtype().size();
        let blocks = self.bytes().chunks((row * all).max(1));
        let kept = Vec::from_iter(blocks.map(|block| &block[row * rows.start..row * rows.end]));
        Tensor::from_bytes(self.dtype(), &shape, &kept.concat())
    }

    /// Copies `part` in, from index `first` on `axis` and from 0 on every other axis.
    pub fn paste(&mut self, part: &Tensor, axis: usize, first: usize) -> Result<()> {
        let (whole, size) = (self.shape(), self.dtype().size());
        let fits = |at: usize| part.shape()[at] + if at == axis { first } else { 0 } <= whole[at];
        if part.dtype() != self.dtype() || part.shape().len() != whole.len() || !(0..whole.len()).all(fits) {
            return Err(Error::input(format!(
                "a {:?} tensor does not fit into a {whole:?} one",
                part.shape()
            )));
        } else if part.is_empty() {
            return Ok(());
        }
        // From this axis on, the part's elements are contiguous in the whole too.
        let inner = (0..whole.len()).rfind(|&at| part.shape()[at] != whole[at]).unwrap_or(0);
        let mut strides = [size; Self::MAX_RANK];
        (1..whole.len()).rev().for_each(|at| strides[at - 1] = strides[at] * whole[at]);
        let run = part.shape()[inner..].iter().product::<usize>() * size;
        for (mut index, bytes) in part.bytes().chunks(run).enumerate() {
            let mut offset = first * strides[axis];
            for at in (0..inner).rev() {
                offset += index % part.shape()[at] * strides[at];
                index /= part.shape()[at];
            }
            self.bytes_mut()[offset..][..run].copy_from_slice(bytes);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{DType, Tensor};

    #[test]
    fn a_part_lands_at_its_row_and_comes_back() {
        let part = Tensor::from_slice(&[2, 1, 2], &[1_i16, 2, 3, 4]).unwrap();
        let mut whole = Tensor::zeros(DType::I16, &[2, 2, 3]).unwrap();
        whole.paste(&part, 1, 1).unwrap();
        assert_eq!(whole.as_slice::<i16>().unwrap(), [0, 0, 0, 1, 2, 0, 0, 0, 0, 3, 4, 0]);
        assert_eq!(whole.rows(1, 1..2).unwrap().rows(2, 0..2).unwrap(), part);
        assert!(whole.paste(&part, 1, 2).is_err() && whole.rows(0, 1..3).is_err());
    }
}
