//! Waiting for calls into a driver that may hang.

use std::time::Duration;

/// A failed device may never answer again, and must not keep the error from the user.
pub const TIMEOUT_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Runs `work` on a thread that is left behind if it does not return in time.
pub fn within<T: Send + 'static>(timeout: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (done, result) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || drop(done.send(work())));
    result.recv_timeout(timeout).ok()
}
