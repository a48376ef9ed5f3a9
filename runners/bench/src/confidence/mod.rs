//! Confidence bounds on percentiles. A queue bunches its slow requests, so single latencies are not
//! independent samples; long blocks of them nearly are, and the bounds come from how the blocks differ.

mod block;

use serde::{Deserialize, Serialize};

pub use block::{Block, joined};

pub const PERCENTILES: [(&str, f64); 4] = [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999)];

/// The standard normal's 99th percentile: each bound holds with 99% confidence.
const Z: f64 = 2.326_348;
/// The most slow requests that a burst is taken to hold.
const LONGEST_BURST: f64 = 8.0;
/// Allows for the error in a tail's slope. This and `LONGEST_BURST` are set on simulated queues.
const STEEPENING: f64 = 1.25;
const FEWEST_BLOCKS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub low: u64,
    pub high: u64,
}

/// Student's t at 99%, one-sided (Abramowitz and Stegun 26.7.5).
pub fn student_t(degrees: usize) -> f64 {
    // The series falls short for the fewest degrees of freedom.
    if let Some(&exact) = [31.821, 6.965, 4.541, 3.747].get(degrees.wrapping_sub(1)) {
        return exact;
    }
    let v = degrees as f64;
    Z + (Z.powi(3) + Z) / (4.0 * v)
        + (5.0 * Z.powi(5) + 16.0 * Z.powi(3) + 3.0 * Z) / (96.0 * v * v)
        + (3.0 * Z.powi(7) + 19.0 * Z.powi(5) + 17.0 * Z.powi(3) - 15.0 * Z) / (384.0 * v.powi(3))
}

/// How many samples it takes to be 99% sure that one of them lies beyond the quantile.
pub fn samples_needed(quantile: f64) -> u64 {
    (0.01_f64.ln() / quantile.ln()).ceil() as u64
}

/// How many slow requests come together, in a queue where they have waited this many service times.
fn burst_behind(waited: f64) -> f64 {
    (waited * waited / 2.0).clamp(1.0, LONGEST_BURST)
}

/// The mean of a ratio and its standard error, from each block's sum and size.
pub fn mean_and_error(blocks: &[[f64; 2]]) -> [f64; 2] {
    let [sum, size] = [0, 1].map(|at| blocks.iter().map(|block| block[at]).sum::<f64>());
    let (mean, count) = (sum / size.max(1.0), blocks.len() as f64);
    let squares: f64 = blocks.iter().map(|[sum, size]| (sum - mean * size).powi(2)).sum();
    [mean, (squares * count / (count - 1.0).max(1.0)).sqrt() / size.max(1.0)]
}

pub struct Tail<'a> {
    blocks: Vec<&'a Block>,
    /// Values from the slowest down, each with the number of samples up to and including it.
    ranked: Vec<(u64, u64)>,
    samples: u64,
}

impl<'a> Tail<'a> {
    pub fn of(blocks: &'a [Block]) -> Self {
        let (mut ranked, mut samples) = (joined(blocks), 0);
        ranked.reverse();
        for (_, count) in &mut ranked {
            samples += *count;
            *count = samples;
        }
        Self { blocks: blocks.iter().filter(|block| !block.is_empty()).collect(), ranked, samples }
    }

    /// The least value that at most `share` of the samples exceed.
    fn exceeded_by(&self, share: f64) -> u64 {
        // The nudge undoes the rounding in 1 - 0.9.
        let allowed = (share * self.samples as f64 + 1e-6) as u64;
        let at = self.ranked.partition_point(|&(_, up_to)| up_to <= allowed);
        self.ranked.get(at).or(self.ranked.last()).map_or(0, |&(value, _)| value)
    }

    pub fn quantile(&self, quantile: f64) -> u64 {
        self.exceeded_by(1.0 - quantile)
    }

