//! Whether a runtime's files are whole. The loader maps a library without checking its length, and then crashes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use accelrig_feeds::{AtomicFile, Error, Result};
use serde::{Deserialize, Serialize};

const RECORD: &str = "accelrig-files.json";

/// What a folder of the cache held when it was set up, by file name.
#[derive(Default, Serialize, Deserialize)]
pub struct Record(BTreeMap<String, Entry>);

#[derive(Serialize, Deserialize)]
struct Entry {
    bytes: u64,
    crc32: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Quick enough for every start.
    Lengths,
    Contents,
}

impl Record {
    pub fn add(&mut self, name: String, bytes: u64, crc32: u32) {
        self.0.insert(name, Entry { bytes, crc32 });
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        AtomicFile::save(&folder.join(RECORD), &serde_json::to_vec(self).map_err(Error::system)?)
    }
}

/// A folder that an earlier release set up has no record, and its libraries are checked by their own headers.
pub fn check_folder(folder: &Path, depth: Depth) -> Result<()> {
    let record = fs::read(folder.join(RECORD)).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let Some(Record(entries)) = record else {
        let files = folder.read_dir().into_iter().flatten().flatten();
        let mut libraries = files.filter(|file| file.file_name().to_string_lossy().contains(".so"));
        return libraries.try_for_each(|library| check_library(&library.path()));
    };
    for (name, entry) in entries {
        let path = folder.join(name);
        match path.metadata().map(|file| file.len()) {
            Err(_) => return Err(damaged(&path, "is missing")),
            Ok(bytes) if bytes < entry.bytes => return Err(cut_short(&path, bytes)),
            Ok(bytes)
                if bytes > entry.bytes
                    || depth == Depth::Contents && crc32(&path).ok() != Some(entry.crc32) =>
            {
                return Err(damaged(&path, "has changed since it was set up"));
            }
            Ok(_) => {}
        }
    }
    Ok(())
}

/// Fails if the file ends before its headers say that it does. Any other fault is the loader's to report.
pub fn check_library(path: &Path) -> Result<()> {
    let Some(Ok(file)) = path.is_file().then(|| File::open(path)) else { return Ok(()) };
    let bytes = file.metadata().map_or(0, |file| file.len());
    match stated_length(&file) {
        Ok(stated) if stated <= bytes => Ok(()),
        _ => Err(cut_short(path, bytes)),
    }
}

/// Where the last segment or table of a 64-bit ELF file ends; 0 for any other file.
fn stated_length(file: &File) -> io::Result<u64> {
    let number = |offset: u64, width: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..width], offset).map(|()| u64::from_le_bytes(bytes))
    };
    if number(0, 6)?.to_le_bytes() != *b"\x7fELF\x02\x01\0\0" {
        return Ok(0);
    }
    let (segments, segment_bytes, segment_count) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
    let (sections, section_bytes, section_count) = (number(0x28, 8)?, number(0x3a, 2)?, number(0x3c, 2)?);
    (0..segment_count).try_fold(sections.saturating_add(section_bytes * section_count), |end, index| {
        let field = |offset| number(segments.saturating_add(index * segment_bytes + offset), 8);
        Ok(end.max(field(0x08)?.saturating_add(field(0x20)?)))
    })
}

fn crc32(path: &Path) -> io::Result<u32> {
    let (mut file, mut hasher, mut chunk) = (File::open(path)?, crc32fast::Hasher::new(), vec![0; 1 << 18]);
    while let length @ 1.. = file.read(&mut chunk)? {
        hasher.update(&chunk[..length]);
    }
    Ok(hasher.finalize())
}

fn cut_short(path: &Path, bytes: u64) -> Error {
    damaged(path, &format!("is cut short, at {bytes} bytes"))
}

fn damaged(path: &Path, fault: &str) -> Error {
    Error::system(format!("{} {fault}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_that_ends_anywhere_early_is_cut_short() {
        let (whole, folder) = (fs::read("/bin/sh").unwrap(), tempfile::tempdir().unwrap());
        let library = folder.path().join("libany.so.1");
        for length in [0, 3, 60, 200, whole.len() / 2, whole.len() - 1] {
            fs::write(&library, &whole[..length]).unwrap();
            let refusal = check_folder(folder.path(), Depth::Lengths).unwrap_err().to_string();
            assert!(refusal.ends_with(&format!("libany.so.1 is cut short, at {length} bytes")), "{refusal}");
        }
        fs::write(&library, whole).unwrap();
        assert!(check_folder(folder.path(), Depth::Contents).is_ok());
    }
}
