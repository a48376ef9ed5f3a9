//! Refusing at once what could only end with the process killed for want of memory.

use accelrig_feeds::{Error, Result};
use rustix::process::{Resource, getrlimit};

/// The least of the machine's memory, the container's and the `ulimit`s.
fn limit() -> u64 {
    let machine = rustix::system::sysinfo();
    let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    let caps =
        [getrlimit(Resource::As).current, getrlimit(Resource::Data).current, container.trim().parse().ok()];
    caps.into_iter()
        .flatten()
        .fold((machine.totalram + machine.totalswap) * u64::from(machine.mem_unit), u64::min)
}

/// `what` is the plural subject of the message.
pub fn check_memory(what: &str, bytes: usize) -> Result<()> {
    let [needed, limit] = [bytes as u64, limit()].map(|bytes| bytes as f64 / f64::from(1 << 30));
    if needed <= limit {
        return Ok(());
    }
    Err(Error::input(format!("{what} take {needed:.1} GiB, and the limit of memory here is {limit:.1} GiB")))
}
