//! An output cut into batch items, rows and channels, so that large values in one hide no error in another.

use accelrig_feeds::Tensor;

use super::format::values;
use super::policies::HIGHEST_MASK;

/// The errors of fewer elements say too little.
const FEWEST_ELEMENTS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    All,
    Item(usize),
    Row(usize),
    /// The axis, and the index on it.
    Channel(usize, usize),
}

pub(super) struct Slice {
    pub place: Place,
    /// Norms. A slice of small values counts as half the size of its kind's lower quartile, so that a score near 0
    /// raises no alarm.
    pub error: f64,
    pub size: f64,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::All => Ok(()),
            Self::Item(at) => write!(f, " in item {at}"),
            Self::Row(at) => write!(f, " in row {at}"),
            Self::Channel(axis, at) => write!(f, " in channel {at} of axis {axis}"),
        }
    }
}

/// `share` is from 0 to 1.
pub(super) fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get((values.len().saturating_sub(1) as f64 * share) as usize).copied().unwrap_or(0.0)
}

/// `items` is the axis of the batch. Masks, NaN and infinity are left to the pass rule.
pub(super) fn slices(expected: &Tensor, actual: &Tensor, items: Option<usize>) -> Vec<Slice> {
    let is_ordinary = |a: f64, b: f64| {
        a.abs() < 1e30 && b.abs() < 1e30 && !(a <= HIGHEST_MASK && (b / a - 1.0).abs() < 0.01)
    };
    let pairs = values(expected).into_iter().zip(values(actual));
    let squares = Vec::from_iter(
        pairs.map(|(a, b)| if is_ordinary(a, b) { [(a - b).powi(2), a * a] } else { [0.0; 2] }),
    );
    let (shape, mut all) = (expected.shape(), Vec::new());
    let mut cut = |count: usize, run: usize, share: f64, place: &dyn Fn(usize) -> Place| {
        let mut sums = vec![[0.0; 2]; count];
        for (run, at) in squares.chunks(run.max(1)).zip((0..count).cycle()) {
            sums[at] = run.iter().fold(sums[at], |sum, it| [sum[0] + it[0], sum[1] + it[1]]);
        }
        let least = quantile(sums.iter().map(|it| it[1]).filter(|&it| it > 0.0), share) / 4.0;
        all.extend(sums.iter().enumerate().map(|(at, it)| Slice {
            place: place(at),
            error: it[0].sqrt(),
            size: it[1].max(least).sqrt(),
        }));
    };
    cut(1, squares.len(), 0.0, &|_| Place::All);
    for (axis, &count) in shape.iter().enumerate().filter(|it| *it.1 > 1) {
        let run = shape[axis + 1..].iter().product();
        if items == Some(axis) {
            cut(count, run, 0.5, &Place::Item);
        } else if squares.len() / count >= FEWEST_ELEMENTS {
            cut(count, run, 0.25, &|at| Place::Channel(axis, at));
        }
    }
    if let Some(&width) = shape.last().filter(|&&width| shape.len() > 2 && width >= FEWEST_ELEMENTS) {
        cut(squares.len() / width, width, 0.25, &Place::Row);
    }
    all
}
