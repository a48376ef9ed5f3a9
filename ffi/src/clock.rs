//! The clock behind every timestamp.

/// Monotonic nanoseconds since an arbitrary moment; never 0. `Instant` reads the same clock, but its
/// arithmetic is a measurable part of a small model's request.
#[inline]
pub fn now_ns() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes `now`, and every system has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64 + 1
}
