//! Time limits that a slow or stalled machine does not break.

use std::time::Duration;

/// A deadline whose only job is to turn a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(120);
