//! Gives the device interface to a runtime that only has a blocking call.

use std::sync::{Barrier, Mutex, OnceLock, PoisonError};
use std::thread::Builder;

use accelrig_feeds::{Error, Result, Tensor};

use crate::device::run_copies;
use crate::{Device, DeviceInfo, Feeder, Kernel, Slot, now_ns};

pub(crate) trait Blocking: Send + Sync {
    fn bind(&self, slot: &mut Slot) -> Result<()>;

    /// Returns when the outputs are readable. A stream is used by one thread at a time.
    fn execute(&self, stream: usize, slot: &mut Slot) -> Result<()>;

    /// One request with no slot. `None` if the runtime cannot read inputs in place.
    fn run_borrowed(&self, _inputs: &[&Tensor]) -> Option<Result<Vec<Tensor>>> {
        None
    }

    /// As [`Device::abort`].
    fn abort(&self) {}

    /// As [`Device::kernels`].
    fn kernels(&self, _runs: usize) -> Result<Vec<Kernel>> {
        Ok(Vec::new())
    }
}

/// Runs one request at a time across all models that share `run_lock`, for runtimes that crash otherwise.
pub(crate) struct Exclusive<B> {
    pub run_lock: &'static Mutex<()>,
    pub runtime: B,
}

impl<B: Blocking> Blocking for Exclusive<B> {
    fn bind(&self, slot: &mut Slot) -> Result<()> {
        self.runtime.bind(slot)
    }

    fn execute(&self, stream: usize, slot: &mut Slot) -> Result<()> {
        let _guard = self.run_lock.lock().unwrap_or_else(PoisonError::into_inner);
        self.runtime.execute(stream, slot)
    }

    fn abort(&self) {
        self.runtime.abort();
    }

    fn kernels(&self, runs: usize) -> Result<Vec<Kernel>> {
        self.runtime.kernels(runs)
    }
}

/// A device that runs one worker thread for each stream.
pub(crate) struct Workers<B> {
    pub info: DeviceInfo,
    pub runtime: B,
}

impl<B: Blocking> Workers<B> {
    fn work(&self, stream: usize, feeder: &dyn Feeder) {
        while let Some(mut slot) = feeder.pull() {
            slot.started_at = now_ns();
            let result = self.runtime.execute(stream, &mut slot);
            slot.finished_at = now_ns();
            slot.error = result.err();
            feeder.complete(slot);
        }
    }
}

impl<B: Blocking> Device for Workers<B> {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn bind(&self, slot: &mut Slot) -> Result<()> {
        self.runtime.bind(slot)
    }

    fn run_borrowed(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        self.runtime.run_borrowed(inputs).unwrap_or_else(|| run_copies(self, inputs))
    }

    fn abort(&self) {
        self.runtime.abort();
    }

    fn kernels(&self, runs: usize) -> Result<Vec<Kernel>> {
        self.runtime.kernels(runs)
    }

    fn serve(&self, feeder: &dyn Feeder) {
        // The first pull starts the clock, so no worker pulls before all exist.
        let all_started = Barrier::new(self.info.streams);
        let can_start = OnceLock::new();
        let work = |stream| {
            if *can_start.wait() {
                all_started.wait();
                self.work(stream, feeder);
            }
        };
        std::thread::scope(|scope| {
            let spawn = |stream| Builder::new().spawn_scoped(scope, move || work(stream)).map(drop);
            let spawned = (1..self.info.streams).try_for_each(spawn);
            can_start.get_or_init(|| spawned.is_ok());
            let Err(cause) = spawned else { return work(0) };
            let error =
                Error::system(format!("cannot start a thread for each stream: {cause}; lower --streams"));
            while let Some(mut slot) = feeder.pull() {
                (slot.started_at, slot.finished_at, slot.error) = (now_ns(), now_ns(), Some(error.clone()));
                feeder.complete(slot);
            }
        });
    }
}
