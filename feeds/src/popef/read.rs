//! Walking the blobs of a file.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::framing::{self, BlobReader, Frame};
use super::schema_capnp::BlobKind;
use super::{DataBlob, Executable, Opaque, Popef, messages, stamp};
use crate::Result;
use crate::format::Format;
use crate::input_file::{InputFile, invalid};

impl Popef {
    /// Reads every blob's description, and checks that its payload is all there.
    pub fn open(path: &Path) -> Result<Popef> {
        let file = InputFile::find(path)?;
        read_blobs(&file, &file.open()?).map_err(|cause| file.error(cause))
    }

    /// Fails if accelrig wrote the file, and it is cut short or of a newer version. No other reader would notice.
    pub fn check_stamp(path: &Path) -> Result<()> {
        let file = InputFile::find(path)?;
        let handle = file.open()?;
        let mut blobs = BlobReader::new(Arc::clone(&file), file.open()?);
        let first = blobs.next_frame().ok().flatten().filter(|frame| frame.kind == BlobKind::Opaque);
        match first.and_then(|frame| blobs.body(&frame, messages::decode_opaque).ok()) {
            Some(((name, _), payload)) if name == stamp::NAME => {
                stamp::check(&handle, 0, &payload).map_err(|cause| file.error(cause))
            }
            _ => Ok(()),
        }
    }

    /// Whether the file starts like a PopEF file, whatever its name.
    pub fn is_popef(path: &Path) -> bool {
        let format = || {
            let file = InputFile::find(path).ok()?;
            Format::of_content(&file, &file.open().ok()?).ok()?
        };
        format() == Some(Format::Popef)
    }
}

fn read_blobs(file: &Arc<InputFile>, handle: &File) -> io::Result<Popef> {
    if Format::of_content(file, handle)? != Some(Format::Popef) {
        return Err(invalid("is not a PopEF file: it does not start as one does"));
    }
    let mut popef = Popef {
        path: file.path.clone(),
        executables: Vec::new(),
        metadata: Vec::new(),
        tensors: Vec::new(),
        feeds: Vec::new(),
        opaques: Vec::new(),
    };
    let mut blobs = BlobReader::new(Arc::clone(file), handle.try_clone()?);
    while let Some(frame) = blobs.next_frame()? {
        let version = frame.version.clone();
        match frame.kind {
            BlobKind::Executable => {
                let ((name, compressed), payload) = blobs.body(&frame, messages::decode_executable)?;
                popef.executables.push(Executable { name, version, compressed, payload });
            }
            BlobKind::Metadata => {
                let (metadata, _) = blobs.body(&frame, |root| messages::decode_metadata(root, version))?;
                popef.metadata.push(metadata);
            }
            BlobKind::Tensor => popef.tensors.push(read_data_blob(&mut blobs, frame)?),
            BlobKind::Feed => popef.feeds.push(read_data_blob(&mut blobs, frame)?),
            BlobKind::Opaque => {
                let ((name, executable), payload) = blobs.body(&frame, messages::decode_opaque)?;
                if name == stamp::NAME {
                    stamp::check(handle, frame.start, &payload)?;
                }
                popef.opaques.push(Opaque { name, executable, version, payload });
            }
        }
    }
    Ok(popef)
}

fn read_data_blob(blobs: &mut BlobReader, frame: Frame) -> io::Result<DataBlob> {
    let is_feed = frame.kind == BlobKind::Feed;
    let decode = if is_feed { messages::decode_feed } else { messages::decode_tensor };
    let ((name, info, count), payload) = blobs.body(&frame, decode)?;
    // A longer payload is accepted: the SDK's manual lists feeds with more bytes than their tensors take.
    let needed = info.size_in_bytes().saturating_mul(count as u64);
    if needed > payload.len {
        let cause = format!("the tensors of {name:?} take {needed} bytes, and it holds {}", payload.len);
        return Err(framing::damaged(frame.start, cause));
    }
    Ok(DataBlob { name, version: frame.version, info, count, payload, is_feed })
}
