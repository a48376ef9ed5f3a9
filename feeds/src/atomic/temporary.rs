//! Files that go when they are dropped, and also when the process is interrupted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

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
        self.0.iter().for_each(|path| drop(fs::remove_file(path)));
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
            let _ = fs::remove_file(&self.0);
        }
    }
}
