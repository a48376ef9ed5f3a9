//! The error of each channel along one axis.

use super::block::{BLOCK, Block};
use super::elements::relative;
use super::kernels::Kernels;

/// A channel's norm counts as at least this share of the RMS channel norm, so that rounding noise in a
/// nearly silent channel raises no alarm.
const FLOOR: f64 = 0.25;

/// Shorter runs of one channel are not worth a sum across the vector runs.
const LONG_RUN: usize = 32;

pub struct Channels {
    pub axis: usize,
    count: usize,
    /// How many neighbouring elements belong to one channel.
    run: usize,
    /// Squares of the reference and of the error: one slot per channel if runs are long, and else one
    /// per element of a stretch after which the channels repeat.
    sums: [Vec<f64>; 2],
}

impl Channels {
    /// No size in `shape` is zero.
    pub fn new(shape: &[usize], axis: usize) -> Self {
        let (count, run) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
        let repeats: usize = shape[..axis].iter().product();
        let period = count * run;
        let slots = if run >= LONG_RUN { count } else { period * (BLOCK / 4).div_ceil(period).min(repeats) };
        Self { axis, count, run, sums: [vec![0.0; slots], vec![0.0; slots]] }
    }

    pub fn add(&mut self, kernels: &dyn Kernels, block: &Block) {
        let [references, errors] = &mut self.sums;
        let mut done = 0;
        while done < block.reference.len() {
            let (index, reference, target) =
                (block.first + done, &block.reference[done..], &block.target[done..]);
            if self.run >= LONG_RUN {
                let len = reference.len().min(self.run - index % self.run);
                let [rr, dd] = kernels.squares(&reference[..len], &target[..len]);
                let channel = index / self.run % self.count;
                references[channel] += rr;
                errors[channel] += dd;
                done += len;
            } else {
                let slot = index % references.len();
                let len = reference.len().min(references.len() - slot);
                let sums = [&mut references[slot..][..len], &mut errors[slot..][..len]];
                kernels.add_squares(&reference[..len], &target[..len], sums);
                done += len;
            }
        }
    }

    /// The largest relative error of a channel, and the first channel that has it.
    pub fn worst(mut self) -> (f64, usize) {
        let width = if self.run >= LONG_RUN { 1 } else { self.run };
        for sums in &mut self.sums {
            for slot in 0..sums.len() / width {
                let sum: f64 = sums[slot * width..][..width].iter().sum();
                if slot < self.count {
                    sums[slot] = sum;
                } else {
                    sums[slot % self.count] += sum;
                }
            }
            sums.truncate(self.count);
        }
        let [references, errors] = &self.sums;
        let floor = FLOOR * FLOOR * references.iter().sum::<f64>() / self.count as f64;
        let mut worst = (0.0, 0);
        for (channel, (reference, &error)) in references.iter().zip(errors).enumerate() {
            let ratio = relative(error, reference.max(floor));
            if ratio > worst.0 {
                worst = (ratio, channel);
            }
        }
        (worst.0.sqrt(), worst.1)
    }
}
