//! The output folder of Qualcomm's qnn-net-run: `Result_<n>/<tensor>.raw`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_core::paths::name_of;
use accelrig_feeds::{DType, Error, Result};

use super::flat_file::{Encoding, FlatFile};
use super::{Item, Kind, Sample, Stored, StoredData, Value};

const RESULT: &str = "Result_";
const NATIVE: &str = "_native";

/// `folder` holds the results, or is one of them. `None` if it is neither.
pub fn open(folder: &Path, native_dtype: Option<DType>) -> Result<Option<Stored>> {
    let mut results = BTreeMap::new();
    for path in entries(folder)?.into_iter().filter(|path| path.is_dir()) {
        results.extend(number_of(&path).map(|number| (number, path)));
    }
    // Samples are paired by position, so those after a gap would meet the wrong inputs.
    if let Some(gap) = (0..results.len()).find(|number| !results.contains_key(number)) {
        let cause = format!("lacks {RESULT}{gap}; copy it there, or name the folder of one result");
        return Err(Error::in_file(folder, cause));
    } else if results.is_empty() {
        if number_of(folder).is_none() || raw_files(folder)?.is_empty() {
            return Ok(None);
        }
        results.insert(0, folder.to_owned());
    }
    let mut samples = Vec::new();
    for (number, result) in &results {
        let name = (results.len() > 1).then(|| number.to_string());
        samples.push(Sample { name, items: items(result, native_dtype)?, ..Sample::default() });
    }
    let has_files = samples.iter().any(|sample| !sample.items.is_empty());
    Ok(has_files.then(|| stored(folder, samples)))
}

/// The files of one result in a folder of any name.
pub fn open_renamed(folder: &Path, native_dtype: Option<DType>) -> Result<Option<Stored>> {
    if !entries(folder)?.iter().any(|path| name_of(path).ends_with(".raw")) {
        return Ok(None);
    }
    Ok(Some(stored(folder, vec![Sample { items: items(folder, native_dtype)?, ..Sample::default() }])))
}

/// Without `--debug` it holds only results. The graph shows whether there are layers too.
fn stored(folder: &Path, samples: Vec<Sample>) -> Stored {
    Stored::new(folder, Kind::Folder, StoredData::Samples(samples))
}

fn number_of(result: &Path) -> Option<usize> {
    name_of(result).strip_prefix(RESULT)?.parse().ok()
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths: Vec<PathBuf> = paths.map_err(|cause| Error::in_file(folder, cause))?;
    Ok(paths.into_iter().filter(|path| !name_of(path).starts_with('.')).collect())
}

/// By the path below `result`, less the extension: each `/` in a tensor's name makes a folder.
fn raw_files(result: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![(String::new(), result.to_owned())]);
    while let Some((prefix, folder)) = folders.pop() {
        for path in entries(&folder)? {
            let name = format!("{prefix}{}", name_of(&path));
            if !path.is_dir() {
                files.extend(name.strip_suffix(".raw").map(|name| (name.to_owned(), path)));
            } else if !path.is_symlink() {
                folders.push((name + "/", path));
            }
        }
    }
    Ok(files)
}

/// A native file is read only where no float file holds the same tensor, dequantised.
fn items(result: &Path, native_dtype: Option<DType>) -> Result<Vec<Item>> {
    let files = raw_files(result)?;
    let item = |(stem, path): (&String, &PathBuf)| {
        let (name, encoding) = match stem.strip_suffix(NATIVE) {
            Some(name) if files.contains_key(name) => return None,
            Some(name) => (name, Encoding::Native(native_dtype)),
            None => (stem.as_str(), Encoding::Float32),
        };
        Some(Item::new(name, Value::Flat(Arc::new(FlatFile::new(path.clone(), encoding)))))
    };
    Ok(files.iter().filter_map(item).collect())
}
