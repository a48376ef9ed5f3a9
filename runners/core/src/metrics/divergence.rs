//! msprobe's Kullback-Leibler divergence. It needs each side's range, so it takes a second pass.

use super::block::{Block, for_each_block};
use super::elements::{Elements, relative};
use super::kernels::Kernels;

/// The extremes of the reference and of the target.
#[derive(Clone)]
pub struct Ranges {
    lowest: [f64; 2],
    highest: [f64; 2],
}

impl Ranges {
    pub const EMPTY: Self = Self { lowest: [f64::INFINITY; 2], highest: [f64::NEG_INFINITY; 2] };

    pub fn add(&mut self, block: &Block) {
        finite_pairs(block).for_each(|(r, t)| self.append(&Self { lowest: [r, t], highest: [r, t] }));
    }

    pub fn append(&mut self, other: &Self) {
        for side in 0..2 {
            self.lowest[side] = self.lowest[side].min(other.lowest[side]);
            self.highest[side] = self.highest[side].max(other.highest[side]);
        }
    }
}

fn finite_pairs(block: &Block) -> impl Iterator<Item = (f64, f64)> {
    block.pairs().filter(|(r, t)| r.is_finite() && t.is_finite())
}

/// p is the target's weight and q the reference's, both before they are divided by their sums.
pub struct Divergence<'a> {
    kernels: &'a dyn Kernels,
    /// The lowest value and the width of the reference and of the target.
    ranges: [(f64, f64); 2],
    sum_p: f64,
    sum_q: f64,
    sum_p_log_ratio: f64,
}

impl<'a> Divergence<'a> {
    pub fn new(kernels: &'a dyn Kernels, ranges: &Ranges) -> Self {
        let ranges = [0, 1].map(|side| {
            let width = ranges.highest[side] - ranges.lowest[side];
            if width > 0.0 { (ranges.lowest[side], width) } else { (0.0, 1.0) }
        });
        Self { kernels, ranges, sum_p: 0.0, sum_q: 0.0, sum_p_log_ratio: 0.0 }
    }

    pub fn add(&mut self, reference: Elements, target: Elements) {
        let weight = |value: f64, (lowest, width)| f64::max((value - lowest) / width, f32::EPSILON.into());
        for_each_block(reference, target, |mut block| {
            block.load(self.kernels);
            // Summing block by block keeps rounding below the small difference that `value` takes.
            let (mut sum_p, mut sum_q, mut sum_p_log_ratio) = (0.0, 0.0, 0.0);
            for (r, t) in finite_pairs(&block) {
                let (q, p) = (weight(r, self.ranges[0]), weight(t, self.ranges[1]));
                sum_p += p;
                sum_q += q;
                sum_p_log_ratio += p * (p / q).ln();
            }
            self.sum_p += sum_p;
            self.sum_q += sum_q;
            self.sum_p_log_ratio += sum_p_log_ratio;
        });
    }

    pub fn value(&self) -> f64 {
        let normalisation = relative(self.sum_q - self.sum_p, self.sum_p).ln_1p();
        // Rounding can leave it just under zero.
        (relative(self.sum_p_log_ratio, self.sum_p) + normalisation).clamp(0.0, f64::INFINITY)
    }
}
