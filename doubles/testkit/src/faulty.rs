//! A device that doubles its float32 input, and misbehaves on request.

use std::time::Duration;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::{Device, DeviceInfo, Feeder, Slot, now_ns};

/// The numbers are request ids.
#[derive(Clone, Copy, Debug)]
pub enum Flaw {
    /// Completes whatever it holds in reverse order, which is allowed.
    Reorders,
    Stalls(u64, Duration),
    Fails(u64),
    Drops(u64),
    /// Exchanges this request's output with that of another in flight.
    Swaps(u64),
    /// Leaves this request's output as it was.
    Skips(u64),
    Backdates(u64),
}

pub struct Faulty {
    info: DeviceInfo,
    flaw: Flaw,
}

impl Faulty {
    pub fn new(flaw: Flaw) -> Self {
        Self { info: DeviceInfo::new("faulty", "test", 1), flaw }
    }

    fn execute(&self, slot: &mut Slot) {
        slot.started_at = now_ns();
        slot.error = None;
        match self.flaw {
            Flaw::Stalls(id, time) if id == slot.id => std::thread::sleep(time),
            Flaw::Fails(id) if id == slot.id => slot.error = Some(Error::system("planted failure")),
            Flaw::Backdates(id) if id == slot.id => slot.started_at = 0,
            _ => {}
        }
        if !matches!(self.flaw, Flaw::Skips(id) if id == slot.id) {
            slot.outputs[0].copy_from(&slot.inputs[0]).unwrap();
            slot.outputs[0].as_slice_mut::<f32>().unwrap().iter_mut().for_each(|value| *value *= 2.0);
        }
        slot.finished_at = now_ns();
    }
}

impl Device for Faulty {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn bind(&self, slot: &mut Slot) -> Result<()> {
        slot.outputs = vec![slot.inputs[0].clone()];
        Ok(())
    }

    fn serve(&self, feeder: &dyn Feeder) {
        while let Some(first) = feeder.pull() {
            let mut held: Vec<_> =
                [first].into_iter().chain(std::iter::from_fn(|| feeder.try_pull())).collect();
            let swapped = held.iter().position(|slot| matches!(self.flaw, Flaw::Swaps(id) if id == slot.id));
            if swapped.is_some() && held.len() == 1 {
                held.extend(feeder.pull());
            }
            held.iter_mut().rev().for_each(|slot| self.execute(slot));
            if let Some(at) = swapped {
                let partner = (at + 1) % held.len();
                let [one, other] = held.get_disjoint_mut([at, partner]).unwrap();
                std::mem::swap(&mut one.outputs, &mut other.outputs);
            }
            held.retain(|slot| !matches!(self.flaw, Flaw::Drops(id) if id == slot.id));
            held.into_iter().rev().for_each(|slot| feeder.complete(slot));
        }
    }
}
