//! Feeding by callbacks under open-loop load: the device's own thread waits for the next due time.

use accelrig_ffi::{Device, FedBy, Feeder, Inbox, Slot};
use crossbeam_channel::{Sender, bounded};

use super::phase::Phase;

struct Paced<'a> {
    phase: &'a Phase,
    /// Whether a pull means that a stream has just come free.
    pulls_when_free: bool,
    free: Inbox<Box<Slot>>,
    release: Sender<Box<Slot>>,
}

/// Returns the slots that came back.
pub fn drive(device: &dyn Device, phase: &Phase, slots: Vec<Box<Slot>>) -> Vec<Box<Slot>> {
    let (release, free) = bounded(slots.len());
    slots.into_iter().for_each(|slot| drop(release.send(slot)));
    let pulls_when_free = device.info().fed_by == FedBy::Adapter;
    let paced = Paced { phase, pulls_when_free, free: Inbox::new(free), release };
    device.serve(&paced);
    std::iter::from_fn(|| paced.free.try_receive()).collect()
}

impl Paced<'_> {
    #[inline]
    fn issue(&self, mut slot: Box<Slot>, may_wait: bool) -> Option<Box<Slot>> {
        let room_at = if self.pulls_when_free {
            self.phase.recorder.progress().last_finished_at
        } else {
            slot.finished_at
        };
        if self.phase.issue_when_due(&mut slot, room_at, may_wait) {
            return Some(slot);
        }
        drop(self.release.send(slot));
        None
    }
}

impl Feeder for Paced<'_> {
    fn pull(&self) -> Option<Box<Slot>> {
        self.issue(self.free.receive()?, true)
    }

    fn try_pull(&self) -> Option<Box<Slot>> {
        self.issue(self.free.try_receive()?, false)
    }

    fn complete(&self, slot: Box<Slot>) {
        self.phase.record(&slot);
        // The channel has room for every slot.
        drop(self.release.send(slot));
    }
}
