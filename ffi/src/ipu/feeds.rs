//! Feed files through the SDK's own reader and writer.

use std::ffi::c_void;
use std::fmt::Display;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::ptr;

use accelrig_feeds::popef::Popef;
use accelrig_feeds::{AtomicFile, DType, Error, FeedEntry, Result, StoredTensor, Tensor, TensorReader};

use super::bindings as c;
use super::shim::{Shim, TensorDescription, c_string, call, described};

struct FeedFile(&'static Shim, *mut c::ipu_feeds);

impl Drop for FeedFile {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { self.0.api.ipu_feeds_close(self.1) };
    }
}

/// Fails unless the shim is installed, and was built with its part for feeds.
pub fn check_feeds() -> Result<()> {
    let shim = Shim::get()?;
    // SAFETY: the call takes only the place for its error.
    call(|error| unsafe { shim.api.ipu_feeds_available(error) }).map_err(Error::system)
}

fn unreadable(path: &Path, cause: impl Display) -> Error {
    Error::in_file(path, format!("the Poplar SDK cannot read it: {cause}"))
}

fn open(path: &Path) -> Result<(FeedFile, Vec<TensorDescription>)> {
    check_feeds()?;
    let shim = Shim::get()?;
    let (c_path, mut handle, mut list, mut count) = (c_string(path)?, ptr::null_mut(), ptr::null(), 0);
    // SAFETY: the path outlives the call, which fills the rest.
    call(|error| unsafe {
        shim.api.ipu_feeds_open(c_path.as_ptr(), &mut handle, &mut list, &mut count, error)
    })
    .map_err(|cause| unreadable(path, cause))?;
    let file = FeedFile(shim, handle);
    // SAFETY: `file` keeps the list's handle open.
    let feeds = unsafe { described(list, count) }.map_err(|error| error.context(path.display()))?;
    Ok((file, feeds))
}

/// Whether the SDK finds a feed blob in the file.
pub fn holds_feeds(path: &Path) -> Result<bool> {
    Ok(!open(path)?.1.is_empty())
}

/// Reads every feed blob into memory. A blob is one part, whose first axis counts its tensors.
pub fn read_feeds(path: &Path) -> Result<Vec<FeedEntry>> {
    Popef::check_stamp(path)?;
    let mut bytes_left = path.metadata().map_err(|cause| Error::in_file(path, cause))?.len() as usize;
    let (file, feeds) = open(path)?;
    if feeds.is_empty() {
        return Err(Error::in_file(path, "holds no feeds; name a file of input data"));
    }

    let mut entries: Vec<FeedEntry> = Vec::new();
    for (index, TensorDescription { name, dtype, shape, count, .. }) in feeds.into_iter().enumerate() {
        let shape = [&[count], &shape[..]].concat();
        bytes_left =
            dtype.bytes_for(&shape).and_then(|bytes| bytes_left.checked_sub(bytes)).ok_or_else(|| {
                Error::in_file(
                    path,
                    format!("is damaged: it is too short for {name:?}, which is {dtype} {shape:?}"),
                )
            })?;
        let mut tensor = Tensor::zeros(dtype, &shape)?;
        let bytes = tensor.bytes_mut();
        // SAFETY: the handle is open, and the call fills exactly this buffer.
        call(|error| unsafe {
            file.0.api.ipu_feeds_read(file.1, index, bytes.as_mut_ptr(), bytes.len(), error)
        })
        .map_err(|cause| unreadable(path, cause))?;
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        let part = StoredTensor::in_memory(tensor);
        match entries.iter_mut().find(|entry| entry.name == name) {
            Some(entry) => entry.parts.push(part),
            None => entries.push(FeedEntry { name, parts: vec![part] }),
        }
    }
    Ok(entries)
}

