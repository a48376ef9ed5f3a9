//! The clock behind every timestamp.

use std::sync::LazyLock;
use std::time::Instant;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Monotonic nanoseconds since an arbitrary moment in this process; never 0.
#[inline]
pub fn now_ns() -> u64 {
    let elapsed = EPOCH.elapsed();
    elapsed.as_secs() * 1_000_000_000 + u64::from(elapsed.subsec_nanos()) + 1
}
