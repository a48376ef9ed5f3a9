//! The folders of one dump.

use std::path::{Path, PathBuf};

use accelrig_feeds::{AtomicFile, Error, FileNames, Result, TensorSpec};

use super::manifest::{self, INCOMPLETE};
use crate::paths::claim_time_folder;

const UNFINISHED: &[u8] = b"This dump has not finished.\n";

pub struct Tree {
    pub root: PathBuf,
    folder_names: FileNames,
}

impl Tree {
    /// Makes `output/<local time>`. If another dump has taken this second, it takes the next.
    pub fn create(output: &Path) -> Result<Self> {
        let root = claim_time_folder(output)?;
        AtomicFile::save(&root.join(INCOMPLETE), UNFINISHED)
            .inspect_err(|_| drop(std::fs::remove_dir(&root)))?;
        Ok(Self { root, folder_names: FileNames::default() })
    }

    /// Fails for a tree that did not finish, and for any folder in one.
    pub fn check_finished(folder: &Path) -> Result<()> {
        let is_unfinished = |root: &&Path| {
            let marker = root.join(INCOMPLETE);
            // Further up, a file of this name may be someone else's.
            let is_ours = || *root == folder || std::fs::read(&marker).is_ok_and(|text| text == UNFINISHED);
            marker.is_file() && is_ours() && !root.join(manifest::FILE).exists()
        };
        folder.ancestors().find(is_unfinished).map_or(Ok(()), |root| {
            Err(Error::in_file(root, "is a dump that did not finish; run offline-dump again"))
        })
    }

    /// Such as `a-1_16-b-1_16`.
    pub fn shape_folder(&mut self, inputs: &[&TensorSpec]) -> String {
        let part = |input: &&TensorSpec| {
            let sizes: Vec<_> = input.dims.iter().flatten().map(ToString::to_string).collect();
            format!("{}-{}", input.name.replace([':', ';'], "-"), sizes.join("_"))
        };
        self.folder_names.stem_for(&inputs.iter().map(part).collect::<Vec<_>>().join("-"))
    }

    /// The manifest goes last, so that a tree which has one is whole.
    pub fn finish(self, content: &impl serde::Serialize) -> Result<PathBuf> {
        crate::report::json_file(&self.root.join(manifest::FILE), manifest::KIND, content)?.commit()?;
        let marker = self.root.join(INCOMPLETE);
        std::fs::remove_file(&marker).map_err(|cause| Error::writing(&marker, cause))?;
        Ok(self.root)
    }
}
