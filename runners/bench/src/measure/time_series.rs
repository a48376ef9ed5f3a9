//! Latency and throughput over the course of a run, from the blocks that the watcher cuts anyway.

use serde::{Deserialize, Serialize};

use crate::confidence::Block;

/// From one completion to a later one, so that its rate is exact even with few requests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimeSlice {
    pub start_s: f64,
    pub end_s: f64,
    pub requests: u64,
    pub items_per_sec: f64,
    pub p50_ns: u64,
    pub max_ns: u64,
}

impl TimeSlice {
    pub(super) fn later_by(self, seconds: f64) -> Self {
        Self { start_s: self.start_s + seconds, end_s: self.end_s + seconds, ..self }
    }
}

/// `ends` has, for each block, the nanoseconds from the start to its last completion, and the items done by then.
pub(super) fn slices(blocks: &[Block], ends: &[(u64, u64)], slowest_ns: u64) -> Vec<TimeSlice> {
    let last_ns = ends.last().map_or(0, |end| end.0);
    let (mut slices, mut start, mut latencies) = (Vec::new(), (0, 0), Vec::new());
    for (index, (block, &end)) in blocks.iter().zip(ends).enumerate() {
        latencies.extend(block.counts());
        let length_ns = end.0.saturating_sub(start.0);
        // The run may end just after a cut, and the rate of such a sliver would be noise.
        let is_last_short =
            last_ns.saturating_sub(end.0) < length_ns / 2 || blocks[blocks.len() - 1].is_empty();
        let leaves_sliver = index + 2 == blocks.len() && is_last_short;
        if latencies.is_empty() || length_ns == 0 || leaves_sliver {
            continue;
        }
        latencies.sort_unstable();
        let (requests, mut seen) = (latencies.iter().map(|it| it.1).sum::<u64>(), 0);
        let middle = latencies.iter().find(|it| {
            seen += it.1;
            2 * seen >= requests
        });
        // Blocks round up.
        let [p50_ns, max_ns] = [middle, latencies.last()].map(|it| it.map_or(0, |it| it.0.min(slowest_ns)));
        let items_per_sec = end.1.saturating_sub(start.1) as f64 * 1e9 / length_ns as f64;
        let [start_s, end_s] = [start.0, end.0].map(|time| time as f64 / 1e9);
        slices.push(TimeSlice { start_s, end_s, requests, items_per_sec, p50_ns, max_ns });
        start = end;
        latencies.clear();
    }
    slices
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn a_stall_lengthens_its_slice_and_a_last_sliver_joins_the_one_before() {
        let blocks = [vec![(10, 3), (20, 1)], vec![], vec![(900, 1)], vec![(10, 2), (30, 1)], vec![(40, 2)]];
        let ends = [(SECOND, 8), (SECOND, 8), (3 * SECOND, 10), (4 * SECOND, 16), (17 * SECOND / 4, 20)];
        let figures =
            |it: &TimeSlice| (it.start_s, it.end_s, it.requests, it.items_per_sec, it.p50_ns, it.max_ns);
        assert_eq!(
            Vec::from_iter(slices(&blocks.map(Block::from_iter), &ends, 899).iter().map(figures)),
            [(0.0, 1.0, 4, 8.0, 10, 20), (1.0, 3.0, 1, 1.0, 899, 899), (3.0, 4.25, 5, 8.0, 30, 40)]
        );
    }
}
