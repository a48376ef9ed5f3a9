//! Cuts a run of unknown length into 20 to 40 blocks, for the confidence bounds.

use super::histogram::SharedHistogram;
use crate::confidence::{Block, joined};

const MOST_BLOCKS: usize = 40;

#[derive(Default)]
pub struct Blocks {
    closed: Vec<Block>,
    /// For each, the time of its last completion and the items done by then.
    ends: Vec<(u64, u64)>,
    /// Each step's count when the last block was closed.
    seen: Vec<u64>,
    doublings: u32,
    ticks: u64,
}

impl Blocks {
    pub fn tick(&mut self, latency: &SharedHistogram, end: (u64, u64)) {
        self.ticks += 1;
        if self.ticks.is_multiple_of(1 << self.doublings) {
            self.closed.push(latency.counts_beyond(&mut self.seen));
            self.ends.push(end);
        }
        if self.closed.len() == MOST_BLOCKS {
            self.closed = self.closed.chunks(2).map(|pair| Block::from_iter(joined(pair))).collect();
            self.ends = self.ends.chunks(2).map(|pair| pair[1]).collect();
            self.doublings += 1;
        }
    }

    pub fn finish(mut self, latency: &SharedHistogram, end: (u64, u64)) -> (Vec<Block>, Vec<(u64, u64)>) {
        self.closed.push(latency.counts_beyond(&mut self.seen));
        self.ends.push(end);
        (self.closed, self.ends)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_stay_few_and_hold_every_sample_in_order() {
        let (mut blocks, latency) = (Blocks::default(), SharedHistogram::default());
        for tick in 0..1000 {
            latency.record(tick / 2);
            blocks.tick(&latency, (tick, 0));
        }
        let (blocks, ends) = blocks.finish(&latency, (1000, 0));
        assert_eq!((ends.len(), ends[0].0, ends[30].0), (32, 31, 991));
        assert_eq!(blocks.len(), 32);
        assert!(blocks.iter().flat_map(Block::counts).eq((0..500).map(|value| (value, 2))));
    }
}
