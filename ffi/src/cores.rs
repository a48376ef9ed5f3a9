//! How many threads this process may keep busy.

use rustix::thread::sched_getaffinity;

/// The least of the affinity mask and the control group's quota.
fn allowed() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The default size of a stream's thread pool. Like the runtimes, it counts physical cores only.
pub fn per_stream(streams: usize) -> usize {
    (allowed().min(num_cpus::get_physical()) / streams.max(1)).max(1)
}

/// Whether the control group allows less time than the affinity mask's CPUs have.
pub fn is_under_quota() -> bool {
    sched_getaffinity(None).is_ok_and(|mask| allowed() < mask.count() as usize)
}
