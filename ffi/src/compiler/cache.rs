//! Keeps each compilation in a folder that is named after the hash of all that went in.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use accelrig_feeds::{Error, Result, TemporaryFolder, create_folder, sha256, sha256_of_files};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Compilation, Model, Source, cache_folder};

const RECORD: &str = "record.json";
const PARTIAL: &str = ".partial";
const LIMIT: &str = "ACCELRIG_COMPILE_CACHE_GB";
const DEFAULT_LIMIT_GB: f64 = 10.0;

pub struct Entry {
    pub folder: PathBuf,
    pub compilation: Compilation,
}

#[derive(Serialize, Deserialize)]
struct Record<N> {
    seconds: f64,
    /// Checked before a runtime sees the files, since it may crash on one that was cut short.
    sizes: BTreeMap<String, u64>,
    /// Checked while the runtime loads: a damaged weight would look like a fault of the device.
    crc32: u32,
    /// Facts from the compilation that cannot be read back from its files.
    note: N,
}

fn root() -> Result<PathBuf> {
    Ok(cache_folder()?.join("compiled"))
}

fn limit_bytes() -> Result<u64> {
    let Some(text) = std::env::var_os(LIMIT).filter(|text| !text.is_empty()) else {
        return Ok((DEFAULT_LIMIT_GB * 1e9) as u64);
    };
    let gigabytes =
        text.to_str().and_then(|limit| limit.trim().parse::<f64>().ok()).filter(|limit| *limit >= 0.0);
    let malformed = || Error::input(format!("{LIMIT}={}: expected a number, such as 10", text.display()));
    Ok((gigabytes.ok_or_else(malformed)? * 1e9) as u64)
}

/// Whether the cache is enabled and writable. Only for runtimes that can also load without it.
pub fn is_in_use() -> Result<bool> {
    let can_write = |root: PathBuf| create_folder(&root).is_ok() && tempfile::tempfile_in(root).is_ok();
    Ok(limit_bytes()? > 0 && root().is_ok_and(can_write))
}

/// Loads the cached entry with `reload`. If it is missing, damaged or does not load, calls `compile` to fill
/// an empty folder instead. The result of `compile` is returned even if the entry could not be stored.
pub fn load<T, N: Serialize + DeserializeOwned>(
    compiler: &str,
    model: &Model,
    settings: &[String],
    reload: impl Fn(&Path, N) -> Result<T>,
    compile: impl FnOnce(&Path) -> Result<(T, N)>,
) -> Result<(T, Result<Entry>)> {
    let (root, name) = (root()?, format!("{compiler}-{}", key(model, settings)?));
    let folder = root.join(&name);
    let entry = |was_cached, seconds| Entry {
        folder: folder.clone(),
        compilation: Compilation { was_cached, seconds },
    };
    if let Some((loaded, seconds)) = reuse(&folder, &reload) {
        return Ok((loaded, Ok(entry(true, seconds))));
    }
    let limit = limit_bytes()?;
    create_folder(&root).map_err(|error| error.advice("set ACCELRIG_CACHE to a folder you can write"))?;

    // Concurrent processes wait here while the first compiles. Since they waited, their loads count as cold too.
    let lock_path = root.join(format!(".{name}.lock"));
    let lock = File::create(&lock_path).map_err(|cause| Error::writing(&lock_path, cause))?;
    lock.lock().map_err(|cause| Error::writing(&lock_path, cause))?;
    if let Some((loaded, seconds)) = reuse(&folder, &reload) {
        return Ok((loaded, Ok(entry(false, seconds))));
    }
    let (work, began) = (TemporaryFolder::within(&root, &format!(".{name}{PARTIAL}"))?, Instant::now());
    let (compiled, note) = compile(work.path())?;
    let stored = publish(note, began, work.path(), &folder).map_err(|cause| Error::writing(&folder, cause));
    drop((work, lock));
    trim(&root, limit, &folder);
    Ok((compiled, stored.map(|seconds| entry(false, seconds))))
}

