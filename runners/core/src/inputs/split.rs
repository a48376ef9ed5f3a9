//! How an array in a feed divides into requests for one input.

use accelrig_feeds::{Dim, Error, Result, StoredTensor, TensorSpec};

use super::shapes::fits;

/// Consecutive requests of one shape, laid end to end in one array.
pub struct Run {
    pub stored: StoredTensor,
    pub shape: Vec<usize>,
    pub count: u64,
    /// The rows of the last request that hold data, if it is short of a whole batch.
    pub last_rows: Option<usize>,
}

/// `counted` says that the file's format makes the first axis count tensors.
pub fn split(stored: StoredTensor, input: &TensorSpec, counted: bool) -> Result<Run> {
    let Some((shape, count, last_rows)) = divide(stored.shape(), input, counted) else {
        let (found, name, wanted) = (stored.shape(), &input.name, input.shape_text());
        return Err(Error::in_file(
            stored.path(),
            format!("the shape is {found:?}, but input '{name}' is {wanted}"),
        ));
    };
    Ok(Run { stored, shape, count: count as u64, last_rows })
}

type Division = (Vec<usize>, usize, Option<usize>);

fn divide(shape: &[usize], input: &TensorSpec, counted: bool) -> Option<Division> {
    let whole = || (shape.to_vec(), 1, None);
    let stacked = || shape.split_first().map(|(&count, rest)| (rest.to_vec(), count, None));
    let Some(dims) = &input.dims else {
        return if counted { stacked() } else { Some(whole()) };
    };
    match shape {
        _ if fits(dims, shape) => Some(whole()),
        [_, rest @ ..] if fits(dims, rest) => stacked(),
        [rows, row @ ..] if shape.len() == dims.len() => batches(*rows, row, dims),
        // Single samples, each with a batch axis of its own, for a model with a larger batch.
        [rows, 1, row @ ..] => batches(*rows, row, dims),
        [1, rest @ ..] if counted => divide(rest, input, false),
        [length] => {
            input.fixed_shape().filter(|fixed| elements(fixed) == Some(*length)).map(|fixed| (fixed, 1, None))
        }
        _ => None,
    }
}

fn elements(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1_usize, |product, &size| product.checked_mul(size))
}

fn batches(rows: usize, row: &[usize], dims: &[Dim]) -> Option<Division> {
    let (batch, row_dims) = dims.split_first()?;
    let batch = batch.fixed().filter(|&batch| batch > 0 && rows > 0 && fits(row_dims, row))?;
    Some(([&[batch], row].concat(), rows.div_ceil(batch), Some(rows % batch).filter(|&rest| rest > 0)))
}

#[cfg(test)]
mod tests {
    use accelrig_feeds::DType;

    use super::*;

    #[test]
    fn arrays_divide_by_rank_and_batch() {
        let fixed = TensorSpec::fixed("x", DType::F32, &[2, 3]);
        let on_fixed = |shape: &[usize]| divide(shape, &fixed, false);
        assert_eq!(on_fixed(&[2, 3]), Some((vec![2, 3], 1, None)));
        assert_eq!(on_fixed(&[6, 3]), Some((vec![2, 3], 3, None)));
        assert_eq!(on_fixed(&[5, 3]), Some((vec![2, 3], 3, Some(1))));
        assert_eq!(on_fixed(&[5, 1, 3]), Some((vec![2, 3], 3, Some(1))));
        assert_eq!(on_fixed(&[7, 2, 3]), Some((vec![2, 3], 7, None)));
        assert_eq!(on_fixed(&[6]), Some((vec![2, 3], 1, None)));
        for wrong in [&[3, 2][..], &[5], &[12], &[], &[0, 3], &[4, 3, 3], &[1, 1, 2, 3]] {
            assert_eq!(on_fixed(wrong), None, "{wrong:?}");
        }

        let open = TensorSpec { dims: Some(vec![Dim::Unknown, Dim::Fixed(3)]), ..fixed.clone() };
        assert_eq!(divide(&[5, 3], &open, false), Some((vec![5, 3], 1, None)));
        assert_eq!(divide(&[4, 5, 3], &open, false), Some((vec![5, 3], 4, None)));

        let rankless = TensorSpec { dims: None, ..fixed };
        assert_eq!(divide(&[4, 5], &rankless, false), Some((vec![4, 5], 1, None)));
        assert_eq!(divide(&[4, 5], &rankless, true), Some((vec![5], 4, None)));
    }
}
