//! Any number of files that appear in a folder together, in memory that does not grow with them.

use std::fs;
use std::path::{Path, PathBuf};

use super::set::MARKER;
use super::{Marker, Temporaries, TemporaryFolder, create_folder};
use crate::{Error, Result};

/// Files are written under [`path`](Self::path). Dropping it without a commit leaves the real folder as it was.
pub struct StagedFolder {
    folder: PathBuf,
    stage: TemporaryFolder,
}

impl StagedFolder {
    pub fn create(folder: &Path) -> Result<Self> {
        if folder.exists() && !folder.is_dir() {
            return Err(Error::in_file(folder, "is not a folder"));
        }
        create_folder(folder)?;
        Ok(Self { folder: folder.to_owned(), stage: TemporaryFolder::within(folder, ".accelrig-")? })
    }

    pub fn path(&self) -> &Path {
        self.stage.path()
    }

    /// The folder is marked while the files move, and stays so if that is cut short.
    pub fn commit(self) -> Result<()> {
        let temporaries = Temporaries::lock();
        let mut marker = Marker::hold(self.folder.join(MARKER))?;
        marker.stays = true;
        merge(self.stage.path(), &self.folder).map_err(|cause| Error::writing(&self.folder, cause))?;
        marker.stays = false;
        drop((marker, temporaries));
        Ok(())
    }
}

fn merge(from: &Path, to: &Path) -> std::io::Result<()> {
    for entry in from.read_dir()? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        match entry.file_type()?.is_dir() && target.is_dir() {
            true => merge(&entry.path(), &target)?,
            false => fs::rename(entry.path(), target)?,
        }
    }
    Ok(())
}
