//! An ideal queue on a virtual clock. It aims the search and can rule a rate out, but confirms none.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::calibration::Calibration;
use crate::gate::Slo;
use crate::load::{Batcher, Batching, Load};

/// The limit's percentile over the first `count` arrivals, on a device that steadily serves `peak` a second.
pub fn ideal_latency(load: &Load, count: u64, slo: Slo, calibration: &Calibration, peak: f64) -> u64 {
    let service_ns = (1e9 * calibration.width() as f64 / peak) as u64;
    quantile_of(&mut simulate(load, count, calibration.streams, |_| service_ns).0, slo.quantile())
}

/// The latency of each of the first `count` arrivals, and when the last is done. `service_ns` is told when
/// each request starts.
pub fn simulate(
    load: &Load,
    count: u64,
    streams: usize,
    mut service_ns: impl FnMut(u64) -> u64,
) -> (Vec<u64>, u64) {
    let schedule = Box::new(load.schedule().take(count as usize));
    let mut batcher = Batcher::new(schedule, load.batching.unwrap_or(Batching::NONE));
    let mut free_at = BinaryHeap::from(vec![Reverse(0); streams]);
    let (mut latencies, mut end) = (Vec::with_capacity(count as usize), 0);
    while let Some((ready_at, mut stream)) = batcher.ready_at().zip(free_at.peek_mut()) {
        let start = ready_at.max(stream.0);
        let done = start + service_ns(start);
        latencies.extend(batcher.take(start).map(|due| done - due));
        (stream.0, end) = (done, end.max(done));
    }
    (latencies, end)
}

/// Reorders `values`. Gives 0 if there are none.
pub fn quantile_of(values: &mut [u64], quantile: f64) -> u64 {
    match ((quantile * values.len() as f64 - 1e-6).ceil() as usize).checked_sub(1) {
        Some(rank) => *values.select_nth_unstable(rank).1,
        None => 0,
    }
}
