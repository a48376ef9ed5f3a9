//! Carries slots to the session and back.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use accelrig_feeds::{DType, Error, Result, Tensor};

use super::executable::Executable;
use super::session::Session;
use super::shim::TensorDescription;
use crate::{Device, DeviceInfo, Feeder, Model, Slot, now_ns};

/// An anchor, and where its data is in a slot.
struct Port {
    name: String,
    dtype: DType,
    shape: Vec<usize>,
    /// `None` for an output that the caller does not want.
    place: Option<usize>,
    /// The type that an output is returned in.
    returned: DType,
}

/// The ports, in the shim's order.
pub struct Layout {
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    returned_count: usize,
}

impl Layout {
    pub fn new(model: &Model, executable: &Executable) -> Result<Self> {
        let ports = |kind: &str, specs: &[accelrig_feeds::TensorSpec], anchors: &[TensorDescription]| {
            let port = |anchor: &TensorDescription| {
                let place = specs.iter().position(|spec| spec.name == anchor.name);
                let stated = place.map(|place| &specs[place]).filter(|spec| spec.fixed_shape().is_some());
                let returned = stated.map_or(anchor.dtype, |spec| spec.dtype);
                Port {
                    name: anchor.name.clone(),
                    dtype: anchor.dtype,
                    shape: anchor.shape.clone(),
                    place,
                    returned,
                }
            };
            let ports: Vec<_> = anchors.iter().map(port).collect();
            match (0..specs.len()).find(|&place| ports.iter().all(|port| port.place != Some(place))) {
                None => Ok(ports),
                Some(place) => {
                    let names: Vec<_> = anchors.iter().map(|anchor| &anchor.name).collect();
                    let name = &specs[place].name;
                    Err(Error::input(format!("the executable has no {kind} {name:?}; it has {names:?}")))
                }
            }
        };
        let inputs = ports("input", &model.inputs, &executable.inputs)?;
        if let Some(unfed) = inputs.iter().find(|port| port.place.is_none()) {
            return Err(Error::input(format!("the executable's input {:?} has no data", unfed.name)));
        }
        let outputs = ports("output", &model.outputs, &executable.outputs)?;
        Ok(Self { inputs, outputs, returned_count: model.outputs.len() })
    }

    fn check_inputs(&self, inputs: &[Tensor]) -> Result<()> {
        if inputs.len() != self.inputs.len() {
            return Err(Error::input(format!(
                "the model takes {} inputs, not {}",
                self.inputs.len(),
                inputs.len()
            )));
        }
        for (port, given) in self.inputs.iter().filter_map(|port| Some((port, inputs[port.place?].shape()))) {
            if given != port.shape {
                let Port { name, shape, .. } = port;
                return Err(Error::input(format!(
                    "input {name:?} is {given:?}, but the IPU runs only {shape:?}"
                )));
            }
        }
        Ok(())
    }
}

/// A slot's buffers for the anchors whose type differs from its own, and the addresses last submitted.
struct Binding {
    staged_inputs: Vec<Tensor>,
    staged_outputs: Vec<Tensor>,
    inputs: Vec<*const c_void>,
    outputs: Vec<*mut c_void>,
    /// The device has been given the addresses, and has not finished with them.
    is_lent: bool,
}

// SAFETY: the addresses are of tensors that travel in the same slot.
unsafe impl Send for Binding {}

/// Pulled slots in the order of their submission, which is the order in which they finish.
struct Pending {
    slots: VecDeque<Box<Slot>>,
    is_pulling: bool,
}

pub struct Ipu {
    info: DeviceInfo,
    layout: Layout,
    session: Session,
    pending: Mutex<Pending>,
    arrival: Condvar,
}

