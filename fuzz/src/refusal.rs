//! What every refusal of a file must be like.

use accelrig_feeds::{Fault, Result};

/// The value, or else `None` for an error that blames the input in one line.
#[track_caller]
pub fn accepted<T>(result: Result<T>) -> Option<T> {
    if let Err(error) = &result {
        let message = error.to_string();
        assert!(error.fault() == Fault::Input && !message.contains('\n'), "{message:?}");
    }
    result.ok()
}
