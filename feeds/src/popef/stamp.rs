//! The opaque blob that opens every file we write: our format version, and the file's length.
//!
//! Without the length, a file cut between two blobs would pass for a whole one. It counts from the
//! stamp's own start, so that files can still be concatenated.

use std::io;
use std::os::unix::fs::FileExt;

use super::framing;
use super::schema_capnp::BlobKind;
use super::{Payload, messages};
use crate::Error;
use crate::input_file::{invalid, truncated};

pub(super) const NAME: &str = "accelrig.format";
const VERSION: u64 = 1;

/// The whole blob. Its size does not depend on `file_bytes`.
pub(super) fn encode(executable: &str, file_bytes: u64) -> Vec<u8> {
    let payload = [VERSION.to_le_bytes(), file_bytes.to_le_bytes()].concat();
    let description = messages::encode_opaque(NAME, executable);
    [framing::blob_head(BlobKind::Opaque, &description, payload.len() as u64), payload].concat()
}

pub(super) fn check(handle: &std::fs::File, blob_start: u64, payload: &Payload) -> io::Result<()> {
    let word = |index: u64| {
        if payload.len < (index + 1) * 8 {
            return Err(framing::damaged(blob_start, "the format stamp is too short"));
        }
        let mut bytes = [0; 8];
        handle.read_exact_at(&mut bytes, payload.offset + index * 8)?;
        Ok(u64::from_le_bytes(bytes))
    };
    let version = word(0)?;
    if version > VERSION {
        return Err(invalid(Error::too_new("format version", version, VERSION)));
    }
    let (written, present) = (word(1)?, payload.file.len - blob_start);
    if present < written {
        return Err(truncated(format!("{written} bytes were written, and {present} remain")));
    }
    Ok(())
}
