//! Output files that appear whole or not at all.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, Permissions};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// A file written under a temporary name. Dropping it without [`commit`](Self::commit) removes it,
/// and leaves any earlier file of the real name as it was.
pub struct AtomicFile {
    path: PathBuf,
    temporary: BufWriter<NamedTempFile>,
    _unfinished: Unfinished,
}

static UNFINISHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn unfinished() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lists a temporary file for [`AtomicFile::discard_all`] while it exists.
struct Unfinished(PathBuf);

impl Drop for Unfinished {
    fn drop(&mut self) {
        unfinished().remove(&self.0);
    }
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<Self> {
        // Renaming over a link would replace the link; over a device or a pipe, that special file.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Err(Error::in_file(&path, "is not a regular file; name a file to write"));
        }
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        create_folder(folder)?;
        let temporary = tempfile::Builder::new()
            .prefix(".accelrig-")
            .suffix(".partial")
            .permissions(Permissions::from_mode(0o640))
            .tempfile_in(folder)
            .map_err(|cause| Error::writing(&path, cause.kind()))?;
        unfinished().insert(temporary.path().to_owned());
        let _unfinished = Unfinished(temporary.path().to_owned());
        Ok(Self { path, temporary: BufWriter::with_capacity(1 << 16, temporary), _unfinished })
    }

    /// Removes every uncommitted file, for a process that is about to exit without unwinding.
    pub fn discard_all() {
        unfinished().iter().for_each(|temporary| drop(std::fs::remove_file(temporary)));
    }

    /// Writes a whole file at once.
    pub fn save(path: &Path, content: &[u8]) -> Result<()> {
        let mut file = Self::create(path)?;
        file.write_all(content).map_err(|cause| Error::writing(path, cause))?;
        file.commit()
    }

    /// The real name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn commit(self) -> Result<()> {
        let failed = |cause: &io::Error| Error::writing(&self.path, cause.kind());
        let temporary = self.temporary.into_inner().map_err(|unflushed| failed(unflushed.error()))?;
        // Some file systems report a full disk only now; that matters when an earlier file is at stake.
        if self.path.exists() {
            temporary.as_file().sync_data().map_err(|cause| failed(&cause))?;
        }
        temporary.persist(&self.path).map_err(|refused| failed(&refused.error))?;
        Ok(())
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The kind alone, because the full text names the temporary file.
        self.temporary.write(bytes).map_err(|cause| cause.kind().into())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.temporary.flush().map_err(|cause| cause.kind().into())
    }
}

impl Seek for AtomicFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.temporary.seek(position).map_err(|cause| cause.kind().into())
    }
}

/// Creates a folder and its parents, closed to other users.
pub fn create_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path).map_err(|cause| Error::writing(path, cause))
}
