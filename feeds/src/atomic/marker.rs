//! An empty lock file. It shows that a change is under way, and makes other processes wait.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::{Error, Result};

pub(super) struct Marker {
    path: PathBuf,
    locked: Option<File>,
    /// Whether the file is kept on drop. It starts as true only if a killed process left the file behind.
    pub stays: bool,
}

impl Marker {
    pub fn hold(path: PathBuf) -> Result<Self> {
        loop {
            let stays = path.exists();
            if let Some(file) = lock(&path).map_err(|cause| Error::writing(&path, cause))? {
                return Ok(Self { path, locked: Some(file), stays });
            }
        }
    }

    /// Leaves the file in place, but releases the lock and the file descriptor.
    pub fn unlocked(mut self) -> Self {
        self.locked = None;
        self
    }
}

/// `None` if the holder that was waited for has removed the file.
fn lock(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().append(true).create(true).mode(0o640).open(path);
    // Another user's marker can only be read, which is enough to wait for it.
    let file = file.or_else(|cause| File::open(path).map_err(|_| cause))?;
    // Some cluster file systems are mounted without locks, which must not keep a lone writer out.
    let _ = file.lock();
    let identity = |file: Metadata| (file.dev(), file.ino());
    Ok((path.metadata().ok().map(identity) == Some(identity(file.metadata()?))).then_some(file))
}

impl Drop for Marker {
    fn drop(&mut self) {
        if !self.stays {
            let _ = fs::remove_file(&self.path);
        }
    }
}
