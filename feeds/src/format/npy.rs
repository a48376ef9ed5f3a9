//! NumPy's `.npy`: a header, then the elements.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use super::npy_header;
use crate::input_file::{InputFile, invalid, truncated};
use crate::sink::{Elements, Sink};
use crate::stored::{Location, checked_bytes};
use crate::{Result, StoredTensor};

pub(crate) fn open(file: &Arc<InputFile>, handle: &File) -> io::Result<StoredTensor> {
    describe(handle, file.len, |offset| Location::File { file: Arc::clone(file), offset })
}

/// Reads the header of `.npy` content that is `content_len` long. `locate` is given the data's offset.
pub(super) fn describe(
    content: impl Read,
    content_len: u64,
    locate: impl FnOnce(u64) -> Location,
) -> io::Result<StoredTensor> {
    let npy_header::Header { dtype, shape, order, len } = npy_header::read(content.take(content_len))?;
    let (expected, actual) = (checked_bytes(dtype, &shape)?, content_len - len);
    let sizes = || format!("{dtype} {shape:?} takes {expected} bytes, and {actual} follow the header");
    if actual < expected {
        return Err(truncated(sizes()));
    }
    // NumPy would ignore the rest, but that loses samples when several arrays were saved into one file.
    if actual > expected {
        return Err(invalid(format!("is longer than its array: {}; save one array per file", sizes())));
    }
    Ok(StoredTensor::at(locate(len), dtype, shape, order))
}

pub(crate) fn write(sink: &mut Sink<impl Write>, array: &impl Elements) -> Result<()> {
    sink.put(&npy_header::encode(array.dtype(), array.shape()))?;
    sink.put_widened(array)
}
