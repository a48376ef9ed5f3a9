//! The error of one operator, replayed on the target's own inputs.

use accelrig_feeds::{DType, Tensor};
use serde::Serialize;

use super::block::{Block, for_each_block};
use super::channels::Channels;
use super::elements::{
    Elements, huge_pair_matches, huge_threshold, nonfinite_pair_matches, relative, safe_scale,
};
use super::kernels::{self, Kernels};
use super::sums::Products;

/// The norms and magnitudes cover the ordinary elements: finite and not huge on both sides.
#[derive(Clone, Debug, Serialize)]
pub struct LocalError {
    pub rel_l2: f64,
    /// The largest error over the largest reference magnitude.
    pub peak: f64,
    /// The relative L2 error of the worst channel.
    pub channel_l2: f64,
    /// Its axis and index.
    pub worst_channel: Option<(usize, usize)>,
    /// The first non-finite or huge mismatch, or else the largest error; `None` if nothing differs.
    pub worst_index: Option<u64>,
    pub huge_mismatches: u64,
    pub nonfinite_mismatches: u64,
    pub integer_differences: u64,
    pub reference_rms: f64,
    pub reference_max_abs: f64,
    pub max_abs: f64,
    /// The least-squares factor in `target = scale * reference`; NaN if only the reference is all zero.
    pub scale: f64,
    /// The relative L2 error of `target / scale`; infinite if no factor relates the two.
    pub rel_l2_after_scale: f64,
}

/// Channels follow the reference's shape. Panics if the element counts differ.
pub fn local_error(reference: &Tensor, target: &Tensor) -> LocalError {
    local_error_with(kernels::fastest(), reference, target)
}

pub(super) fn local_error_with(kernels: &dyn Kernels, reference: &Tensor, target: &Tensor) -> LocalError {
    assert_eq!(reference.len(), target.len(), "shapes are checked before values");
    let (shape, dtypes) = (reference.shape(), [reference.dtype(), target.dtype()]);
    let is_equal = reference.is_empty() || (dtypes[0] == dtypes[1] && reference.bytes() == target.bytes());
    let mut channels = Vec::new();
    // Of equal tensors only the reference's size is left to find, so the target is not read again.
    let target = if is_equal { reference } else { target };
    if !is_equal && !shape.is_empty() {
        channels.push(Channels::new(shape, shape.len() - 1));
        channels.extend((shape.len() >= 3).then(|| Channels::new(shape, 1)));
    }
    let (reference, target) = (Elements::of(reference), Elements::of(target));
    let mut sums = Sums::over(kernels, reference, target, 1.0, &mut channels);
    let Products { max_r, max_t, .. } = sums.products;
    // Only float64 holds values whose squares vanish.
    let unit = safe_scale(if max_r > 0.0 { max_r } else { max_t });
    if unit != 1.0 && dtypes.contains(&DType::F64) {
        channels.iter_mut().for_each(|channels| *channels = Channels::new(shape, channels.axis));
        sums = Sums::over(kernels, reference, target, unit, &mut channels);
    }

    let Products { rr, dd, max_r, max_d, .. } = sums.products;
    let rel_l2 = relative(dd.sqrt(), rr.sqrt());
    let (mut channel_l2, mut worst_channel) = (if shape.is_empty() { rel_l2 } else { 0.0 }, None);
    for channels in channels {
        let (axis, (error, index)) = (channels.axis, channels.worst());
        if error > channel_l2 {
            (channel_l2, worst_channel) = (error, Some((axis, index)));
        }
    }
    let (scale, rel_l2_after_scale) = fit_scale(&sums.products);
    LocalError {
        rel_l2,
        peak: relative(max_d, max_r),
        channel_l2,
        worst_channel,
        worst_index: sums.first_mismatch.or(sums.largest_error_index).map(|index| index as u64),
        huge_mismatches: sums.huge_mismatches,
        nonfinite_mismatches: sums.nonfinite_mismatches,
        integer_differences: sums.integer_differences,
        reference_rms: relative(rr, sums.ordinary as f64).sqrt() / unit,
        reference_max_abs: max_r / unit,
        max_abs: sums.largest_error / unit,
        scale,
        rel_l2_after_scale,
    }
}

