//! Sharing work among devices, or among processes under mpirun or srun, of which only the environment is read.

mod feeds;

use std::path::{Path, PathBuf};

use accelrig_feeds::{Error, Result, Stream};
use serde::{Deserialize, Serialize};

pub use feeds::{Written, join_feeds};

/// The variables for the rank, the number of ranks, the rank on this host, and what identifies the launch.
/// Slurm comes last, since mpirun may run inside one of its steps. It is known by the step's size, which a
/// batch script lacks: SLURM_NTASKS is set there too, though only one process runs.
const LAUNCHERS: [([&str; 3], &[&str]); 3] = [
    (["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"], &["PMIX_NAMESPACE"]),
    (["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"], &[]),
    (["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"], &["SLURM_JOB_ID", "SLURM_STEP_ID"]),
];
const MOST_RANKS: u64 = 1 << 20;

/// One of `count` equal parts of the work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub index: u64,
    pub count: u64,
}

impl Share {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// For each of this process's devices. A rank has one.
    pub fn of_each(rank: Option<&Rank>, devices: usize) -> Vec<Self> {
        match rank {
            Some(rank) => vec![Self { index: rank.index, count: rank.size }],
            None => (0..devices as u64).map(|index| Self { index, count: devices as u64 }).collect(),
        }
    }

    /// This share's stretch of `total` requests. Earlier shares take the odd ones.
    pub fn of(self, total: u64) -> std::ops::Range<u64> {
        let start = |index: u64| index * (total / self.count) + index.min(total % self.count);
        start(self.index)..start(self.index + 1)
    }
}

/// Runs each job on a thread of its own.
pub fn at_once<J: Send, R: Send>(
    jobs: impl Iterator<Item = J>,
    run: impl Fn(J) -> R + Sync,
) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = jobs.map(|job| scope.spawn(|| run(job))).collect();
        threads
            .into_iter()
            .map(|it| it.join().map_err(|_| Error::system("a measuring thread died")))
            .collect()
    })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rank {
    pub index: u64,
    pub size: u64,
    pub local: u64,
    /// Empty where the launcher names no job.
    pub launch: String,
}

impl Rank {
    /// `None` for a process that runs alone.
    pub fn of_this_process() -> Result<Option<Self>> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(get: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let is_present = |(names, _): &&([&str; 3], _)| get(names[0]).is_some() && get(names[1]).is_some();
        let Some((names, job)) = LAUNCHERS.iter().find(is_present) else { return Ok(None) };
        let number = |name: &str, text: String| {
            let number = text.trim().parse().ok().filter(|&number| number <= MOST_RANKS);
            number.ok_or_else(|| Error::input(format!("{name}={text}: expected a rank or a number of ranks")))
        };
        let read = |name| get(name).map(|text| number(name, text)).transpose();
        let (index, size) = (read(names[0])?.unwrap_or(0), read(names[1])?.unwrap_or(0));
        if index >= size {
            return Err(Error::input(format!("{}={index} is not below {}={size}", names[0], names[1])));
        }
        // srun can set the PMI variables too, without a local rank of theirs.
        let local = read(names[2])?.or(read("SLURM_LOCALID")?).unwrap_or(index);
        let launch = job.iter().filter_map(|name| get(name)).collect::<Vec<_>>().join(".");
        Ok((size > 1).then_some(Self { index, size, local, launch }))
    }

    /// `out.npz` becomes `out.rank3.npz`. A stream keeps its name.
    pub fn own_file(&self, path: &Path) -> PathBuf {
        if Stream::at(path).is_some() {
            return path.to_owned();
        }
        let mut extension = std::ffi::OsString::from(format!("rank{}", self.index));
        extension.extend(path.extension().into_iter().flat_map(|it| [".".as_ref(), it]));
        path.with_extension(extension)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(variables: &str) -> Result<Option<(u64, u64, u64)>> {
        let get = |name: &str| {
            variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
        };
        Ok(Rank::from_variables(get)?.map(|rank| (rank.index, rank.size, rank.local)))
    }

    #[test]
    fn launchers_are_recognised_but_a_batch_script_is_not_one() {
        assert_eq!(rank("SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1").unwrap(), Some((5, 8, 1)));
        assert_eq!(rank("PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=0").unwrap(), Some((3, 4, 0)));
        assert_eq!(rank("SLURM_PROCID=0 SLURM_NTASKS=8").unwrap(), None);
        assert_eq!(rank("PMI_RANK=0 PMI_SIZE=1").unwrap(), None);
        assert!(rank("PMI_RANK=2 PMI_SIZE=2").is_err() && rank("PMI_RANK=x PMI_SIZE=2").is_err());
    }

    #[test]
    fn shares_cover_the_feed_once() {
        assert_eq!([0, 1, 2].map(|index| Share { index, count: 3 }.of(8)), [0..3, 3..6, 6..8]);
    }
}
