//! The files that a FEED or `--input_data` argument stands for.

mod folder;
mod list;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use accelrig_feeds::{Error, FeedEntry, FeedFile, Result, TensorSpec};

use super::shapes::{input_named, other_spelling};
use crate::names::quoted_list;
use crate::paths::has_extension;
use crate::sdk_feeds;
pub use folder::{Listing, holds_named_arrays, is_sample_file, stem_of};
pub use list::{is_list, read_list};

fn is_tensor_file(path: &Path) -> bool {
    has_extension(path, &["npy", "pb", "bin"])
}

/// The tensor files in a folder, with their names less the extension.
pub fn tensor_files(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(|cause| Error::in_file(folder, cause))? {
        let path = entry.map_err(|cause| Error::in_file(folder, cause))?.path();
        let stem = stem_of(&path);
        if is_tensor_file(&path) && !stem.starts_with('.') {
            files.push((stem, path));
        }
    }
    files.sort();
    Ok(files)
}

/// Splits at commas, unless the comma is part of a file's name.
pub fn comma_pieces(argument: &OsStr) -> Vec<&OsStr> {
    let is_one_file = |text: &OsStr| Path::new(text).exists();
    if is_one_file(argument) || split_pair(argument, &[]).is_some_and(|(_, value)| is_one_file(value)) {
        return vec![argument];
    }
    let pieces = argument.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    pieces.filter(|piece| !piece.is_empty()).map(OsStr::from_bytes).collect()
}

/// `NAME=VALUE`, unless the whole is a file. Either half may hold `=` too, so an input's name decides.
pub fn split_pair<'a>(argument: &'a OsStr, inputs: &[TensorSpec]) -> Option<(String, &'a OsStr)> {
    let bytes = argument.as_bytes();
    let signs = (0..bytes.len()).filter(|&at| bytes[at] == b'=' && !Path::new(argument).exists());
    let mut pairs = signs
        .map(|at| (String::from_utf8_lossy(&bytes[..at]).into_owned(), OsStr::from_bytes(&bytes[at + 1..])));
    pairs.clone().find(|(name, _)| input_named(inputs, name).is_ok()).or_else(|| pairs.next())
}

/// The matches of a pattern that no shell has expanded, in natural order; `None` for any other path.
pub fn matches_of(pattern: &Path) -> Option<Result<Vec<PathBuf>>> {
    let text = pattern.to_str().filter(|text| text.contains(['*', '?', '[']) && !pattern.exists())?;
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(text, options).ok()?.collect::<std::result::Result<Vec<_>, _>>();
    Some(match found {
        Ok(paths) if paths.is_empty() => Err(Error::in_file(pattern, "no file matches this pattern")),
        Ok(mut paths) => {
            alphanumeric_sort::sort_path_slice(&mut paths);
            Ok(paths)
        }
        Err(cause) => Err(Error::in_file(cause.path(), cause.error())),
    })
}

/// A file's only tensor, or the one called `name`, or `arr_<position>`; `None` for raw bytes.
pub fn entry_in(path: &Path, name: &str, position: Option<usize>) -> Result<Option<FeedEntry>> {
    let names =
        [name.to_owned(), other_spelling(name)].into_iter().chain(position.map(|at| format!("arr_{at}")));
    match sdk_feeds::open_for(path, &|key| names.clone().any(|name| name == key))? {
        FeedFile::Raw { .. } => Ok(None),
        FeedFile::Single(entry) => Ok(Some(entry)),
        FeedFile::Named(mut entries) => {
            entries.retain(|entry| !entry.parts.is_empty() || names.clone().any(|name| name == entry.name));
            let only = (entries.len() == 1 && position.is_none()).then_some(0);
            let found = names.clone().find_map(|name| entries.iter().position(|entry| entry.name == name));
            let Some(index) = found.or(only) else {
                let names = quoted_list(entries.iter().map(|entry| &entry.name));
                return Err(Error::in_file(path, format!("has no tensor '{name}'; it holds {names}")));
            };
            Ok(Some(entries.swap_remove(index)))
        }
    }
}

/// The named tensors of FEED arguments, where no model says which are wanted.
pub fn open_entries(feeds: &[OsString]) -> Result<Vec<FeedEntry>> {
    let headerless = |path: &Path| Error::in_file(path, "raw bytes have no type or shape; save them as .npy");
    let named = |name: String, path: &Path| {
        Ok(FeedEntry { parts: entry_in(path, &name, None)?.ok_or_else(|| headerless(path))?.parts, name })
    };
    let mut entries = Vec::new();
    for feed in feeds {
        let path = Path::new(feed);
        if let Some((name, value)) = split_pair(feed, &[]) {
            entries.push(named(name, Path::new(value))?);
        } else if path.is_dir() {
            for (name, file) in tensor_files(path)? {
                entries.push(named(name, &file)?);
            }
        } else {
            match sdk_feeds::open(path)? {
                FeedFile::Named(more) => entries.extend(more),
                FeedFile::Single(entry) if !entry.name.is_empty() => entries.push(entry),
                _ => return Err(Error::in_file(path, "give this tensor a name, as NAME=FILE")),
            }
        }
    }
    Ok(entries)
}

/// Every path that FEED or `--input_data` arguments may stand for, so that no output replaces one.
pub fn files_named(arguments: &[OsString]) -> Vec<PathBuf> {
    let pieces = arguments.iter().flat_map(|argument| comma_pieces(argument));
    let tails = pieces.chain(arguments.iter().map(OsString::as_os_str)).flat_map(|piece| {
        // A name may hold `=` too, so the file may start after any of them.
        let bytes = piece.as_bytes();
        (0..bytes.len()).filter(|&at| at == 0 || bytes[at - 1] == b'=').map(|at| &bytes[at..])
    });
    tails.map(|tail| OsStr::from_bytes(tail).into()).collect()
}

/// Whether the existing `file` is one of the samples that the folder, list or pattern `argument` stands for.
pub fn is_read_for(argument: &Path, file: &Path) -> bool {
    let Some(real) = file.canonicalize().ok().filter(|_| is_sample_file(file)) else { return false };
    if argument.is_dir() {
        // A file of results may be saved again beside the tensors of a request, or beside images.
        let has_other_samples = || {
            Listing::of(argument).is_ok_and(|it| {
                !it.folders.is_empty() || !it.files.iter().all(|file| holds_named_arrays(file))
            })
        };
        let is_inside =
            |folder: PathBuf| real.starts_with(folder) && !(holds_named_arrays(file) && has_other_samples());
        return argument.canonicalize().is_ok_and(is_inside);
    }
    files_read_for(argument).iter().any(|path| path.canonicalize().is_ok_and(|path| real.starts_with(path)))
}

/// What a pattern matches or a list names, or else `argument` itself.
pub fn files_read_for(argument: &Path) -> Vec<PathBuf> {
    let listed = || is_list(argument).then(|| list::every_file(argument));
    matches_of(argument).and_then(Result::ok).or_else(listed).unwrap_or(vec![argument.into()])
}
