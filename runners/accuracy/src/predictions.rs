//! The class that an output gives each item.

use accelrig_feeds::Tensor;

/// The last axis that is longer than 1 holds the classes.
pub fn classes(shape: &[usize]) -> usize {
    shape.iter().copied().rfind(|&size| size != 1).unwrap_or(1)
}

/// Each item's class. Ties go to the lower index, and a row with NaN has none.
pub fn predictions(tensor: &Tensor) -> Vec<Option<u64>> {
    let values = Vec::from_iter(tensor.values_f64());
    let best = |row: &[f64]| {
        let largest =
            row.iter().try_fold(f64::NEG_INFINITY, |best, &it| (!it.is_nan()).then(|| best.max(it)))?;
        row.iter().position(|&it| it == largest).map(|it| it as u64)
    };
    match tensor.dtype().is_float() {
        true => values.chunks(classes(tensor.shape()).max(1)).map(best).collect(),
        false => values.into_iter().map(|it| (it >= 0.0).then_some(it as u64)).collect(),
    }
}