fn key(model: &Model, settings: &[String]) -> Result<String> {
    let content = match (&model.sha256, &model.source) {
        (Some(known), _) => known.clone(),
        (_, Source::TensorFlow(graph)) => graph.sha256(),
        (_, Source::OpenVinoIr(xml)) => {
            sha256_of_files([xml, &xml.with_extension("bin")].into_iter().filter(|file| file.exists()))?
        }
        (_, source) => {
            let onnx = source.open_onnx()?;
            let weights = onnx.external_files().into_iter().map(|path| sha256_of_files([path]));
            onnx.sha256() + &weights.collect::<Result<String>>()?
        }
    };
    Ok(sha256(format!("{:?}", (content, settings, env!("CARGO_PKG_VERSION")))))
}

fn sizes_in(folder: &Path) -> BTreeMap<String, u64> {
    let files = folder.read_dir().into_iter().flatten().flatten().filter(|file| file.file_name() != RECORD);
    files
        .filter_map(|file| Some((file.file_name().into_string().ok()?, file.metadata().ok()?.len())))
        .collect()
}

fn crc32_of(folder: &Path, sizes: &BTreeMap<String, u64>) -> io::Result<u32> {
    let (mut hasher, mut chunk) = (crc32fast::Hasher::new(), vec![0; 1 << 18]);
    for name in sizes.keys() {
        let mut file = File::open(folder.join(name))?;
        while let length @ 1.. = file.read(&mut chunk)? {
            hasher.update(&chunk[..length]);
        }
    }
    Ok(hasher.finalize())
}

/// Also returns how long compiling took.
fn reuse<T, N: DeserializeOwned>(folder: &Path, reload: impl Fn(&Path, N) -> Result<T>) -> Option<(T, f64)> {
    let Record { seconds, sizes, crc32, note } =
        serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()?;
    (sizes == sizes_in(folder)).then_some(())?;
    // The folder's time tells which entries were used last.
    let _ = File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
    std::thread::scope(|scope| {
        let found = scope.spawn(|| crc32_of(folder, &sizes).ok());
        let loaded = reload(folder, note).ok()?;
        (found.join().ok()? == Some(crc32)).then_some((loaded, seconds))
    })
}

fn publish(note: impl Serialize, began: Instant, work: &Path, folder: &Path) -> io::Result<f64> {
    let sizes = sizes_in(work);
    sizes.keys().try_for_each(|name| File::open(work.join(name))?.sync_all())?;
    let record =
        Record { crc32: crc32_of(work, &sizes)?, seconds: began.elapsed().as_secs_f64(), sizes, note };
    fs::write(work.join(RECORD), serde_json::to_vec(&record)?)?;
    let _ = fs::remove_dir_all(folder);
    fs::rename(work, folder).map(|()| record.seconds)
}

/// Removes what killed runs left, and the entries that were used least recently, but never `newest`.
fn trim(root: &Path, limit: u64, newest: &Path) {
    let mut entries = Vec::new();
    for path in root.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let name = path.file_name().unwrap_or_default().display().to_string();
        if let Some((hidden, _)) = name.split_once(PARTIAL) {
            let lock = File::create(root.join(format!("{hidden}.lock")));
            if lock.as_ref().is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(&path);
            }
        } else if !name.starts_with('.') && path != newest {
            entries.extend(path.metadata().and_then(|metadata| metadata.modified()).map(|used| (used, name)));
        }
    }
    entries.sort();
    let mut total: u64 = sizes_in(newest).values().sum();
    for (_, name) in entries.iter().rev() {
        total += sizes_in(&root.join(name)).values().sum::<u64>();
        if total > limit && fs::remove_dir_all(root.join(name)).is_ok() {
            let _ = fs::remove_file(root.join(format!(".{name}.lock")));
        }
    }
}
