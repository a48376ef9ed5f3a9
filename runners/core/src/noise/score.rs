//! Errors in units of their noise, and the limits on those.

use super::format::quantile;
use super::policies::HIGHEST_MASK;

/// The root mean square that the errors of many elements may reach. Two roundings that err alike in all give 2.4.
const LIMIT: f64 = 2.5;

#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    /// The root mean square of each element's error over its noise.
    pub ratio: f64,
    /// The worst of the statistics over its limit, so that up to 1 is explained.
    pub excess: f64,
    /// What that statistic is of.
    pub worst: &'static str,
    /// The share of the elements whose error is over their noise.
    pub share_over: f64,
    /// The norm of the noise over that of the expected values.
    pub noise: f64,
}

/// The noise of each element of one tensor.
#[derive(Default)]
pub(super) struct Noise {
    pub expected: Vec<f64>,
    pub shape: Vec<usize>,
    /// The variance that the last operator adds.
    pub own: Vec<f64>,
    /// The most that the floor under the variances may be.
    pub highest_floor: f64,
    /// The relative error that all elements may share, and the part of their noise that they may.
    pub shared: [f64; 2],
    /// Sums of squares over the draws: of each element's change in either kind of draw, and of the change in scale.
    changes: Vec<[f64; 2]>,
    slopes: f64,
    pub draws: usize,
}

/// For the worst of `groups` groups of `size` elements. Few elements scatter more, and the worst of many more again.
fn limit(size: usize, groups: usize) -> f64 {
    LIMIT + (2.0 * (1e3 * groups as f64).ln() / size as f64).sqrt()
}

/// Zero between equal infinities and between NaNs, and infinite between one of those and anything else.
pub(super) fn difference(expected: f64, actual: f64) -> f64 {
    match actual - expected {
        _ if actual == expected || actual.is_nan() && expected.is_nan() => 0.0,
        error if error.is_nan() => f64::INFINITY,
        error => error,
    }
}

impl Noise {
    pub fn new(expected: Vec<f64>, shape: &[usize]) -> Self {
        let changes = vec![[0.0; 2]; expected.len()];
        Self { expected, shape: shape.into(), highest_floor: f64::INFINITY, changes, ..Self::default() }
    }

    /// `changes` are what one admissible rounding did to each element.
    pub fn add(&mut self, changes: &[f64]) {
        for (sums, change) in self.changes.iter_mut().zip(changes) {
            sums[self.draws % 2] += change * change;
        }
        self.draws += 1;
        self.slopes += self.slope(changes).0.powi(2);
    }

    /// No element is held to less than half the noise of the tensor's larger ones: an NPU's small results are only
    /// that exact, and a smaller error harms nothing. Their upper quartile, masks aside, holds no outlier.
    fn variances(&self) -> impl Iterator<Item = f64> {
        let weight = 2.0 / self.draws.max(1) as f64;
        let all =
            self.own.iter().zip(&self.changes).map(move |(own, sums)| own + sums[0].max(sums[1]) * weight);
        let sampled = all.clone().zip(&self.expected).step_by(self.expected.len().div_ceil(1024) | 1);
        let usual = sampled.filter(|it| *it.1 != 0.0 && *it.1 > HIGHEST_MASK && it.0 < 1e50).map(|it| it.0);
        let floor = (quantile(usual, 0.75) / 4.0).min(self.highest_floor);
        all.map(move |variance| if variance < floor { floor } else { variance })
    }

    /// The least-squares error in scale, and the sum of the squares of the values over their noise.
    fn slope(&self, errors: &[f64]) -> (f64, f64) {
        let (mut product, mut signal) = (0.0, f64::MIN_POSITIVE);
        for ((value, error), variance) in self.expected.iter().zip(errors).zip(self.variances()) {
            let weight = value / variance;
            if (weight * error).is_finite() {
                (product, signal) = (product + weight * error, signal + weight * value);
            }
        }
        (product / signal, signal)
    }

    pub fn score(&self, errors: &[f64]) -> Score {
        // An element that rounding can make infinite has no right value.
        let square = |(error, variance): (&f64, f64)| match variance.is_finite() {
            true => error * error / variance,
            false if self.draws > 0 || *error == 0.0 => 0.0,
            false => f64::INFINITY,
        };
        let squares = Vec::from_iter(errors.iter().zip(self.variances()).map(square));
        let (count, rank) = (squares.len().max(1), self.shape.len());
        let ratio = (squares.iter().sum::<f64>() / count as f64).sqrt();
        let largest = squares.iter().copied().fold(0.0, f64::max).sqrt();
        let mut excesses =
            vec![(ratio / limit(count, 1), "error"), (largest / limit(1, count), "largest error")];
        for axis in [0, 1, rank.saturating_sub(1)].into_iter().filter(|_| rank > 1 && !squares.is_empty()) {
            let mut sums = vec![0.0; self.shape[axis]];
            let runs = squares.chunks(self.shape[axis + 1..].iter().product());
            runs.zip((0..sums.len()).cycle()).for_each(|(run, at)| sums[at] += run.iter().sum::<f64>());
            let (size, worst) = (count / sums.len(), sums.iter().copied().fold(0.0, f64::max));
            // The elements of a channel share their weights, so they count as few.
            let excess = (worst / size as f64).sqrt() / limit(size.min(16), sums.len());
            excesses.push((excess, "error in one channel"));
        }
        let ((slope, signal), [relative, of_noise]) = (self.slope(errors), self.shared);
        let by_chance =
            (25.0 + of_noise * count as f64) / signal + 9.0 * self.slopes / self.draws.max(1) as f64;
        excesses.push((slope.abs() / (relative * relative + by_chance).sqrt(), "error in scale"));
        let (excess, worst) = excesses.into_iter().fold((0.0, ""), |a, b| if b.0 > a.0 { b } else { a });
        let ordinary = self.expected.iter().zip(self.variances()).filter(|it| it.0.abs() + it.1 < 1e30);
        let (noise, size) = ordinary.fold((0.0, 0.0), |sums, it| (sums.0 + it.1, sums.1 + it.0 * it.0));
        let share_over = squares.iter().filter(|&&square| square > 1.0).count() as f64 / count as f64;
        Score { ratio, excess, worst, share_over, noise: (noise / size).sqrt() }
    }
}
