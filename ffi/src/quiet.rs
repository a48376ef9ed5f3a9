//! Keeps what a library prints as it starts out of our own output.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};

/// Holds Rust's lock on standard output meanwhile, so that no other thread's results are lost with the chatter.
pub fn without_stdout<T>(work: impl FnOnce() -> T) -> T {
    without(io::stdout().lock(), work)
}

pub fn without_stderr<T>(work: impl FnOnce() -> T) -> T {
    without(io::stderr().lock(), work)
}

fn without<T>(mut ours: impl Write + AsFd, work: impl FnOnce() -> T) -> T {
    let _ = ours.flush();
    let (Ok(real), Ok(nowhere)) = (ours.as_fd().try_clone_to_owned(), File::create("/dev/null")) else {
        return work();
    };
    // SAFETY: both descriptors are open. A null stream flushes all of C's, where the chatter may be waiting.
    let lead_to = |descriptor| unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::dup2(descriptor, ours.as_fd().as_raw_fd());
    };
    lead_to(nowhere.as_raw_fd());
    let result = work();
    lead_to(real.as_raw_fd());
    result
}
