//! Every call into a runtime goes through here, so that a job can give up on one that hangs.

mod device;
mod limits;
mod worker;

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::{DeviceSpec, LoadOptions};

use crate::observer::{Observer, Silent};
use crate::sync::lock;
pub use device::WatchedDevice;
pub use limits::{Limit, TimeLimits};
use worker::Worker;

const TICK: Duration = Duration::from_millis(25);
/// How long a call gets to return by itself once the job is cancelled, and again once it is aborted.
const GRACE: Duration = Duration::from_millis(500);

thread_local! {
    static CURRENT: RefCell<Option<Watchdog>> = const { RefCell::new(None) };
}

/// One job's. Once it has given up on a call, every later call fails with the same error.
#[derive(Clone)]
pub struct Watchdog(Arc<Shared>);

struct Shared {
    limits: TimeLimits,
    observer: Arc<dyn Observer>,
    cancelled: Arc<AtomicBool>,
    failure: Mutex<Option<Error>>,
    idle_workers: Mutex<Vec<Worker>>,
}

/// What a runtime is asked to do, in the words of a message.
struct Call {
    runtime: &'static str,
    stage: String,
}

impl Call {
    fn new(device: &DeviceSpec, stage: &str) -> Result<Self> {
        Ok(Self { runtime: device.backend()?.title(), stage: format!("{stage} on {device}") })
    }

    fn timed_out(&self, Limit { time, flag }: Limit) -> Error {
        Error::system(format!("timed out: {} did not finish {} within {time:?}", self.runtime, self.stage))
            .advice(format!("raise {flag} if it really takes that long, or look for an endless loop"))
    }
}

impl Default for Watchdog {
    fn default() -> Self {
        Self::new(TimeLimits::default(), Arc::new(Silent), Arc::default())
    }
}

impl Watchdog {
    pub(crate) fn new(limits: TimeLimits, observer: Arc<dyn Observer>, cancelled: Arc<AtomicBool>) -> Self {
        let (failure, idle_workers) = Default::default();
        Self(Arc::new(Shared { limits, observer, cancelled, failure, idle_workers }))
    }

    /// That of the job on this thread, for code that has no `Context`. Outside a job it has the default limits.
    pub fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).unwrap_or_default()
    }

    /// Runs a job. If a call was given up, so is the job, whatever it has made of that error: many steps take a
    /// failure as a reason to try another way, or to leave an operator undecided.
    pub(crate) fn watch<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        struct Restore(Option<Watchdog>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        let outcome = job();
        self.check().and(outcome)
    }

    pub fn limits(&self) -> TimeLimits {
        self.0.limits
    }

    /// Fails if a call has been given up.
    pub fn check(&self) -> Result<()> {
        lock(&self.0.failure).clone().map_or(Ok(()), Err)
    }

    /// For a job that is ending, and that will report the failure beside the figures that it has.
    pub fn take_failure(&self) -> Option<Error> {
        lock(&self.0.failure).take()
    }

    /// Runs `work`, in which the device's runtime reads, compiles or loads a model. `stage` says which.
    pub fn prepare<T: Send + 'static>(
        &self,
        device: &DeviceSpec,
        options: &LoadOptions,
        stage: &str,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let backend = device.backend()?;
        let starting = self.0.observer.enter_runtime(backend.title(), "starting");
        backend.start(device, options)?;
        drop(starting);
        let limit = (!device.capabilities(options).limits_loading).then(|| self.limits().loading());
        self.call(&Call::new(device, stage)?, limit, work, || ())
    }

    fn enter(&self, call: &Call) -> Box<dyn Send> {
        self.0.observer.enter_runtime(call.runtime, &call.stage)
    }

    /// `abort` asks the runtime to stop. If it does not, its thread is left behind.
    fn call<T: Send + 'static>(
        &self,
        call: &Call,
        limit: Option<Limit>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
        abort: impl FnOnce(),
    ) -> Result<T> {
        self.check()?;
        let idle = lock(&self.0.idle_workers).pop();
        let (worker, inside) = (idle.map_or_else(Worker::spawn, Ok)?, self.enter(call));
        let reply = worker.start(move || {
            let _inside = inside;
            work()
        });
        match self.wait(&reply, call, limit) {
            Ok(outcome) => {
                lock(&self.0.idle_workers).push(worker);
                outcome
            }
            Err(failure) => {
                lock(&self.0.failure).get_or_insert_with(|| failure.clone());
                abort();
                let _ = reply.recv_timeout(GRACE);
                Err(failure)
            }
        }
    }

    /// Counts ticks and reads no clock, so that time for which Ctrl-Z has stopped the process is left out.
    fn wait<T>(&self, reply: &Receiver<T>, call: &Call, limit: Option<Limit>) -> Result<T> {
        if let Some(outcome) = worker::poll(reply) {
            return Ok(outcome);
        }
        let (mut waited, mut since_cancelled) = (Duration::ZERO, Duration::ZERO);
        loop {
            match reply.recv_timeout(TICK) {
                Ok(outcome) => return Ok(outcome),
                Err(RecvTimeoutError::Timeout) => waited += TICK,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::system(format!(
                        "internal error, please report it: {} panicked",
                        call.stage
                    )));
                }
            }
            if self.0.cancelled.load(Ordering::Acquire) {
                since_cancelled += TICK;
            }
            if since_cancelled >= GRACE {
                return Err(Error::cancelled());
            } else if let Some(limit) = limit.filter(|limit| waited >= limit.time) {
                return Err(call.timed_out(limit));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use accelrig_feeds::Fault;

    use super::*;

    /// Returns the error of a call that lasts for as long as it is waited for.
    fn hang(watchdog: &Watchdog) -> Error {
        let (_held, never) = mpsc::channel::<()>();
        let (call, limit) = (Call::new(&DeviceSpec::Cpu, "running m").unwrap(), watchdog.limits().request());
        watchdog.call(&call, Some(limit), move || never.recv().map_err(Error::system), || ()).unwrap_err()
    }

    #[test]
    fn a_job_that_ignores_a_time_out_fails_with_it() {
        let watchdog = Watchdog::new(TimeLimits::new(Some(TICK), None), Arc::new(Silent), Arc::default());
        let outcome = watchdog.watch(|| Ok(hang(&Watchdog::current())));
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains("ONNX Runtime did not finish running m on cpu within 25ms"), "{message}");
        assert!(Watchdog::current().check().is_ok());
    }

    #[test]
    fn a_cancelled_job_finishes_a_short_call_and_gives_up_a_long_one() {
        let watchdog = Watchdog::new(TimeLimits::default(), Arc::new(Silent), Arc::new(true.into()));
        let call = Call::new(&DeviceSpec::Cpu, "running m").unwrap();
        assert_eq!(watchdog.call(&call, None, || Ok(7), || ()).unwrap(), 7);
        assert_eq!(hang(&watchdog).fault(), Fault::Cancelled);
        assert_eq!(watchdog.call(&call, None, || Ok(7), || ()).unwrap_err().fault(), Fault::Cancelled);
    }
}
