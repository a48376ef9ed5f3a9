//! ONNX Runtime's log. Providers often say only there why they took no node, or ignored an option.

use std::cell::RefCell;

use ort::logging::LogLevel;

use crate::runtimes::one_line;

pub struct LogEntry {
    pub is_error: bool,
    pub text: String,
}

thread_local! {
    static CAPTURED: RefCell<Option<Vec<LogEntry>>> = const { RefCell::new(None) };
}

/// Prints nothing: failures reach the user as our errors.
pub fn receive(level: LogLevel, _category: &str, _id: &str, _location: &str, message: &str) {
    let entry = || LogEntry { is_error: level >= LogLevel::Error, text: one_line(message) };
    let _ = CAPTURED.try_with(|captured| captured.borrow_mut().as_mut().map(|all| all.push(entry())));
}

/// Also returns the warnings and errors that `work` logged on this thread.
pub fn capture<T>(work: impl FnOnce() -> T) -> (T, Vec<LogEntry>) {
    CAPTURED.set(Some(Vec::new()));
    (work(), CAPTURED.take().unwrap_or_default())
}
