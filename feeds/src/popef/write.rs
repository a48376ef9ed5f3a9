//! Writing blobs.

use std::io::{Seek, Write};
use std::path::Path;

use super::framing::blob_head;
use super::schema_capnp::BlobKind;
use super::{TensorInfo, messages, stamp};
use crate::sink::Sink;
use crate::{AtomicFile, Error, FeedEntry, Result, StoredTensor};

/// Writes one feed blob per part, without holding any in memory. A part's first axis counts its
/// tensors; a 0-d part is one tensor. bfloat16 is stored as float32.
pub fn write_feeds(path: &Path, entries: &[FeedEntry]) -> Result<()> {
    let mut file = AtomicFile::create(path)?;
    write_feeds_to(&mut file, entries)?;
    file.commit()
}

pub(crate) fn write_feeds_to(file: &mut AtomicFile, entries: &[FeedEntry]) -> Result<()> {
    write_stamped(file, "", |sink| {
        for FeedEntry { name, parts } in entries {
            parts.iter().try_for_each(|part| write_feed_blob(sink, name, part))?;
        }
        Ok(())
    })
}

fn write_feed_blob(sink: &mut Sink<impl Write>, name: &str, part: &StoredTensor) -> Result<()> {
    let (&count, shape) = part.shape().split_first().unwrap_or((&1, &[]));
    let count = u32::try_from(count).map_err(|_| {
        Error::in_file(
            sink.path(),
            format!("a feed blob cannot hold the {count} tensors of {name:?}; use .npz"),
        )
    })?;
    let info = TensorInfo::new(part.dtype(), shape);
    let payload_bytes = info.size_in_bytes() * u64::from(count);
    sink.put(&blob_head(BlobKind::Feed, &messages::encode_feed(name, &info, count), payload_bytes))?;
    sink.put_widened(part)
}

/// Writes the stamp, then the caller's blobs, then the stamp again with the final length.
pub(super) fn write_stamped(
    file: &mut AtomicFile,
    executable: &str,
    write_blobs: impl FnOnce(&mut Sink<&mut AtomicFile>) -> Result<()>,
) -> Result<()> {
    let path = file.path().to_owned();
    let mut sink = Sink::new(&mut *file, &path);
    sink.put(&stamp::encode(executable, 0))?;
    write_blobs(&mut sink)?;
    let mut restamp = || {
        let file_bytes = file.stream_position()?;
        file.rewind()?;
        file.write_all(&stamp::encode(executable, file_bytes))
    };
    restamp().map_err(|cause| Error::writing(&path, cause))
}
