//! Refusing symbolic links that lead external data out of the model's folder.

use std::path::Path;

use accelrig_feeds::{Error, Result};

use super::OnnxModel;

/// Marks the folder in which the Hugging Face cache keeps the files that its repositories share.
const SHARED_BLOBS_MARKER: &str = ".huggingface-shared-blobs";

impl OnnxModel {
    /// Fails if a link leads external data out of the model's folder. A model that is a link itself also has
    /// the folder of its real file, and one in the Hugging Face cache has that cache's blobs.
    pub fn check_links(&self) -> Result<()> {
        let real_file = self.origin.canonicalize().ok();
        let folders =
            [self.folder().canonicalize().ok(), real_file.and_then(|file| Some(file.parent()?.into()))];
        let is_cache = |folder: &&Path| {
            folder.join("snapshots").is_dir() || folder.join("blobs").join(SHARED_BLOBS_MARKER).exists()
        };
        let is_allowed = |data: &Path| {
            folders.iter().flatten().any(|folder| {
                data.starts_with(folder)
                    || folder.ancestors().filter(is_cache).any(|cache| data.starts_with(cache.join("blobs")))
            })
        };
        for file in &self.external_files {
            let real = file.canonicalize().map_err(|cause| Error::in_file(file, cause))?;
            if !is_allowed(&real) {
                return Err(self.error(format!(
                    "its external data {file:?} leads to {real:?}, outside the model's folder; \
                     copy the data there"
                )));
            }
        }
        Ok(())
    }
}
