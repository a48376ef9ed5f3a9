//! What the host did to this process during a trial, to tell a busy host from a device that stalls.

use std::collections::HashMap;
use std::fs::{read_dir, read_to_string};
use std::time::Duration;

use accelrig_ffi::now_ns;
use crossbeam_channel::{RecvTimeoutError, bounded};
use rustix::thread::{gettid, sched_getaffinity};

const PERIOD: Duration = Duration::from_millis(50);
/// A sleep overshoots by this much on an idle host.
const USUAL_OVERSHOOT_NS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Look {
    pub at_ns: u64,
    /// Since the look before: steal time, run-queue wait, throttling and pauses.
    pub delays_ns: [u64; 4],
}

/// Of the cores that this process may use.
fn steal_ns() -> Option<u64> {
    let (allowed, text) = (sched_getaffinity(None).ok()?, read_to_string("/proc/stat").ok()?);
    let of_core = |line: &str| {
        let (core, ticks) = line.strip_prefix("cpu")?.split_once(' ')?;
        let is_ours =
            core.parse().is_ok_and(|core| core < rustix::thread::CpuSet::MAX_CPU && allowed.is_set(core));
        ticks.split(' ').nth(7).filter(|_| is_ours)?.parse::<u64>().ok()
    };
    Some(
        text.lines().filter_map(of_core).sum::<u64>()
            * (1_000_000_000 / rustix::param::clock_ticks_per_second()),
    )
}

/// A container sees its own cgroup as the root.
fn throttled_ns(cgroups: &str) -> Option<u64> {
    let of_group = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, key, unit) = match controllers {
            "" => ("", "throttled_usec ", 1000),
            _ => controllers.split(',').any(|it| it == "cpu").then_some(("/cpu", "throttled_time ", 1))?,
        };
        let text = [path, ""]
            .iter()
            .find_map(|path| read_to_string(format!("/sys/fs/cgroup{mount}{path}/cpu.stat")).ok())?;
        Some(unit * text.lines().find_map(|line| line.strip_prefix(key))?.parse::<u64>().ok()?)
    };
    cgroups.lines().find_map(of_group)
}

/// By thread.
fn run_queue_ns() -> HashMap<i32, u64> {
    let of_thread = |entry: std::fs::DirEntry| {
        let waited = read_to_string(entry.path().join("schedstat")).ok()?.split(' ').nth(1)?.parse().ok()?;
        Some((entry.file_name().to_str()?.parse().ok()?, waited))
    };
    read_dir("/proc/self/task").into_iter().flatten().flatten().filter_map(of_thread).collect()
}

/// Looks at the kernel's counters while `work` runs. A counter that the host lacks stays 0.
pub(super) fn watch<T>(work: impl FnOnce() -> T) -> (T, Vec<Look>) {
    let ((stop, stopped), caller) = (bounded::<()>(0), gettid().as_raw_nonzero().get());
    let look = move || {
        let (own, cgroups) =
            (gettid().as_raw_nonzero().get(), read_to_string("/proc/self/cgroup").unwrap_or_default());
        let read = || (steal_ns().unwrap_or(0), run_queue_ns(), throttled_ns(&cgroups).unwrap_or(0));
        let (mut looks, mut before, mut is_last) = (Vec::new(), read(), false);
        while !is_last {
            let slept_at = now_ns();
            is_last = stopped.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout);
            let (at_ns, now) = (now_ns(), read());
            let waited = |thread: &i32| {
                now.1.get(thread).unwrap_or(&0).saturating_sub(*before.1.get(thread).unwrap_or(&0))
            };
            // This thread and the caller serve no request.
            let queued = now.1.keys().filter(|it| ![own, caller].contains(it)).map(waited).sum();
            let (steal, throttled) = (now.0.saturating_sub(before.0), now.2.saturating_sub(before.2));
            let paused = (at_ns - slept_at).saturating_sub(
                PERIOD.as_nanos() as u64 + USUAL_OVERSHOOT_NS + waited(&own) + steal + throttled,
            );
            looks.push(Look { at_ns, delays_ns: [steal, queued, throttled, paused] });
            before = now;
        }
        looks
    };
    std::thread::scope(|scope| {
        let looking = scope.spawn(look);
        let result = work();
        drop(stop);
        (result, looking.join().unwrap_or_default())
    })
}
