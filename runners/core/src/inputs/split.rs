//! How an array in a feed divides into requests for one input.

use accelrig_feeds::{Dim, TensorSpec};

use super::shapes::fits;

/// Arrays of one shape that lie end to end, and whose rows are dealt out to requests in turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Division {
    /// Of a request.
    pub shape: Vec<usize>,
    /// The one that counts rows.
    pub axis: usize,
    pub pieces: usize,
    pub piece_rows: usize,
}

impl Division {
    /// The rows of a request. A scalar is one row.
    pub fn batch(&self) -> usize {
        self.shape.get(self.axis).copied().unwrap_or(1)
    }

    pub fn requests(&self) -> u64 {
        match self.batch() {
            0 => self.pieces as u64,
            batch => (self.pieces * self.piece_rows).div_ceil(batch) as u64,
        }
    }

    /// The rows of the last request that hold data, if it is short of a whole batch.
    pub fn last_rows(&self) -> Option<usize> {
        (self.pieces * self.piece_rows).checked_rem(self.batch()).filter(|&rest| rest > 0)
    }

    /// Whether whole arrays like this one fill a request.
    pub fn is_part_of_a_request(&self) -> bool {
        self.pieces == 1
            && self.batch().is_multiple_of(self.piece_rows)
            && (self.batch() > 0 || self.piece_rows == 0)
    }
}

/// `axis` is the input's batch axis. `counted` says that the file's format makes the first axis count tensors.
pub fn divide(shape: &[usize], input: &TensorSpec, axis: usize, counted: bool) -> Option<Division> {
    let whole = |shape: &[usize], pieces| Division {
        shape: shape.into(),
        axis,
        pieces,
        piece_rows: shape.get(axis).copied().unwrap_or(1),
    };
    let stacked = || shape.split_first().map(|(&count, rest)| whole(rest, count));
    let Some(dims) = &input.dims else {
        return if counted { stacked() } else { Some(whole(shape, 1)) };
    };
    let lone_sample = || {
        let shape = [shape.get(..axis)?, &[1], &shape[axis..]].concat();
        if fits(dims, &shape) { Some(whole(&shape, 1)) } else { batches(&shape, 1, dims, axis) }
    };
    match shape {
        _ if fits(dims, shape) => Some(whole(shape, 1)),
        [_, rest @ ..] if fits(dims, rest) => stacked(),
        _ if shape.len() == dims.len() => {
            batches(shape, 1, dims, axis).or_else(|| batches(shape, 1, dims, 0))
        }
        // Single samples, each with a batch axis of its own, for a model with a larger batch.
        [count, rest @ ..] if rest.get(axis) == Some(&1) && rest.len() == dims.len() => {
            batches(rest, *count, dims, axis)
        }
        [1, rest @ ..] if counted => divide(rest, input, axis, false),
        [length] if input.fixed_shape().and_then(|it| elements(&it)) == Some(*length) => {
            Some(whole(&input.fixed_shape()?, 1))
        }
        _ => lone_sample(),
    }
}

fn elements(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1_usize, |product, &size| product.checked_mul(size))
}

fn batches(piece: &[usize], pieces: usize, dims: &[Dim], axis: usize) -> Option<Division> {
    let (mut shape, piece_rows) = (piece.to_vec(), *piece.get(axis)?);
    shape[axis] = dims.get(axis)?.fixed().filter(|&batch| batch > 0 && pieces * piece_rows > 0)?;
    fits(dims, &shape).then_some(Division { shape, axis, pieces, piece_rows })
}

#[cfg(test)]
mod tests {
    use accelrig_feeds::DType;

    use super::*;

    fn requests(
        shape: &[usize],
        input: &TensorSpec,
        axis: usize,
        counted: bool,
    ) -> Option<(Vec<usize>, u64, Option<usize>)> {
        divide(shape, input, axis, counted).map(|it| (it.shape.clone(), it.requests(), it.last_rows()))
    }

    #[test]
    fn arrays_divide_by_rank_and_batch() {
        let fixed = TensorSpec::fixed("x", DType::F32, &[2, 3]);
        let on_fixed = |shape: &[usize]| requests(shape, &fixed, 0, false);
        assert_eq!(on_fixed(&[2, 3]), Some((vec![2, 3], 1, None)));
        assert_eq!(on_fixed(&[6, 3]), Some((vec![2, 3], 3, None)));
        assert_eq!(on_fixed(&[5, 3]), Some((vec![2, 3], 3, Some(1))));
        assert_eq!(on_fixed(&[5, 1, 3]), Some((vec![2, 3], 3, Some(1))));
        assert_eq!(on_fixed(&[7, 2, 3]), Some((vec![2, 3], 7, None)));
        assert_eq!(on_fixed(&[6]), Some((vec![2, 3], 1, None)));
        assert_eq!(on_fixed(&[3]), Some((vec![2, 3], 1, Some(1))));
        for wrong in [&[3, 2][..], &[5], &[12], &[], &[0, 3], &[4, 3, 3], &[1, 1, 2, 3]] {
            assert_eq!(on_fixed(wrong), None, "{wrong:?}");
        }
        assert_eq!(requests(&[2, 7], &fixed, 1, false), Some((vec![2, 3], 3, Some(1))));

        let open = TensorSpec { dims: Some(vec![Dim::Unknown, Dim::Fixed(3)]), ..fixed.clone() };
        assert_eq!(requests(&[5, 3], &open, 0, false), Some((vec![5, 3], 1, None)));
        assert_eq!(requests(&[4, 5, 3], &open, 0, false), Some((vec![5, 3], 4, None)));

        let rankless = TensorSpec { dims: None, ..fixed };
        assert_eq!(requests(&[4, 5], &rankless, 0, false), Some((vec![4, 5], 1, None)));
        assert_eq!(requests(&[4, 5], &rankless, 0, true), Some((vec![5], 4, None)));
    }
}
