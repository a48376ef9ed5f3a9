//! Feeding by queues: a producer fills slots, channels carry them to the device and back, a collector records.

use std::sync::Once;

use accelrig_ffi::{Device, Feeder, Inbox, Slot};
use crossbeam_channel::{Sender, bounded};

use super::phase::Phase;
use super::{Ending, Sink};

struct Queues {
    work: Inbox<Box<Slot>>,
    done: Sender<Box<Slot>>,
    /// The producer waits for the device's first pull, so that the device's start-up is not timed.
    first_pull: Once,
    device_ready: Sender<()>,
}

/// Returns the slots that came back.
pub fn drive(
    device: &dyn Device,
    phase: &Phase,
    slots: Vec<Box<Slot>>,
    sink: Option<Sink>,
) -> Vec<Box<Slot>> {
    // Each channel has room for every slot, so no send ever waits.
    let count = slots.len();
    let ((to_device, work), (done, from_device), (release, free)) =
        (bounded(count), bounded(count), bounded(count));
    let [work, from_device, free] = [work, from_device, free].map(Inbox::new);
    let (device_ready, start) = bounded(1);
    slots.into_iter().for_each(|slot| drop(release.send(slot)));

    let unused = std::thread::scope(|scope| {
        let free = &free;
        let producer = scope.spawn(move || start.recv().ok().and_then(|()| produce(phase, free, &to_device)));
        scope.spawn(move || {
            collect(phase, &from_device, &release, sink.map(|sink| InOrder::new(sink, count)))
        });
        device.serve(&Queues { work, done, first_pull: Once::new(), device_ready });
        producer.join().ok().flatten()
    });
    std::iter::from_fn(|| free.try_receive()).chain(unused).collect()
}

/// Returns the slot for which there was no request left.
fn produce(phase: &Phase, free: &Inbox<Box<Slot>>, to_device: &Sender<Box<Slot>>) -> Option<Box<Slot>> {
    while let Some(mut slot) = free.receive() {
        let room_at = slot.finished_at;
        let issued = match phase.pacer {
            None => phase.issue(&mut slot, None),
            Some(_) => phase.issue_when_due(&mut slot, room_at, true),
        };
        if !issued {
            return Some(slot);
        }
        to_device.send(slot).ok()?;
    }
    None
}

fn collect(
    phase: &Phase,
    from_device: &Inbox<Box<Slot>>,
    release: &Sender<Box<Slot>>,
    mut order: Option<InOrder>,
) {
    while let Some(slot) = from_device.receive() {
        phase.record(&slot);
        match &mut order {
            Some(order) => order.accept(slot, phase, release),
            None => drop(release.send(slot)),
        }
    }
}

/// Holds back slots that finish early. They stay out of use meanwhile, which bounds the memory.
struct InOrder {
    sink: Sink,
    next_id: u64,
    early: Vec<Option<Box<Slot>>>,
    /// After a failure the order has a gap, so nothing more goes to the sink.
    broken: bool,
}

impl InOrder {
    fn new(sink: Sink, slots: usize) -> Self {
        Self { sink, next_id: 0, early: (0..slots).map(|_| None).collect(), broken: false }
    }

    fn accept(&mut self, slot: Box<Slot>, phase: &Phase, release: &Sender<Box<Slot>>) {
        let window = self.early.len() as u64;
        let place = (slot.id % window) as usize;
        self.early[place] = Some(slot);
        while let Some(slot) = self.early[(self.next_id % window) as usize].take() {
            self.broken |= slot.error.is_some();
            if !self.broken
                && let Err(error) = (self.sink)(&slot)
            {
                phase.end(Ending::Aborted(error));
                self.broken = true;
            }
            self.next_id += 1;
            drop(release.send(slot));
        }
    }
}

impl Queues {
    #[inline]
    fn announce(&self) {
        self.first_pull.call_once(|| self.device_ready.send(()).unwrap_or_default());
    }
}

impl Feeder for Queues {
    fn pull(&self) -> Option<Box<Slot>> {
        self.announce();
        self.work.receive()
    }

    fn try_pull(&self) -> Option<Box<Slot>> {
        self.announce();
        self.work.try_receive()
    }

    fn complete(&self, slot: Box<Slot>) {
        drop(self.done.send(slot));
    }
}
