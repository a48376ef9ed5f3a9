//! A first-come, first-served queue on a virtual clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::load::{Batcher, Batching, Load, Schedule, Ticket};

/// What a request finds. A device that has idled is cold, and one with other requests shares itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Idle,
    Shared,
    Queued,
}

pub struct Streams {
    free_at: BinaryHeap<Reverse<u64>>,
    all_free_at: u64,
}

impl Streams {
    pub fn new(count: usize) -> Self {
        Self { free_at: vec![Reverse(0); count].into(), all_free_at: 0 }
    }

    /// When a request that is ready at `ready_ns` gets a stream.
    #[inline]
    pub fn begin(&self, ready_ns: u64) -> (u64, State) {
        match self.free_at.peek() {
            Some(&Reverse(free_ns)) if free_ns > ready_ns => (free_ns, State::Queued),
            _ => (ready_ns, if self.all_free_at > ready_ns { State::Shared } else { State::Idle }),
        }
    }

    #[inline]
    pub fn finish(&mut self, done_ns: u64) {
        if let Some(mut first) = self.free_at.peek_mut() {
            first.0 = done_ns;
        }
        self.all_free_at = self.all_free_at.max(done_ns);
    }
}

pub fn first_of(load: &Load, count: u64) -> Schedule {
    Box::new(load.schedule().take(count as usize))
}

/// The latency of each arrival of `schedule`, and when the last is done. `occupancy_ns` says for how long a
/// request takes its stream, from when it is ready and when it begins.
pub fn simulate(
    schedule: Schedule,
    load: &Load,
    streams: usize,
    mut occupancy_ns: impl FnMut(Ticket, State, [u64; 2]) -> u64,
) -> (Vec<u64>, u64) {
    let mut latencies = Vec::with_capacity(schedule.size_hint().0);
    let mut batcher = Batcher::new(schedule, load.batching.unwrap_or(Batching::NONE));
    let (mut streams, mut request) = (Streams::new(streams), 0);
    while let Some(ready_ns) = batcher.ready_at() {
        let ((began_ns, state), first) = (streams.begin(ready_ns), batcher.taken);
        let dues = batcher.take(began_ns);
        let ticket = Ticket { round: load.round, request, first, count: dues.len() };
        let done_ns = began_ns.saturating_add(occupancy_ns(ticket, state, [ready_ns, began_ns]));
        latencies.extend(dues.map(|due| done_ns - due));
        streams.finish(done_ns);
        request += 1;
    }
    (latencies, streams.all_free_at)
}

/// Reorders `values`. Gives the default if there are none.
pub fn quantile_of<T: Copy + Default + PartialOrd>(values: &mut [T], quantile: f64) -> T {
    match ((quantile * values.len() as f64 - 1e-6).ceil() as usize).checked_sub(1) {
        Some(rank) => {
            *values
                .select_nth_unstable_by(rank, |a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal))
                .1
        }
        None => T::default(),
    }
}

pub fn count_over(latencies: &[u64], limit_ns: u64) -> f64 {
    latencies.iter().filter(|&&latency| latency > limit_ns).count() as f64
}

pub fn share_over(latencies: &[u64], limit_ns: u64) -> f64 {
    count_over(latencies, limit_ns) / latencies.len().max(1) as f64
}
