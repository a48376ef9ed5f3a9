//! Time limits that a slow or stalled machine does not break.

use std::time::Duration;

/// A deadline whose only job is to turn a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);

const ATTEMPTS: u32 = 6;

/// For a test that gives the product a short time-out or budget, which a stalled machine may use up.
///
/// `attempt` returns an error only where the time ran out too early, and is then given twice as long. It
/// asserts everything else itself, so that no other failure is tried again.
#[track_caller]
pub fn with_growing_limit<T>(first: Duration, mut attempt: impl FnMut(Duration) -> Result<T, String>) -> T {
    let mut complaints = Vec::new();
    for limit in (0..ATTEMPTS).map(|doublings| first * (1 << doublings)) {
        match attempt(limit) {
            Ok(value) => return value,
            Err(complaint) => complaints.push(format!("{limit:?}: {complaint}")),
        }
    }
    panic!("no time limit was long enough\n{}", complaints.join("\n"));
}
