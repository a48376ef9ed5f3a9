//! Saves tensors in the background. Filling the page cache takes longer than computing most layers.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use accelrig_feeds::{Error, Result, Tensor, save_tensor};
use crossbeam_channel::Sender;

const WRITERS: usize = 3;

type Job = (PathBuf, Arc<Tensor>);

pub struct Disk<'a> {
    jobs: Sender<Job>,
    failure: &'a OnceLock<Error>,
}

impl Disk<'_> {
    /// Returns when `work` has, and every file that it asked for is written.
    pub fn with<T>(work: impl FnOnce(&Disk) -> Result<T>) -> Result<T> {
        let (failure, (jobs, waiting)) = (OnceLock::new(), crossbeam_channel::bounded::<Job>(WRITERS));
        let write = || {
            for (path, tensor) in waiting.iter() {
                if let Err(error) = save_tensor(&path, "", &tensor) {
                    let _ = failure.set(error);
                }
            }
        };
        let result = std::thread::scope(|scope| {
            (0..WRITERS).for_each(|_| drop(scope.spawn(write)));
            work(&Disk { jobs, failure: &failure })
        });
        failure.into_inner().map_or(result, Err)
    }

    /// Fails once an earlier file has.
    pub fn save(&self, path: PathBuf, tensor: Arc<Tensor>) -> Result<()> {
        let _ = self.jobs.send((path, tensor));
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}
