//! What every error must be like: one line, which blames the right party.

use accelrig_feeds::{Error, Fault, Result};

/// The value, or else `None` for an error that blames the input in one line.
#[track_caller]
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    if let Err(error) = &result {
        let message = error.to_string();
        assert!(error.fault() == Fault::Input && !message.contains('\n'), "{message:?}");
    }
    result.ok()
}

/// Returns the error, which must hold `words`.
#[track_caller]
pub fn assert_fails<T>(result: Result<T>, fault: Fault, words: &str) -> Error {
    let Err(error) = result else { panic!("succeeded, instead of saying {words:?}") };
    let message = error.to_string();
    assert!(message.contains(words) && !message.contains('\n'), "{message:?} should say {words:?}");
    assert_eq!(error.fault(), fault, "{message}");
    error
}

/// The error must blame the input, and hold `words`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &str) {
    assert_fails(result, Fault::Input, words);
}
