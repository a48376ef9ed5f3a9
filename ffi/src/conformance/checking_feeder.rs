//! A feeder that checks everything that a device does with its slots.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use accelrig_feeds::{Error, Result, Tensor};

use crate::{Device, Feeder, Slot, now_ns};

/// Inputs, and the outputs that they gave when run as the only request.
type Case = (Vec<Tensor>, Vec<Tensor>);

#[derive(Clone, Copy)]
pub struct Scenario {
    pub requests: u64,
    pub slots: usize,
    /// If not zero, only a waiting pull gets a request, and only after this long.
    pub pause: Duration,
    pub replaces_buffers: bool,
}

pub struct CheckingFeeder<'a> {
    cases: &'a [Case],
    scenario: Scenario,
    state: Mutex<State>,
    slot_returned: Condvar,
}

#[derive(Default)]
struct State {
    free: Vec<Box<Slot>>,
    issued: u64,
    /// When each request that the device holds was handed over.
    in_flight: HashMap<u64, u64>,
    fault: Option<Error>,
}

impl<'a> CheckingFeeder<'a> {
    pub fn run(device: &dyn Device, cases: &'a [Case], scenario: Scenario) -> Result<()> {
        let mut state = State::default();
        for index in 0..scenario.slots {
            let mut slot = Slot::new(index, cases[0].0.clone());
            device.bind(&mut slot)?;
            state.free.push(slot);
        }
        let checking_feeder =
            Self { cases, scenario, state: Mutex::new(state), slot_returned: Condvar::new() };
        device.serve(&checking_feeder);
        let mut state = checking_feeder.state();
        match (state.fault.take(), state.in_flight.len(), scenario.requests - state.issued) {
            (Some(fault), ..) => Err(fault),
            (None, 0, 0) => Ok(()),
            (None, 0, left) => {
                Err(Error::system(format!("the device stopped with {left} requests never pulled")))
            }
            (None, lost, _) => {
                Err(Error::system(format!("the device stopped with {lost} requests never completed")))
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Neighbouring requests, and one slot's successive requests, get different samples.
    fn case(&self, id: u64) -> &Case {
        &self.cases[(id + id / self.scenario.slots.max(2) as u64) as usize % self.cases.len()]
    }

    fn issue(&self, state: &mut State) -> Option<Box<Slot>> {
        let mut slot = state.free.pop_if(|_| state.issued < self.scenario.requests)?;
        slot.id = state.issued;
        state.issued += 1;
        let inputs = &self.case(slot.id).0;
        if self.scenario.replaces_buffers {
            slot.inputs = inputs.clone();
            slot.outputs = slot.outputs.clone();
        } else if let Err(error) =
            slot.inputs.iter_mut().zip(inputs).try_for_each(|(to, from)| to.copy_from(from))
        {
            state.fault.get_or_insert(error);
        }
        // So that a device which leaves an output untouched cannot pass on an earlier result.
        slot.outputs.iter_mut().for_each(|output| output.bytes_mut().fill(1));
        slot.handed_at = now_ns();
        state.in_flight.insert(slot.id, slot.handed_at);
        Some(slot)
    }

    fn check_slot(&self, slot: &Slot, handed_at: Option<u64>) -> std::result::Result<(), String> {
        let (inputs, outputs) = self.case(slot.id);
        let handed_at = handed_at.ok_or("it was completed twice, or never handed over")?;
        if let Some(error) = &slot.error {
            return Err(error.to_string());
        } else if ![handed_at, slot.started_at, slot.finished_at, now_ns()].is_sorted() {
            return Err("its timestamps are out of order".into());
        } else if slot.inputs != *inputs {
            return Err("the device changed its inputs".into());
        }
        // Some hardware sums in a different order from run to run.
        let own = relative_error(&slot.outputs, outputs);
        if own > 1e-2 || self.cases.iter().any(|(_, other)| relative_error(&slot.outputs, other) < own) {
            return Err("its outputs are not those that it gave alone".into());
        }
        Ok(())
    }
}

/// The largest difference over the largest value, in the worst tensor.
fn relative_error(found: &[Tensor], wanted: &[Tensor]) -> f64 {
    let of_pair = |(found, wanted): (&Tensor, &Tensor)| {
        if found == wanted {
            return 0.0;
        } else if (found.dtype(), found.shape()) != (wanted.dtype(), wanted.shape())
            || !found.dtype().is_float()
        {
            return f64::INFINITY;
        }
        let difference = |(a, b): (f64, f64)| match (a - b).abs() {
            _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
            nan if nan.is_nan() => f64::INFINITY,
            difference => difference,
        };
        let largest = wanted
            .values_f64()
            .map(f64::abs)
            .filter(|value| value.is_finite())
            .fold(f64::MIN_POSITIVE, f64::max);
        found.values_f64().zip(wanted.values_f64()).map(difference).fold(0.0, f64::max) / largest
    };
    let unpaired = if found.len() == wanted.len() { 0.0 } else { f64::INFINITY };
    found.iter().zip(wanted).map(of_pair).fold(unpaired, f64::max)
}

impl Feeder for CheckingFeeder<'_> {
    fn pull(&self) -> Option<Box<Slot>> {
        std::thread::sleep(self.scenario.pause);
        let must_wait = |state: &mut State| state.free.is_empty() && state.issued < self.scenario.requests;
        let mut state =
            self.slot_returned.wait_while(self.state(), must_wait).unwrap_or_else(PoisonError::into_inner);
        let slot = self.issue(&mut state);
        self.slot_returned.notify_all();
        slot
    }

    fn try_pull(&self) -> Option<Box<Slot>> {
        let slot = self.scenario.pause.is_zero().then(|| self.issue(&mut self.state()))?;
        self.slot_returned.notify_all();
        slot
    }

    fn complete(&self, slot: Box<Slot>) {
        let mut state = self.state();
        if let Err(cause) = self.check_slot(&slot, state.in_flight.remove(&slot.id)) {
            state.fault.get_or_insert(Error::system(format!("request {}: {cause}", slot.id)));
        }
        state.free.push(slot);
        self.slot_returned.notify_all();
    }
}