fn fit_scale(&Products { rr, tt, dd, rt, rd, .. }: &Products) -> (f64, f64) {
    if dd == 0.0 {
        return (1.0, 0.0);
    }
    let scale = rt / rr;
    // Both forms are the same residual; the one with the smaller terms cancels less.
    let residual = if dd < tt { dd - rd * (rd / rr) } else { tt - rt * scale };
    if !scale.is_normal() || !residual.is_finite() {
        return (scale, f64::INFINITY);
    }
    (scale, (residual.max(0.0) / rr).sqrt() / scale.abs())
}

#[derive(Default)]
struct Sums {
    products: Products,
    ordinary: u64,
    huge_mismatches: u64,
    nonfinite_mismatches: u64,
    integer_differences: u64,
    first_mismatch: Option<usize>,
    largest_error: f64,
    largest_error_index: Option<usize>,
}

impl Sums {
    /// Sums the ordinary values, multiplied by `unit`.
    fn over(
        kernels: &dyn Kernels,
        reference: Elements,
        target: Elements,
        unit: f64,
        channels: &mut [Channels],
    ) -> Self {
        let huge = huge_threshold([reference.dtype, target.dtype]);
        let mut sums = Self::default();
        for_each_block(reference, target, |mut block| {
            block.load(kernels);
            let (differences, exact_largest) = block.integer_differences();
            sums.integer_differences += differences;
            if let Some((index, size)) = exact_largest.filter(|&(_, size)| size < huge) {
                sums.note_error(size * unit, || Some(block.first + index));
            }
            sums.ordinary += block.reference.len() as u64;
            let mut products = kernels.products(block.reference, block.target);
            if !products.dd.is_finite() || products.max_r.max(products.max_t) >= huge || unit != 1.0 {
                sums.keep_ordinary(kernels, &mut block, huge);
                if unit != 1.0 {
                    block.reference.iter_mut().chain(&mut *block.target).for_each(|value| *value *= unit);
                }
                products = kernels.products(block.reference, block.target);
            }
            sums.note_error(products.max_d, || {
                Some(block.first + block.pairs().position(|(r, t)| (t - r).abs() == products.max_d)?)
            });
            sums.products = sums.products.join(products);
            channels.iter_mut().for_each(|channels| channels.add(kernels, &block));
        });
        sums
    }

    fn keep_ordinary(&mut self, kernels: &dyn Kernels, block: &mut Block, huge: f64) {
        let [removed, huge_mismatches, nonfinite_mismatches] =
            kernels.keep_ordinary(block.reference, block.target, huge);
        self.ordinary -= removed;
        self.huge_mismatches += huge_mismatches;
        self.nonfinite_mismatches += nonfinite_mismatches;
        if self.first_mismatch.is_none() && huge_mismatches + nonfinite_mismatches > 0 {
            block.load(kernels);
            let index = block.pairs().position(|(r, t)| match r.is_finite() && t.is_finite() {
                true => r.abs().max(t.abs()) >= huge && !huge_pair_matches(r, t),
                false => !nonfinite_pair_matches(r, t),
            });
            self.first_mismatch = index.map(|index| block.first + index);
            kernels.keep_ordinary(block.reference, block.target, huge);
        }
    }

    fn note_error(&mut self, size: f64, find: impl FnOnce() -> Option<usize>) {
        if size > self.largest_error {
            (self.largest_error, self.largest_error_index) = (size, find());
        }
    }
}

/// The [`distance`] of tensors that differ in shape, or by NaN, infinity or huge values. Its square is still finite.
pub const FAR: f64 = 1e6;

/// The relative L2 error, up to [`FAR`].
pub fn distance(expected: &Tensor, actual: &Tensor) -> f64 {
    let error = (expected.shape() == actual.shape()).then(|| local_error(expected, actual));
    error.filter(|it| it.nonfinite_mismatches + it.huge_mismatches == 0).map_or(FAR, |it| it.rel_l2.min(FAR))
}
