//! What a folder of samples holds, in natural order.

use std::path::{Path, PathBuf};

use accelrig_feeds::image::is_image;
use accelrig_feeds::{Error, Result};

use crate::paths::has_extension;

/// Links can make a circle of folders.
const DEEPEST: usize = 16;

/// Hidden entries are left out.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
    /// Files of no format that a sample can have.
    pub strays: Vec<PathBuf>,
}

/// By its name, as is [`is_sample_file`].
pub fn holds_named_arrays(path: &Path) -> bool {
    has_extension(path, &["npz", "safetensors", "popef"])
}

pub fn is_sample_file(path: &Path) -> bool {
    has_extension(path, &["npy", "pb", "bin", "raw"]) || is_image(path) || holds_named_arrays(path)
}

pub fn stem_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

impl Listing {
    pub fn of(folder: &Path) -> Result<Self> {
        let (mut listing, failed) = (Self::default(), |cause| Error::in_file(folder, cause));
        for entry in folder.read_dir().map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let (name, mut path) = (entry.file_name(), entry.path());
            path.shrink_to_fit();
            // Archives made on a Mac have a second copy of every name in this folder.
            if name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX" {
                continue;
            } else if !entry.file_type().is_ok_and(|it| it.is_file()) && path.is_dir() {
                listing.folders.push(path);
            } else if is_sample_file(&path) {
                listing.files.push(path);
            } else {
                listing.strays.push(path);
            }
        }
        for paths in [&mut listing.files, &mut listing.folders, &mut listing.strays] {
            paths.sort_unstable_by(|a, b| alphanumeric_sort::compare_path(a, b));
        }
        Ok(listing)
    }

    /// Replaces the folders by the files that they hold, at any depth.
    pub fn flattened(self) -> Result<Self> {
        self.flattened_within(DEEPEST)
    }

    fn flattened_within(mut self, depth: usize) -> Result<Self> {
        for folder in std::mem::take(&mut self.folders) {
            let depth = depth
                .checked_sub(1)
                .ok_or_else(|| Error::in_file(&folder, format!("lies over {DEEPEST} folders deep")))?;
            let inner = Self::of(&folder)?.flattened_within(depth)?;
            self.files.extend(inner.files);
            self.strays.extend(inner.strays);
        }
        Ok(self)
    }
}
