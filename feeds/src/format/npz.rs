//! NumPy's `.npz`: a zip archive of `.npy` members.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use flate2::read::DeflateDecoder;
use zip::read::ZipFile;
use zip::write::FullFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy;
use super::parts::{self, KeyedArray};
use crate::input_file::{InputFile, invalid, truncated};
use crate::sink::Sink;
use crate::stored::{Location, ZipMember};
use crate::{AtomicFile, Error, FeedEntry, Result, StoredTensor};

const MEMBER_SUFFIX: &str = ".npy";
/// The member comment for [`KeyedArray::marked_whole`]. NumPy ignores comments.
const WHOLE_MARK: &str = "accelrig.whole";
/// Deflate spends at least two bits on 258 bytes.
const MAX_DEFLATE_RATIO: u64 = 1032;

/// A member that cannot be read, and is not wanted, becomes an entry with no parts.
pub(crate) fn open(
    file: &Arc<InputFile>,
    handle: &File,
    is_wanted: &dyn Fn(&str) -> bool,
) -> io::Result<Vec<FeedEntry>> {
    let damaged = |cause| invalid(format!("is a truncated or damaged .npz file ({cause})"));
    let mut archive = ZipArchive::new(BufReader::new(handle)).map_err(damaged)?;
    // When the end is cut off, the search for the directory can settle on look-alike bytes inside an array.
    if archive.offset() != 0 {
        return Err(truncated("its zip directory is missing"));
    }
    if archive.has_duplicate_names() {
        return Err(invalid("holds two arrays of the same name"));
    }
    let (mut arrays, mut unread, is_alone) = (Vec::new(), Vec::new(), archive.len() == 1);
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(damaged)?;
        if member.is_dir() {
            continue;
        }
        let name = member.name().map_err(damaged)?.into_owned();
        let key = name.strip_suffix(MEMBER_SUFFIX).unwrap_or(&name).to_owned();
        let marked_whole = member.comment() == WHOLE_MARK;
        let is_needed = is_alone || is_wanted(&key) || key.rsplit_once('/').is_some_and(|it| is_wanted(it.0));
        match describe(file, member) {
            Ok(stored) => arrays.push(KeyedArray { key, stored, marked_whole }),
            Err(cause) if is_needed => return Err(invalid(format!("member {key:?}: {cause}"))),
            Err(_) => unread.push(FeedEntry { name: key, parts: Vec::new() }),
        }
    }
    Ok(parts::join(arrays).into_iter().chain(unread).collect())
}

fn describe(file: &Arc<InputFile>, raw: ZipFile<'_, impl Read>) -> io::Result<StoredTensor> {
    if raw.encrypted() {
        return Err(invalid("is encrypted"));
    }
    let (len, stored_len) = (raw.size(), raw.compressed_size());
    let (deflated_len, longest) = match raw.compression() {
        CompressionMethod::Stored => (None, stored_len),
        CompressionMethod::Deflated => (Some(stored_len), stored_len.saturating_mul(MAX_DEFLATE_RATIO)),
        _ => return Err(invalid("is compressed with something other than deflate; save it with np.savez")),
    };
    let start =
        raw.data_start().filter(|start| start.saturating_add(stored_len) <= file.len && len <= longest);
    let start = start.ok_or_else(|| truncated(format!("the file cannot hold its {len} bytes")))?;
    let member = ZipMember { start, len, deflated_len, crc32: raw.crc32() };
    let locate = |offset| Location::Zip { file: Arc::clone(file), member, offset };
    match deflated_len {
        Some(_) => npy::describe(DeflateDecoder::new(raw), len, locate),
        None => npy::describe(raw, len, locate),
    }
}

/// Why `name` would not come back from `np.load`, if so.
pub(crate) fn name_problem(name: &str) -> Option<&'static str> {
    // A member's name has a 16-bit length, and needs room for an index and the suffix.
    if name.len() > 65_000 {
        return Some("it is too long for a zip archive");
    }
    name.contains('\0').then_some("zip names end at a NUL character")
}

pub(crate) fn write(file: &mut AtomicFile, arrays: &[KeyedArray]) -> Result<()> {
    let path = file.path().to_owned();
    let failure = OnceCell::new();
    let check = || failure.get().map_or(Ok(()), |cause| Err(Error::writing(&path, cause)));
    let mut archive = ZipWriter::new(DeferredErrors { file, position: 0, end: 0, failure: &failure });
    for KeyedArray { key, stored, marked_whole } in arrays {
        // The margin covers the header, and bfloat16 doubling in size.
        let needs_zip64 = stored.len() * stored.dtype().size() >= 1 << 30;
        let mut options =
            FullFileOptions::default().compression_method(CompressionMethod::Stored).large_file(needs_zip64);
        if *marked_whole {
            options = options.with_file_comment(WHOLE_MARK);
        }
        let started = archive.start_file(format!("{key}{MEMBER_SUFFIX}"), options);
        started.map_err(|cause| Error::writing(&path, cause))?;
        npy::write(&mut Sink::new(&mut archive, &path), stored)?;
        check()?;
    }
    archive.finish().map_err(|cause| Error::writing(&path, cause))?;
    check()
}

/// Keeps the first failure aside and discards all that follows, because a `ZipWriter` that meets
/// an error prints to standard error when it is dropped.
struct DeferredErrors<'a> {
    file: &'a mut AtomicFile,
    position: u64,
    end: u64,
    failure: &'a OnceCell<io::Error>,
}

impl DeferredErrors<'_> {
    fn attempt(&mut self, action: impl FnOnce(&mut AtomicFile) -> io::Result<()>) {
        if self.failure.get().is_none()
            && let Err(cause) = action(self.file)
        {
            self.failure.get_or_init(|| cause);
        }
    }
}

impl Write for DeferredErrors<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(AtomicFile::flush);
        Ok(())
    }
}

impl Seek for DeferredErrors<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.end.saturating_add_signed(step),
        };
        if position != self.position {
            self.attempt(|file| file.seek(SeekFrom::Start(position)).map(drop));
            self.position = position;
        }
        Ok(position)
    }
}
