//! An output cut into batch items, rows and channels, so that large values in one hide no error in another.

use accelrig_feeds::Tensor;

use super::format::{quantile, values};
use super::policies::HIGHEST_MASK;

/// The errors of fewer elements say too little.
const FEWEST_ELEMENTS: usize = 8;

/// One way to cut an output.
pub(super) struct Cut {
    /// What one slice is called. It is empty for the whole.
    pub name: String,
    /// Each slice's norms: of its error, and of its values.
    pub slices: Vec<[f64; 2]>,
    /// The pass rule takes no slice for smaller than this.
    pub floor: f64,
}

impl Cut {
    /// A slice of small values counts as half the size of that quantile, so that a score near 0 raises no alarm.
    fn new(name: impl Into<String>, squares: &[[f64; 2]], share: f64) -> Self {
        let floor = quantile(squares.iter().map(|it| it[1]).filter(|&it| it > 0.0), share).sqrt() / 2.0;
        let slices = squares.iter().map(|it| [it[0].sqrt(), it[1].sqrt().max(floor)]).collect();
        Self { name: name.into(), slices, floor }
    }

    /// An item of many elements is not small by chance, and its noise does not come from the other items.
    fn of_items(squares: &[[f64; 2]], elements: usize) -> Self {
        let mut cut = Self::new("item", squares, 0.5);
        if elements >= FEWEST_ELEMENTS {
            let sized = cut.slices.iter_mut().zip(squares).filter(|(_, own)| own[1] > 0.0);
            sized.for_each(|(slice, own)| slice[1] = own[1].sqrt());
        }
        cut
    }

    /// A quantile of the relative errors.
    pub fn usual(&self, share: f64) -> f64 {
        quantile(self.slices.iter().map(|&[error, size]| if size > 0.0 { error / size } else { 0.0 }), share)
    }
}

fn add(sums: &mut [f64; 2], more: [f64; 2]) {
    *sums = [sums[0] + more[0], sums[1] + more[1]];
}

/// The whole comes first. `items` is the axis of the batch. Masks, NaN and infinity are left to the pass rule.
pub(super) fn cuts(expected: &Tensor, actual: &Tensor, items: Option<usize>) -> Vec<Cut> {
    let (shape, mut whole) = (expected.shape(), [0.0; 2]);
    let width = shape.last().map_or(1, |&it| it.max(1));
    let (mut rows, mut columns) = (vec![[0.0; 2]; expected.len() / width], vec![[0.0; 2]; width]);
    for ((ours, theirs), row) in
        values(expected).chunks(width).zip(values(actual).chunks(width)).zip(&mut rows)
    {
        for ((&a, &b), column) in ours.iter().zip(theirs).zip(&mut columns) {
            if a.abs() < 1e30 && b.abs() < 1e30 && !(a <= HIGHEST_MASK && (b / a - 1.0).abs() < 0.01) {
                [&mut *row, column].into_iter().for_each(|sums| add(sums, [(a - b).powi(2), a * a]));
            }
        }
        add(&mut whole, *row);
    }
    let mut cuts = vec![Cut::new("", &[whole], 0.0)];
    for (axis, &count) in shape.iter().enumerate().filter(|it| *it.1 > 1) {
        let (mut sums, run) = (vec![[0.0; 2]; count], shape[axis + 1..].iter().product::<usize>() / width);
        let finer = if axis + 1 == shape.len() { &columns } else { &rows };
        finer.iter().enumerate().for_each(|(at, &more)| add(&mut sums[at / run.max(1) % count], more));
        if items == Some(axis) {
            cuts.push(Cut::of_items(&sums, expected.len() / count));
        } else if expected.len() / count >= FEWEST_ELEMENTS {
            cuts.push(Cut::new(format!("axis {axis}, channel"), &sums, 0.25));
        }
    }
    cuts.extend((shape.len() > 2 && width >= FEWEST_ELEMENTS).then(|| Cut::new("row", &rows, 0.25)));
    cuts
}
