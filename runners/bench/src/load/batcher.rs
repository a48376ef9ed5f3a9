//! Forms batches from single arrivals, as a server does.

use std::collections::VecDeque;

use super::Schedule;

#[derive(Clone, Copy, Debug)]
pub struct Batching {
    pub size: usize,
    /// How long the oldest arrival waits for company.
    pub delay_ns: u64,
}

impl Batching {
    pub const NONE: Self = Self { size: 1, delay_ns: 0 };
}

pub struct Batcher {
    schedule: std::iter::Fuse<Schedule>,
    batching: Batching,
    /// The next batch's worth of due times, some of which may lie in the future.
    upcoming: VecDeque<u64>,
    /// The arrivals that have left.
    pub taken: u64,
}

impl Batcher {
    pub fn new(schedule: Schedule, batching: Batching) -> Self {
        Self {
            schedule: schedule.fuse(),
            batching,
            upcoming: VecDeque::with_capacity(batching.size),
            taken: 0,
        }
    }

    /// When the next batch is full or has waited long enough; `None` at the end of the schedule.
    #[inline]
    pub fn ready_at(&mut self) -> Option<u64> {
        while self.upcoming.len() < self.batching.size
            && let Some(due) = self.schedule.next()
        {
            self.upcoming.push_back(due);
        }
        let overdue_at = self.upcoming.front()?.saturating_add(self.batching.delay_ns);
        Some(self.upcoming.get(self.batching.size - 1).map_or(overdue_at, |&full_at| full_at.min(overdue_at)))
    }

    /// The due times of the batch that leaves at `now`. A busy device makes it late, and so fuller.
    #[inline]
    pub fn take(&mut self, now: u64) -> impl ExactSizeIterator<Item = u64> {
        let arrived = self.upcoming.partition_point(|&due| due <= now);
        self.taken += arrived as u64;
        self.upcoming.drain(..arrived)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_leaves_when_full_or_overdue_and_fills_while_the_device_is_busy() {
        let dues = [0, 1, 2, 10, 12, 30, 40, 41, 42, 90];
        let mut batcher = Batcher::new(Box::new(dues.into_iter()), Batching { size: 3, delay_ns: 5 });
        let mut next = |free_at: u64| {
            let now = batcher.ready_at()?.max(free_at);
            Some((now, batcher.take(now).collect::<Vec<_>>()))
        };
        assert_eq!(next(0), Some((2, vec![0, 1, 2])));
        assert_eq!(next(0), Some((15, vec![10, 12])));
        assert_eq!(next(50), Some((50, vec![30, 40, 41])));
        assert_eq!(next(60), Some((60, vec![42])));
        assert_eq!(next(0), Some((95, vec![90])));
        assert_eq!(next(0), None);
    }
}
