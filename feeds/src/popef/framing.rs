//! The inferred part of the format: how blobs lie in a file. No file from the Poplar SDK has confirmed it.
//!
//! There is no magic number. A blob is a header message, a description message and a raw payload, with
//! no padding; both messages are in Cap'n Proto's unpacked stream form. The header's size covers all three.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::sync::Arc;

use capnp::NotInSchema;

use super::Payload;
use super::schema_capnp::{BlobKind, blob_header};
use super::wire::{self, Decoded, Root};
use crate::input_file::{InputFile, invalid, truncated};

/// A header without a version: the segment table, the root pointer and the struct.
const HEADER_BYTES: u64 = 40;

/// All of a blob that comes before its payload.
pub(super) fn blob_head(kind: BlobKind, description: &[u8], payload_bytes: u64) -> Vec<u8> {
    let mut head = wire::encode(|root| {
        let mut header: blob_header::Builder = root.init_as();
        header.set_kind(kind);
        header.set_size(HEADER_BYTES + description.len() as u64 + payload_bytes);
    });
    head.extend_from_slice(description);
    head
}

/// A blob that lies wholly inside its file.
pub(super) struct Frame {
    pub kind: BlobKind,
    pub version: String,
    pub start: u64,
    end: u64,
}

pub(super) struct BlobReader {
    file: Arc<InputFile>,
    source: BufReader<File>,
    next_start: u64,
}

impl BlobReader {
    pub fn new(file: Arc<InputFile>, handle: File) -> Self {
        Self { file, source: BufReader::with_capacity(1 << 10, handle), next_start: 0 }
    }

    pub fn next_frame(&mut self) -> io::Result<Option<Frame>> {
        let start = self.next_start;
        let available = self.file.len - start;
        if available == 0 {
            return Ok(None);
        }
        if available < HEADER_BYTES {
            return Err(truncated(format!("it ends inside the header of the blob at byte {start}")));
        }
        self.source.seek(SeekFrom::Start(start))?;
        let decode = |root: Root<'_>| {
            let header: blob_header::Reader = root.get_as()?;
            Ok((header.get_kind(), header.get_size(), wire::text(header.get_version())?))
        };
        let (kind, size, version) =
            wire::read(&mut self.source, available, decode).map_err(|cause| damaged(start, cause))?;
        let kind = kind.map_err(|NotInSchema(code)| damaged(start, format!("its type {code} is unknown")))?;
        if size > available {
            return Err(truncated(format!(
                "the blob at byte {start} takes {size} bytes, and {available} remain"
            )));
        }
        if start + size <= self.source.stream_position()? {
            return Err(damaged(start, format!("{size} bytes cannot hold it")));
        }
        self.next_start = start + size;
        Ok(Some(Frame { kind, version, start, end: self.next_start }))
    }

    /// Reads the description of the frame that was returned last, and locates its payload.
    pub fn body<T>(
        &mut self,
        frame: &Frame,
        decode: impl FnOnce(Root<'_>) -> Decoded<T>,
    ) -> io::Result<(T, Payload)> {
        let available = frame.end - self.source.stream_position()?;
        let description =
            wire::read(&mut self.source, available, decode).map_err(|cause| damaged(frame.start, cause))?;
        let offset = self.source.stream_position()?;
        Ok((description, Payload { file: Arc::clone(&self.file), offset, len: frame.end - offset }))
    }
}

pub(super) fn damaged(blob_start: u64, cause: impl std::fmt::Display) -> io::Error {
    invalid(format!("the blob at byte {blob_start} is damaged: {cause}"))
}
