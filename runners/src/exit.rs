//! The exit codes.

use accelrig_feeds::{AtomicFile, Error, Fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    CheckFailed = 1,
    BadInput = 2,
    SystemFailed = 3,
    Interrupted = 130,
}

impl Exit {
    pub fn of_check(passed: bool) -> Self {
        if passed { Self::Success } else { Self::CheckFailed }
    }

    /// Removes unfinished files, and skips the runtimes' exit handlers, which would wait for a device that may hang.
    pub fn at_once(self) -> ! {
        AtomicFile::discard_all();
        signal_hook::low_level::exit(self as i32)
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error.fault() {
            Fault::Input => Self::BadInput,
            Fault::Cancelled => Self::Interrupted,
            _ => Self::SystemFailed,
        }
    }
}
