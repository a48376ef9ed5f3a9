//! Refusing at once what could only end with the process killed for want of memory.

use std::path::Path;

use rustix::process::{Resource, getrlimit};

use crate::{Error, Result};

/// The least of the machine's memory, the container's and the `ulimit`s.
fn limit() -> u64 {
    let machine = rustix::system::sysinfo();
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let container = group_limit(Path::new("/sys/fs/cgroup"), &groups);
    let caps = [getrlimit(Resource::As).current, getrlimit(Resource::Data).current, container];
    caps.into_iter()
        .flatten()
        .fold((machine.totalram + machine.totalswap) * u64::from(machine.mem_unit), u64::min)
}

/// The least limit of the process's control group and those above it: Slurm and systemd set theirs below the root.
fn group_limit(mount: &Path, groups: &str) -> Option<u64> {
    let own = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((mount.to_owned(), group, "memory.max")),
        [_, "memory", group] => Some((mount.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files = own.flat_map(|(root, group, file)| {
        Path::new(group.trim_start_matches('/')).ancestors().map(move |level| root.join(level).join(file))
    });
    files.filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

/// `what` is the plural subject of the message.
pub fn check_memory(what: &str, bytes: usize) -> Result<()> {
    let [needed, limit] = [bytes as u64, limit()].map(|bytes| bytes as f64 / f64::from(1 << 30));
    if needed <= limit {
        return Ok(());
    }
    Err(Error::input(format!("{what} take {needed:.1} GiB, and the limit of memory here is {limit:.1} GiB")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_on_any_group_above_the_process_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/memory.max", "900\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "700"),
        ] {
            crate::AtomicFile::save(&mount.path().join(file), limit.as_bytes()).unwrap();
        }
        let limits = ["0::/job/step", "5:cpu:/job\n4:memory:/docker/1", "0::/other"]
            .map(|groups| group_limit(mount.path(), groups));
        assert_eq!(limits, [Some(900), Some(700), None]);
    }
}
