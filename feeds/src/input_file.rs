//! A file that is opened again whenever it is read, so that remembering it costs no descriptor.

use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct InputFile {
    pub path: PathBuf,
    pub len: u64,
    identity: Identity,
}

/// Inode, length and modification time.
type Identity = (u64, u64, i64, i64);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

impl InputFile {
    pub fn find(path: &Path) -> Result<Arc<Self>> {
        // Before opening, because opening a pipe waits for a writer.
        let metadata = path.metadata().map_err(|cause| Error::in_file(path, cause))?;
        if metadata.is_dir() {
            return Err(Error::in_file(path, "is a folder; name a file"));
        }
        if !metadata.is_file() {
            return Err(Error::in_file(path, "is not a regular file; copy its content to one"));
        }
        Ok(Arc::new(Self { path: path.to_owned(), len: metadata.len(), identity: identity(&metadata) }))
    }

    /// Refuses a file that has changed, in which remembered offsets would yield wrong values.
    pub fn open(&self) -> Result<File> {
        let file = File::open(&self.path).map_err(|cause| self.error(cause))?;
        if identity(&file.metadata().map_err(|cause| self.error(cause))?) != self.identity {
            return Err(self.error("changed while it was in use; run again once it is complete"));
        }
        Ok(file)
    }

    pub fn error(&self, cause: impl Display) -> Error {
        Error::in_file(&self.path, cause)
    }
}

/// Content that is wrong. Parsers return these beside I/O errors, and their callers add the path.
pub(crate) fn invalid(cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

pub(crate) fn truncated(detail: impl Display) -> io::Error {
    invalid(format!("is truncated: {detail}"))
}

/// Rewords an early end of file as a truncation inside `part`.
pub(crate) fn ends_in(part: &str) -> impl Fn(io::Error) -> io::Error {
    move |cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof => truncated(format!("it ends inside {part}")),
        _ => cause,
    }
}
