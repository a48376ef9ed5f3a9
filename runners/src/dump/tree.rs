//! The folders of one dump.

use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use accelrig_feeds::{AtomicFile, Error, FileNames, Result, TensorSpec, create_folder};

use super::manifest::{self, INCOMPLETE};

pub struct Tree {
    pub root: PathBuf,
    folder_names: FileNames,
}

impl Tree {
    /// Makes `output/<local time>`. If another dump has taken this second, it takes the next.
    pub fn create(output: &Path) -> Result<Self> {
        create_folder(output)?;
        let root = loop {
            let root = output.join(jiff::ZonedDateTime::now().strftime("%Y%m%d%H%M%S").to_string());
            match DirBuilder::new().mode(0o750).create(&root) {
                Ok(()) => break root,
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                    std::thread::sleep(Duration::from_millis(50))
                }
                Err(cause) => return Err(Error::writing(&root, cause)),
            }
        };
        AtomicFile::save(&root.join(INCOMPLETE), b"This dump has not finished.\n")?;
        Ok(Self { root, folder_names: FileNames::default() })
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
        crate::report::save_json(&self.root.join(manifest::FILE), manifest::KIND, content)?;
        let marker = self.root.join(INCOMPLETE);
        std::fs::remove_file(&marker).map_err(|cause| Error::writing(&marker, cause))?;
        Ok(self.root)
    }
}
