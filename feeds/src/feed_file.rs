//! Opening a file of tensors, whatever its format.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::format::{self, Format, npy, npz, safetensors, tensor_proto};
use crate::input_file::InputFile;
use crate::popef::Popef;
use crate::{FeedEntry, FileSet, Result};

/// What a file holds. Headers are checked against the file's length; array data is read later.
#[derive(Clone, Debug)]
pub enum FeedFile {
    /// An `.npz`, `.safetensors` or `.popef` file, in the file's order.
    Named(Vec<FeedEntry>),
    /// An `.npy` or `TensorProto` file. The name is the proto's own, or empty.
    Single(FeedEntry),
    /// Bare elements, which [`StoredTensor::raw`](crate::StoredTensor::raw) reads once their type and shape are known.
    Raw { bytes: u64 },
}

impl FeedFile {
    /// Recognises the format by content, and by extension only where the content has no signature.
    pub fn open(path: &Path) -> Result<FeedFile> {
        Self::open_for(path, &|_| true)
    }

    /// Like [`open`](Self::open), but an array that is not wanted may hold anything, such as the samples' names.
    /// If it cannot be read, its entry has no parts.
    pub fn open_for(path: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<FeedFile> {
        let file = InputFile::find(path)?;
        let handle = file.open()?;
        let single = |name, stored| Self::Single(FeedEntry { name, parts: vec![stored] });
        let opened: io::Result<Self> =
            match format::detect(&file, &handle).map_err(|cause| file.error(cause))? {
                Format::Npy => npy::open(&file, &handle).map(|stored| single(String::new(), stored)),
                Format::TensorProto => {
                    tensor_proto::open(&file, &handle).map(|(name, stored)| single(name, stored))
                }
                Format::Npz => npz::open(&file, &handle, is_wanted).map(Self::Named),
                Format::Safetensors => safetensors::open(&file, &handle).map(Self::Named),
                Format::Popef => return popef_entries(&file).map(Self::Named),
                Format::Raw => Ok(Self::Raw { bytes: file.len }),
            };
        let opened = opened.map_err(|cause| file.error(cause))?;
        // A file of named arrays is a whole feed by itself.
        if !matches!(opened, Self::Named(_)) {
            FileSet::check_folder_of(path)?;
        }
        Ok(opened)
    }
}

fn popef_entries(file: &Arc<InputFile>) -> Result<Vec<FeedEntry>> {
    let popef = Popef::open(&file.path)?;
    if popef.feeds.is_empty() && !(popef.metadata.is_empty() && popef.executables.is_empty()) {
        return Err(file.error("holds a model and no feeds; name a file of input data"));
    }
    let parts = popef.feeds.iter().map(|blob| Ok((blob.name.clone(), blob.stored()?)));
    Ok(format::parts::collect_by_name(parts.collect::<Result<Vec<_>>>()?))
}
