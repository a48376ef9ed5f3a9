//! Says why an operator's output is wrong, where that can be told.

use accelrig_core::metrics::{LocalError, local_error};
use accelrig_core::noise::Score;
use accelrig_core::noise::policies::first_overflow;
use accelrig_feeds::{DType, Tensor};
use accelrig_ffi::Precision;
use ndarray::ArrayD;

use crate::compare::CulpritKind;

/// The relative L2 error up to which another order of the axes counts as the right one.
const NEAR: f64 = 0.012;

fn index_in(shape: &[usize], mut flat: usize) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (position, size) in index.iter_mut().zip(shape).rev() {
        (*position, flat) = (flat % size, flat / size);
    }
    index
}

/// Such as `at [0, 3]: 2.5, not 1.0`.
pub fn element(expected: &Tensor, actual: &Tensor, flat: u64) -> String {
    let [wanted, found] = [expected, actual].map(|tensor| match tensor.values_f64().nth(flat as usize) {
        Some(value) if tensor.dtype() == DType::F64 => format!("{value:?}"),
        Some(value) if tensor.dtype().is_float() => format!("{:?}", value as f32),
        value => value.unwrap_or(f64::NAN).to_string(),
    });
    format!("at {:?}: {found}, not {wanted}", index_in(expected.shape(), flat as usize))
}

pub fn pure_scale(error: &LocalError) -> Option<String> {
    let is_pure = error.rel_l2_after_scale < error.rel_l2 / 10.0 && error.nonfinite_mismatches == 0;
    let digits = (2.0 - (error.scale - 1.0).abs().log10()).clamp(3.0, 9.0) as usize;
    is_pure.then(|| format!("scaled by {:.digits$}", error.scale))
}

pub fn wrong_shape(expected: &Tensor, actual: &Tensor) -> String {
    let shapes = format!("the shape is {:?}, not {:?}", actual.shape(), expected.shape());
    transposition(expected, actual).map_or(shapes.clone(), |how| format!("{shapes}: {how}"))
}

pub fn wrong_values(
    expected: &Tensor,
    actual: &Tensor,
    error: &LocalError,
    precision: Precision,
    score: Option<Score>,
) -> (CulpritKind, String) {
    let is_of_float16 = |at: &usize| {
        precision == Precision::F16 || expected.values_f64().nth(*at).is_some_and(|it| it.abs() < 1e38)
    };
    match first_overflow(expected, actual).filter(|at| expected.dtype().is_float() && is_of_float16(at)) {
        Some(at) => (
            CulpritKind::Overflow,
            format!("overflows float16's range, first {}", element(expected, actual, at as u64)),
        ),
        None => (CulpritKind::Operator, pattern(expected, actual, error, precision, score)),
    }
}

fn pattern(
    expected: &Tensor,
    actual: &Tensor,
    error: &LocalError,
    precision: Precision,
    score: Option<Score>,
) -> String {
    let pairs = || expected.values_f64().zip(actual.values_f64());
    let first = |test: &dyn Fn(f64, f64) -> bool| {
        Some(element(expected, actual, pairs().position(|(a, b)| test(a, b))? as u64))
    };
    let worst = error
        .worst_index
        .map_or(String::new(), |worst| format!("; worst {}", element(expected, actual, worst)));
    let channel = error.worst_channel.filter(|_| error.channel_l2 > 3.0 * error.rel_l2);
    if !expected.dtype().is_float() {
        let count = format!("{} of {} integers are wrong{worst}", error.integer_differences, expected.len());
        return (error.rel_l2 > 0.1).then(|| transposition(expected, actual)).flatten().unwrap_or(count);
    }
    first(&|a, b| b.is_nan() && !a.is_nan())
        .map(|place| format!("gives the first NaN, {place}"))
        .or_else(|| {
            first(&|a, b| b.is_infinite() && a != b).map(|place| format!("gives infinity, first {place}"))
        })
        .or_else(|| {
            pure_scale(error)
                .filter(|_| expected.len() > 1)
                .map(|how| format!("a pure scale error: the output is {how}"))
        })
        .or_else(|| (error.rel_l2 > 0.1).then(|| transposition(expected, actual))?)
        .unwrap_or_else(|| match channel {
            _ if error.huge_mismatches > 0 => {
                format!("{} mask-sized values are wrong{worst}", error.huge_mismatches)
            }
            Some((axis, index)) => format!("mostly in channel {index} of axis {axis}{worst}"),
            None => match score.filter(|it| it.excess.is_finite()) {
                Some(score) => {
                    format!("its {} is {:.1} times what rounding explains{worst}", score.worst, score.excess)
                }
                None => format!("more than {precision} explains{worst}"),
            },
        })
}

/// Whether the target holds the right values with the axes in another order, whatever shape it claims.
fn transposition(expected: &Tensor, actual: &Tensor) -> Option<String> {
    let rank = expected.shape().len();
    if expected.len() != actual.len() || !(2..=6).contains(&rank) || expected.is_empty() {
        return None;
    }
    let values = ArrayD::from_shape_vec(expected.shape(), expected.values_f64().collect()).ok()?;
    // Moving one axis covers a swapped matrix, channels last and channels first.
    let mut moves = (0..rank)
        .flat_map(|from| (0..rank).filter(move |&to| to != from && to + 1 != from).map(move |to| (from, to)));
    moves.find_map(|(from, to)| {
        let mut order: Vec<_> = (0..rank).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        let permuted = values.view().permuted_axes(order.clone());
        let agree = |count| {
            let head = Tensor::from_f64(DType::F64, &[count], permuted.iter().copied().take(count)).ok()?;
            let found = Tensor::from_f64(DType::F64, &[count], actual.values_f64().take(count)).ok()?;
            (local_error(&head, &found).rel_l2 <= NEAR).then_some(())
        };
        let is_reordering = !permuted.is_standard_layout() || permuted.shape() == actual.shape();
        // A look at the start rules most orders out cheaply.
        let fits =
            is_reordering && agree(expected.len().min(4096)).and_then(|()| agree(expected.len())).is_some();
        fits.then(|| format!("the layout is transposed, with the axes in the order {order:?}"))
    })
}
