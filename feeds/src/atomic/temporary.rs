//! Files and folders that are removed when they are dropped, and also when the process is interrupted.

use std::collections::BTreeSet;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use crate::{Error, Result};

static LISTED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Every [`Temporary`] of the process. An interruption waits while this is held, and so does dropping one.
pub(super) struct Temporaries(MutexGuard<'static, BTreeSet<PathBuf>>);

impl Temporaries {
    pub fn lock() -> Self {
        Self(LISTED.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn keep(&mut self, temporary: &Temporary) {
        self.0.remove(&temporary.0);
    }

    /// Never unlocks: other threads still run, and would leave new files or report the loss of these.
    pub fn discard_for_good(self) {
        self.0.iter().for_each(|path| remove(path));
        std::mem::forget(self);
    }
}

pub(super) struct Temporary(PathBuf);

impl Temporary {
    /// `create` is tried with random names between `prefix` and `suffix`, until one is free.
    pub fn make<T>(
        folder: &Path,
        [prefix, suffix]: [&str; 2],
        create: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(T, Self)> {
        let mut temporaries = Temporaries::lock();
        let (made, path) =
            tempfile::Builder::new().prefix(prefix).suffix(suffix).make_in(folder, create)?.keep()?;
        temporaries.0.insert(path.clone());
        Ok((made, Self(path)))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut temporaries = Temporaries::lock();
        if temporaries.0.remove(&self.0) {
            remove(&self.0);
        }
    }
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// A folder that goes when it is dropped, and also on [`AtomicFile::discard_all`](super::AtomicFile::discard_all).
pub struct TemporaryFolder(Temporary);

impl TemporaryFolder {
    /// In the system's temporary folder.
    pub fn new() -> Result<Self> {
        Self::within(&std::env::temp_dir(), "accelrig-")
            .map_err(|error| error.advice("set TMPDIR to a folder you can write"))
    }

    pub fn within(parent: &Path, prefix: &str) -> Result<Self> {
        let made =
            Temporary::make(parent, [prefix, ""], |path| fs::DirBuilder::new().mode(0o700).create(path));
        made.map(|((), folder)| Self(folder)).map_err(|cause| Error::writing(parent, cause))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}