impl Ipu {
    pub fn new(info: DeviceInfo, layout: Layout, session: Session, inflight: usize) -> Self {
        let pending = Mutex::new(Pending { slots: VecDeque::with_capacity(inflight), is_pulling: false });
        Self { info, layout, session, pending, arrival: Condvar::new() }
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Converts the inputs that need it, and notes every buffer's address.
    fn prepare(&self, slot: &mut Slot) -> Result<()> {
        self.layout.check_inputs(&slot.inputs)?;
        slot.outputs.resize_with(self.layout.returned_count, || Tensor::empty(DType::F32));
        let (binding, inputs, outputs) = slot.parts::<Binding>()?;
        binding.staged_inputs.resize_with(self.layout.inputs.len(), || Tensor::empty(DType::F32));
        binding.staged_outputs.resize_with(self.layout.outputs.len(), || Tensor::empty(DType::F32));
        binding.inputs.clear();
        binding.outputs.clear();
        for (port, staged) in self.layout.inputs.iter().zip(&mut binding.staged_inputs) {
            let mut buffer = &inputs[port.place.unwrap_or_default()];
            if buffer.dtype() != port.dtype {
                let subject = || format!("the IPU takes input {:?} as {}", port.name, port.dtype);
                buffer.cast_into(port.dtype, staged).map_err(|error| error.context(subject()))?;
                buffer = staged;
            }
            binding.inputs.push(buffer.bytes().as_ptr().cast());
        }
        for (port, staged) in self.layout.outputs.iter().zip(&mut binding.staged_outputs) {
            if let Some(place) = port.place {
                outputs[place].reset(port.returned, &port.shape)?;
            }
            let buffer = match port.place {
                Some(place) if port.returned == port.dtype => &mut outputs[place],
                _ => staged.reset(port.dtype, &port.shape).map(|()| staged)?,
            };
            binding.outputs.push(buffer.bytes_mut().as_mut_ptr().cast());
        }
        Ok(())
    }

    fn submit(&self, mut slot: Box<Slot>) {
        slot.started_at = now_ns();
        let prepared = self.prepare(&mut slot);
        let mut pending = self.pending();
        let submitted = prepared.and_then(|()| {
            let (binding, ..) = slot.parts::<Binding>()?;
            binding.is_lent = true;
            // SAFETY: the lock makes this the only caller. `prepare` sized the buffers, and the slot stays
            // in `pending` until it is collected or its buffers are retired.
            unsafe { self.session.submit(&binding.inputs, &binding.outputs) }
        });
        slot.error = submitted.err();
        pending.slots.push_back(slot);
        drop(pending);
        self.arrival.notify_one();
    }

    /// Waits for the outputs, and returns when they became readable in the caller's types.
    fn finish(&self, slot: &mut Slot) -> Result<u64> {
        let mut finished_at = self.session.collect()?;
        let (binding, _, outputs) = slot.parts::<Binding>()?;
        binding.is_lent = false;
        for (port, staged) in self.layout.outputs.iter().zip(&binding.staged_outputs) {
            if let Some(place) = port.place.filter(|_| port.returned != port.dtype) {
                let converted = staged.cast_into(port.returned, &mut outputs[place]);
                converted.map_err(|error| error.context(format!("output {:?}", port.name)))?;
                finished_at = now_ns();
            }
        }
        Ok(finished_at)
    }

    /// Gives a failed slot new buffers if the device may yet use its old ones.
    fn reclaim(&self, slot: &mut Slot) {
        let Ok((binding, inputs, outputs)) = slot.parts::<Binding>() else { return };
        if !std::mem::take(&mut binding.is_lent) {
            return;
        }
        for input in inputs {
            self.session.retire(std::mem::replace(input, input.clone()));
        }
        for buffer in outputs.iter_mut().chain(&mut binding.staged_inputs).chain(&mut binding.staged_outputs)
        {
            self.session.retire(std::mem::replace(buffer, Tensor::empty(buffer.dtype())));
        }
    }

    fn next_pending(&self) -> Option<Box<Slot>> {
        let is_idle = |pending: &mut Pending| pending.slots.is_empty() && pending.is_pulling;
        self.arrival
            .wait_while(self.pending(), is_idle)
            .unwrap_or_else(PoisonError::into_inner)
            .slots
            .pop_front()
    }

    fn confirm(&self, feeder: &dyn Feeder) {
        // The runtime does not tell when a request starts: it is when it was submitted or the last one ended.
        let mut free_at = 0;
        while let Some(mut slot) = self.next_pending() {
            slot.finished_at = match slot.error.take().map_or_else(|| self.finish(&mut slot), Err) {
                Ok(finished_at) => finished_at,
                Err(error) => {
                    self.reclaim(&mut slot);
                    slot.error = Some(error);
                    now_ns()
                }
            };
            slot.started_at = slot.started_at.max(free_at).min(slot.finished_at);
            free_at = slot.finished_at;
            feeder.complete(slot);
            if let Some(next) = feeder.try_pull() {
                self.submit(next);
            }
        }
    }
}

impl Device for Ipu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn bind(&self, slot: &mut Slot) -> Result<()> {
        let (staged_inputs, staged_outputs, inputs, outputs) = Default::default();
        slot.attach(Binding { staged_inputs, staged_outputs, inputs, outputs, is_lent: false }, Vec::new());
        self.prepare(slot)
    }

    fn serve(&self, feeder: &dyn Feeder) {
        self.pending().is_pulling = true;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while let Some(slot) = feeder.pull() {
                    self.submit(slot);
                }
                self.pending().is_pulling = false;
                self.arrival.notify_one();
            });
            self.confirm(feeder);
        });
    }
}