    /// The standard error of the share of samples over `threshold`, relative to that share.
    fn relative_error(&self, threshold: u64) -> f64 {
        let count =
            |block: &Block, least| block.counts().filter(|it| it.0 >= least).map(|it| it.1 as f64).sum();
        let blocks =
            Vec::from_iter(self.blocks.iter().map(|block| [count(block, threshold + 1), count(block, 0)]));
        let [share, error] = mean_and_error(&blocks);
        error / share.max(1.0 / self.samples as f64)
    }

    /// Woodruff's interval: bounds on the share of slow samples, read back as latencies.
    /// `None` where the samples or the blocks are too few.
    pub fn bounds(&self, quantile: f64) -> Option<Bounds> {
        if self.blocks.len() < FEWEST_BLOCKS || self.samples < samples_needed(quantile) {
            return None;
        }
        let (share, estimate) = (1.0 - quantile, self.quantile(quantile));
        let expected = share * self.samples as f64;
        let if_independent = (quantile / expected).sqrt();
        // Bursts skew the share, so its margin is a factor: this is the factor's logarithm.
        let margin = student_t(self.blocks.len() - 1) * self.relative_error(estimate).max(if_independent);
        // A run that happened to miss the long bursts has a short tail and calm blocks. So the tail is also
        // carried on at its slope further in, and widened where the slow samples are few.
        let inner = (10.0 * share).min(0.5 + share / 2.0);
        let slope = (estimate - self.exceeded_by(inner)) as f64 / (inner / share).ln();
        let (fastest, inner_value) = (self.exceeded_by(1.0), self.exceeded_by(inner));
        let bunching = self.relative_error(inner_value).powi(2) * inner * self.samples as f64;
        let excess = (estimate - fastest) as f64;
        let burst = burst_behind(excess / fastest.max(1) as f64).max(bunching).min(LONGEST_BURST);
        let unseen = excess * burst / expected;
        let carried_on = estimate + (STEEPENING * slope * margin + unseen) as u64;
        let high = self.exceeded_by((share / margin.exp() - 1.0 / self.samples as f64).max(0.0));
        Some(Bounds { low: self.exceeded_by(share * margin.exp()), high: high.max(carried_on) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks_of(latencies: &[u64], count: usize) -> Vec<Block> {
        let block = |at: usize| &latencies[at * latencies.len() / count..(at + 1) * latencies.len() / count];
        (0..count).map(|at| block(at).iter().map(|&value| (value, 1)).collect()).collect()
    }

    #[test]
    fn constants_match_published_tables() {
        assert_eq!([0.9, 0.99, 0.999].map(samples_needed), [44, 459, 4603]);
        for (degrees, expected) in [(9, 2.821), (19, 2.539), (40, 2.423)] {
            assert!((student_t(degrees) / expected - 1.0).abs() < 0.005, "{degrees}");
        }
    }

    #[test]
    fn bunched_latencies_get_wider_bounds_than_the_same_ones_spread_out() {
        let bunched: Vec<u64> = (1..=20_000).collect();
        let spread: Vec<u64> = (0..20_000).map(|index| index % 1000 * 20 + index / 1000 + 1).collect();
        let [bunched, spread] = [bunched, spread].map(|values| {
            let blocks = blocks_of(&values, 20);
            assert_eq!(Tail::of(&blocks).quantile(0.99), 19_800);
            Tail::of(&blocks).bounds(0.99).unwrap()
        });
        assert!(bunched.low < spread.low && spread.low < 19_800);
        assert!(19_800 < spread.high && spread.high < bunched.high);
    }

    #[test]
    fn too_few_samples_or_blocks_give_no_bounds() {
        let bounds = |samples, blocks| Tail::of(&blocks_of(&vec![5; samples], blocks)).bounds(0.99);
        assert_eq!(bounds(459, 10), Some(Bounds { low: 5, high: 5 }));
        assert_eq!([bounds(458, 10), bounds(5000, 9), bounds(0, 10)], [None; 3]);
    }
}