/// Writes one feed blob per part, a megabyte at a time; the file appears whole or not at all. A part's first
/// axis counts its tensors, and a 0-d part is one tensor. bfloat16 is stored as float32.
pub fn write_feeds(path: &Path, entries: &[FeedEntry]) -> Result<()> {
    let shim = Shim::get()?;
    let (mut parts, mut list, mut pointed_to) = (Vec::new(), Vec::new(), Vec::new());
    for (name, part) in entries.iter().flat_map(|entry| entry.parts.iter().map(|part| (&entry.name, part))) {
        let (&count, shape) = part.shape().split_first().unwrap_or((&1, &[]));
        if u32::try_from(count).is_err() {
            return Err(Error::in_file(path, format!("a feed blob cannot hold {count} tensors; use .npz")));
        }
        let (name, shape) = (c_string(name)?, shape.iter().map(|&size| size as i64).collect::<Vec<_>>());
        pointed_to.push((name, shape));
        let (name, shape) = &pointed_to[parts.len()];
        list.push(c::ipu_tensor {
            name: name.as_ptr(),
            type_: if part.dtype() == DType::BF16 { DType::F32 } else { part.dtype() }.onnx_code(),
            shape: shape.as_ptr(),
            rank: shape.len(),
            count: count as u64,
            is_per_replica: false,
        });
        parts.push(part);
    }

    let mut transfer = Transfer { parts, reader: None, file: AtomicFile::create(path)?, error: None };
    let context = (&raw mut transfer).cast();
    let io = c::ipu_feed_io { context, read: Some(read), write: Some(write), seek: Some(seek) };
    // SAFETY: all that the list and `io` point to outlives the call, which uses them on this thread only.
    let written = call(|error| unsafe { shim.api.ipu_feeds_write(list.as_ptr(), list.len(), &io, error) });
    transfer.error.map_or(written.map_err(|cause| Error::writing(path, cause)), Err)?;
    transfer.file.commit()
}

/// The context of the three functions below.
struct Transfer<'a> {
    parts: Vec<&'a StoredTensor>,
    reader: Option<(usize, TensorReader)>,
    file: AtomicFile,
    /// The first error in our callbacks. It is more specific than the error that the SDK then reports.
    error: Option<Error>,
}

impl Transfer<'_> {
    fn read(&mut self, part: usize, offset: usize, into: &mut [u8]) -> Result<()> {
        let dtype = self.parts[part].dtype();
        let reader = match &mut self.reader {
            Some((open, reader)) if *open == part => reader,
            other => &mut other.insert((part, self.parts[part].reader()?)).1,
        };
        if dtype != DType::BF16 {
            return reader.read_at(offset / dtype.size(), into);
        }
        let mut narrow = Tensor::zeros(dtype, &[into.len() / DType::F32.size()])?;
        reader.read_at(offset / DType::F32.size(), narrow.bytes_mut())?;
        into.copy_from_slice(narrow.cast(DType::F32)?.bytes());
        Ok(())
    }

    fn keep_error<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.error.get_or_insert(error)).ok()
    }
}

unsafe extern "C" fn read(
    context: *mut c_void,
    part: usize,
    offset: u64,
    into: *mut u8,
    bytes: usize,
) -> bool {
    // SAFETY: the context is `write_feeds`' own, and the shim passes an initialised buffer of that length.
    let (transfer, into) =
        unsafe { (&mut *context.cast::<Transfer>(), std::slice::from_raw_parts_mut(into, bytes)) };
    let result = transfer.read(part, offset as usize, into);
    transfer.keep_error(result).is_some()
}

unsafe extern "C" fn write(context: *mut c_void, data: *const u8, bytes: usize) -> bool {
    // SAFETY: as in `read`.
    let (transfer, data) =
        unsafe { (&mut *context.cast::<Transfer>(), std::slice::from_raw_parts(data, bytes)) };
    let result = transfer.file.write_all(data).map_err(|cause| Error::writing(transfer.file.path(), cause));
    transfer.keep_error(result).is_some()
}

unsafe extern "C" fn seek(context: *mut c_void, offset: i64, origin: i32) -> i64 {
    // SAFETY: the context is `write_feeds`' own.
    let transfer = unsafe { &mut *context.cast::<Transfer>() };
    let position = match origin {
        0 => SeekFrom::Start(offset as u64),
        1 => SeekFrom::Current(offset),
        _ => SeekFrom::End(offset),
    };
    let result = transfer.file.seek(position).map_err(|cause| Error::writing(transfer.file.path(), cause));
    transfer.keep_error(result).map_or(-1, |position| position as i64)
}
