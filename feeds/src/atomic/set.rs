//! Files that belong together, such as the arrays of one feed.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{AtomicFile, Finished, Marker, Temporaries, folder_of};
use crate::{Error, Result};

pub(super) const MARKER: &str = "INCOMPLETE.accelrig";

/// Holds files back until all are whole, so that a failure leaves no mix of earlier and new ones.
#[derive(Default)]
pub struct FileSet {
    files: Vec<Finished>,
    stale: Vec<PathBuf>,
}

impl FileSet {
    pub fn add(&mut self, file: AtomicFile) -> Result<()> {
        file.finish().map(|finished| self.files.extend((!finished.is_sent).then_some(finished)))
    }

    /// Names a file of an earlier set, which the commit removes.
    pub fn retire(&mut self, path: PathBuf) {
        self.stale.push(path);
    }

    /// Renames the files in the order in which they were added. Their folders are marked meanwhile,
    /// and stay so if that is cut short.
    pub fn commit(self) -> Result<()> {
        let folders = BTreeSet::from_iter(self.files.iter().map(|file| folder_of(&file.path)));
        // Every process locks the folders in this order, which prevents deadlock.
        let resolve = |folder: &Path| folder.canonicalize().map_err(|cause| Error::writing(folder, cause));
        let folders = folders.into_iter().map(resolve).collect::<Result<BTreeSet<_>>>()?;
        let mut temporaries = Temporaries::lock();
        // Only the first marker stays locked, since a set may span more folders than a process can hold open.
        let markers = folders.iter().enumerate().map(|(index, folder)| {
            Marker::hold(folder.join(MARKER))
                .map(|marker| if index == 0 { marker } else { marker.unlocked() })
        });
        let mut markers = markers.collect::<Result<Vec<_>>>()?;
        markers.iter_mut().for_each(|marker| marker.stays = true);
        self.files.iter().try_for_each(|file| file.rename(&mut temporaries))?;
        for path in &self.stale {
            match std::fs::remove_file(path) {
                Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(Error::writing(path, cause)),
                _ => {}
            }
        }
        markers.iter_mut().for_each(|marker| marker.stays = false);
        Ok(())
    }

    /// Fails for a file in a folder where a set is only partly in place.
    pub(crate) fn check_folder_of(file: &Path) -> Result<()> {
        if !folder_of(file).join(MARKER).exists() {
            return Ok(());
        }
        Err(Error::in_file(folder_of(file), "was only partly written, and may mix the files of two runs")
            .advice(format!("write it again, or delete its {MARKER} to read it as it is")))
    }
}
