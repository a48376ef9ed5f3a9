//! Telling whether a file has changed since it was read.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A regular file, as it was before it was read.
#[derive(Clone, PartialEq)]
pub struct FileStamp {
    pub path: PathBuf,
    inode_and_size: [u64; 3],
    changed_at: [i64; 2],
}

impl FileStamp {
    pub fn of(path: &Path) -> Option<Self> {
        let path = path.canonicalize().ok()?;
        let file = path.metadata().ok().filter(Metadata::is_file)?;
        Some(Self {
            path,
            inode_and_size: [file.dev(), file.ino(), file.len()],
            changed_at: [file.ctime(), file.ctime_nsec()],
        })
    }
}
