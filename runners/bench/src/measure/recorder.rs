//! The one recorder of both feeding paths.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use accelrig_ffi::{Slot, Stages};

use super::histogram::{Distribution, SharedHistogram, Writers};

#[derive(Default)]
pub struct Recorder {
    writers: Writers,
    pub latency: SharedHistogram,
    waiting: SharedHistogram,
    service: SharedHistogram,
    stage_sums_ns: [AtomicU64; 3],
    succeeded: AtomicU64,
    failed: AtomicU64,
    items: AtomicU64,
    last_finished_at: AtomicU64,
    batch_sums: [AtomicU64; 4],
}

/// Sums over the requests that the device ran. They are kept only if any can have padding.
#[derive(Clone, Copy, Debug, Default)]
pub struct BatchSums {
    pub count: u64,
    pub service_ns: u64,
    /// Of the anchor input.
    pub elements: u64,
    pub padding: u64,
}

/// How far a run had come when it was looked at.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub succeeded: u64,
    pub items: u64,
    pub last_finished_at: u64,
}

impl Progress {
    /// The nanoseconds from `began_at` to the last completion, and the items done by then.
    pub fn since(&self, began_at: u64) -> (u64, u64) {
        (self.last_finished_at.saturating_sub(began_at), self.items)
    }
}

/// Of the requests that succeeded. Latency is waiting plus service.
#[derive(Debug, Default)]
pub struct Figures {
    pub latency: Distribution,
    pub waiting: Distribution,
    pub service: Distribution,
    /// Copy in, compute and copy out; all zero on a device that does not time them apart.
    pub stage_sums_ns: [u64; 3],
    pub failed: u64,
    pub items: u64,
    /// From the first hand-over to the last completion.
    pub elapsed_ns: u64,
    pub batches: BatchSums,
}

impl Recorder {
    pub fn new(writers: Writers) -> Self {
        Self { writers, ..Self::default() }
    }

    pub fn record_failure(&self) {
        self.failed.fetch_add(1, Relaxed);
    }

    /// Records `items` of a slot that succeeded, whose clock started at `since`.
    #[inline]
    pub fn record_from(&self, since: u64, items: u64, slot: &Slot) {
        self.latency.record_as(self.writers, slot.finished_at.saturating_sub(since));
        self.waiting.record_as(self.writers, slot.started_at.saturating_sub(since));
        self.service.record_as(self.writers, slot.finished_at.saturating_sub(slot.started_at));
        if let Some(Stages { copy_in_ns, compute_ns, copy_out_ns }) = slot.stages {
            for (sum, time) in self.stage_sums_ns.iter().zip([copy_in_ns, compute_ns, copy_out_ns]) {
                sum.fetch_add(time, Relaxed);
            }
        }
        self.writers.add(&self.items, items);
        self.writers.raise(&self.last_finished_at, slot.finished_at);
        self.writers.add(&self.succeeded, 1);
    }

    pub fn record_batch(&self, slot: &Slot, anchor: usize) {
        let elements = slot.inputs.get(anchor).map_or(0, |input| input.len() as u64);
        let parts = [1, slot.finished_at.saturating_sub(slot.started_at), elements, slot.padding];
        self.batch_sums.iter().zip(parts).for_each(|(sum, part)| self.writers.add(sum, part));
    }

    pub fn progress(&self) -> Progress {
        Progress {
            succeeded: self.succeeded.load(Relaxed),
            items: self.items.load(Relaxed),
            last_finished_at: self.last_finished_at.load(Relaxed),
        }
    }

    pub fn latency(&self) -> Distribution {
        self.latency.snapshot()
    }

    pub fn figures(&self, began_at: u64) -> Figures {
        let [count, service_ns, elements, padding] = self.batch_sums.each_ref().map(|sum| sum.load(Relaxed));
        Figures {
            batches: BatchSums { count, service_ns, elements, padding },
            latency: self.latency(),
            waiting: self.waiting.snapshot(),
            service: self.service.snapshot(),
            stage_sums_ns: self.stage_sums_ns.each_ref().map(|sum| sum.load(Relaxed)),
            failed: self.failed.load(Relaxed),
            items: self.items.load(Relaxed),
            elapsed_ns: self.last_finished_at.load(Relaxed).saturating_sub(began_at),
        }
    }
}

impl Figures {
    /// Takes in a run that followed this one.
    pub fn add(&mut self, later: &Self) {
        self.latency.add(&later.latency);
        self.waiting.add(&later.waiting);
        self.service.add(&later.service);
        self.stage_sums_ns.iter_mut().zip(later.stage_sums_ns).for_each(|(sum, more)| *sum += more);
        self.batches.count += later.batches.count;
        self.batches.service_ns += later.batches.service_ns;
        self.batches.elements += later.batches.elements;
        self.batches.padding += later.batches.padding;
        self.failed += later.failed;
        self.items += later.items;
        self.elapsed_ns += later.elapsed_ns;
    }

    pub fn requests(&self) -> u64 {
        self.latency.count()
    }

    pub fn elapsed_s(&self) -> f64 {
        self.elapsed_ns as f64 / 1e9
    }

    /// The time a request for which one of `streams` was not executing, because the harness had not fed it.
    pub fn overhead_ns(&self, streams: usize) -> f64 {
        let available = self.elapsed_ns as f64 * (streams as f64).min(self.requests() as f64);
        (available - self.service.sum as f64).max(0.0) / self.requests() as f64
    }
}
