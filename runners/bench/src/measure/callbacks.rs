//! Feeding by callbacks: the device's own thread records a finished request and fills the next.

use std::sync::Once;

use accelrig_ffi::{Device, FedBy, Feeder, Slot};
use crossbeam_queue::ArrayQueue;

use super::phase::Phase;

struct Callbacks<'a> {
    phase: &'a Phase,
    /// Whether `complete` follows the device's last reading of the clock with no change of thread.
    completes_at_once: bool,
    /// The first requests are handed over only when the device asks, so that its start-up is not timed.
    primed: Once,
    /// Handed over, and waiting for a free stream.
    ready: ArrayQueue<Box<Slot>>,
    idle: ArrayQueue<Box<Slot>>,
}

/// Returns the slots that came back.
pub fn drive(device: &dyn Device, phase: &Phase, slots: Vec<Box<Slot>>) -> Vec<Box<Slot>> {
    let queue = || ArrayQueue::new(slots.len());
    let completes_at_once = device.info().fed_by == FedBy::Adapter;
    let callbacks =
        Callbacks { phase, completes_at_once, primed: Once::new(), ready: queue(), idle: queue() };
    for slot in slots {
        callbacks.idle.force_push(slot);
    }
    device.serve(&callbacks);
    callbacks.idle.into_iter().collect()
}

impl Callbacks<'_> {
    #[inline]
    fn refill(&self, mut slot: Box<Slot>, just_now: Option<u64>) {
        let queue = if self.phase.issue(&mut slot, just_now) { &self.ready } else { &self.idle };
        // Either queue has room for every slot.
        let _ = queue.push(slot);
    }
}

impl Feeder for Callbacks<'_> {
    fn pull(&self) -> Option<Box<Slot>> {
        self.try_pull()
    }

    #[inline]
    fn try_pull(&self) -> Option<Box<Slot>> {
        self.primed.call_once(|| {
            let idle = std::iter::from_fn(|| self.idle.pop()).take(self.idle.len());
            idle.for_each(|slot| self.refill(slot, None));
        });
        self.ready.pop()
    }

    fn complete(&self, slot: Box<Slot>) {
        self.phase.record(&slot);
        let just_now = self.completes_at_once.then_some(slot.finished_at);
        self.refill(slot, just_now);
    }
}
