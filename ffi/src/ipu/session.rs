//! A model on an IPU. No call here waits for the device without a limit.

use std::ffi::c_void;
use std::ptr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use accelrig_feeds::{Error, Result, Tensor};

use super::bindings as c;
use super::executable::Executable;
use super::shim::{Shim, call};
use crate::{LoadOptions, now_ns};

/// The limit on closing, and what each step of loading gets beyond the time-out.
const GRACE: Duration = Duration::from_secs(5);
/// Keeps the shim's deadlines within its clock's range.
const MAX_WAIT: Duration = Duration::from_secs(365 * 86_400);

struct Handle(*mut c::ipu_session);

// SAFETY: a session is tied to no thread, and the header states which calls may overlap.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

pub struct Session {
    shim: &'static Shim,
    handle: Handle,
    timeout: Duration,
    /// Buffers of failed requests, which the device may use until it is closed.
    retired: Mutex<Vec<Tensor>>,
}

extern "C" fn clock() -> u64 {
    now_ns()
}

impl Session {
    pub fn open(
        shim: &'static Shim,
        executable: Executable,
        id: Option<u32>,
        options: &LoadOptions,
    ) -> Result<Self> {
        let timeout = options.timeout.min(MAX_WAIT);
        let settings = c::ipu_options {
            device_id: id.map_or(-1, i64::from),
            wait_seconds: timeout.as_secs_f64().ceil() as u64,
            inflight: options.inflight,
            use_queues: options.use_queues,
            clock: Some(clock),
        };
        let limit = timeout + GRACE;
        let hung =
            || Err(format!("no answer within {limit:?}; raise --timeout, or check it with gc-monitor"));
        let acquire = move || {
            let mut handle = ptr::null_mut();
            // SAFETY: the model is open, and the call only writes the handle.
            call(|error| unsafe {
                shim.api.ipu_session_open(executable.handle(), &settings, &mut handle, error)
            })?;
            Ok(Self { shim, handle: Handle(handle), timeout, retired: Mutex::default() })
        };
        let session = within(limit, acquire)
            .unwrap_or_else(hung)
            .map_err(|cause| Error::system(format!("cannot acquire an IPU: {cause}")))?;
        within(limit, move || session.start())
            .unwrap_or_else(hung)
            .map_err(|cause| Error::system(format!("cannot load the model on the IPU: {cause}")))
    }

    fn start(self) -> std::result::Result<Self, String> {
        // SAFETY: the session is open, and not yet shared.
        call(|error| unsafe { self.shim.api.ipu_session_start(self.handle.0, error) })?;
        Ok(self)
    }

    /// # Safety
    /// One caller at a time. There is a buffer of each anchor's size, untouched until
    /// [`collect`](Self::collect) succeeds for this request; after a failure they go to [`retire`](Self::retire).
    pub unsafe fn submit(&self, inputs: &[*const c_void], outputs: &[*mut c_void]) -> Result<()> {
        // SAFETY: the caller's promise.
        call(|error| unsafe {
            self.shim.api.ipu_submit(self.handle.0, inputs.as_ptr(), outputs.as_ptr(), error)
        })
        .map_err(failed)
    }

    /// Waits for the oldest request, and returns when it finished. There must be one, and one caller.
    pub fn collect(&self) -> Result<u64> {
        let (timeout_ns, mut finished_at) = (self.timeout.as_nanos() as u64, 0);
        // SAFETY: the session is open, and the call only writes the time.
        call(|error| unsafe {
            self.shim.api.ipu_collect(self.handle.0, timeout_ns, &mut finished_at, error)
        })
        .map_err(failed)?;
        Ok(finished_at)
    }

    pub fn retire(&self, buffer: Tensor) {
        self.retired.lock().unwrap_or_else(PoisonError::into_inner).push(buffer);
    }
}

fn failed(cause: String) -> Error {
    Error::system(format!("the IPU failed: {cause}"))
}

impl Drop for Session {
    fn drop(&mut self) {
        let (shim, handle) = (self.shim, Handle(self.handle.0));
        // Leaked unless the session closes.
        let retired = std::mem::ManuallyDrop::new(std::mem::take(&mut self.retired));
        within(GRACE, move || {
            let handle = handle;
            // SAFETY: this is the handle's last use.
            unsafe { shim.api.ipu_session_close(handle.0) };
            drop(std::mem::ManuallyDrop::into_inner(retired));
        });
    }
}

/// Runs `work` on a thread that is left behind, with all that it owns, if it does not return.
fn within<T: Send + 'static>(limit: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (done, result) = crossbeam_channel::bounded(1);
    std::thread::Builder::new().spawn(move || drop(done.send(work()))).ok()?;
    result.recv_timeout(limit).ok()
}
