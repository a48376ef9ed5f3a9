//! The places where an array's bytes can lie, and random access to each.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use flate2::read::DeflateDecoder;

use crate::input_file::{InputFile, invalid};
use crate::spool::SpooledBytes;
use crate::{Error, Result, Tensor};

/// Each `offset` is that of the array's first byte in its container.
#[derive(Clone, Debug)]
pub(crate) enum Location {
    Memory { tensor: Arc<Tensor>, origin: Option<Arc<InputFile>> },
    File { file: Arc<InputFile>, offset: u64 },
    Zip { file: Arc<InputFile>, member: ZipMember, offset: u64 },
    Spool { bytes: Arc<SpooledBytes>, offset: u64 },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ZipMember {
    pub start: u64,
    pub len: u64,
    /// `None` for a member that is stored as it is.
    pub deflated_len: Option<u64>,
    pub crc32: u32,
}

impl Location {
    pub fn path(&self) -> &Path {
        match self {
            Self::Memory { origin, .. } => origin.as_ref().map_or(Path::new(""), |file| &file.path),
            Self::File { file, .. } | Self::Zip { file, .. } => &file.path,
            Self::Spool { bytes, .. } => bytes.output_path(),
        }
    }

    pub fn error(&self, cause: impl Display) -> Error {
        match self {
            Self::Memory { origin: None, .. } => Error::input(cause),
            Self::Spool { .. } => Error::writing(self.path(), cause),
            _ => Error::in_file(self.path(), cause),
        }
    }

    pub(super) fn open(&self) -> Result<ArrayBytes> {
        let (container, offset) = match self {
            Self::Memory { tensor, .. } => (Container::Memory(Arc::clone(tensor)), 0),
            Self::File { file, offset } => (Container::File(file.open()?), *offset),
            Self::Spool { bytes, offset } => (Container::Spool(Arc::clone(bytes)), *offset),
            Self::Zip { file, member, offset } => {
                let reader = MemberReader::new(file.open()?, *member, *offset);
                (Container::Zip(Box::new(reader.map_err(|cause| file.error(cause))?)), *offset)
            }
        };
        Ok(ArrayBytes { container, offset })
    }
}

enum Container {
    Memory(Arc<Tensor>),
    File(File),
    Zip(Box<MemberReader>),
    Spool(Arc<SpooledBytes>),
}

/// An array's bytes as its container has them.
pub(super) struct ArrayBytes {
    container: Container,
    offset: u64,
}

impl ArrayBytes {
    /// The range must lie inside the array.
    pub fn read_at(&mut self, first_byte: usize, out: &mut [u8]) -> io::Result<()> {
        let position = self.offset + first_byte as u64;
        match &mut self.container {
            Container::Memory(tensor) => {
                out.copy_from_slice(&tensor.bytes()[first_byte..][..out.len()]);
                Ok(())
            }
            Container::File(file) => file.read_exact_at(out, position),
            Container::Zip(member) => member.read_at(position, out),
            Container::Spool(bytes) => bytes.read_at(position, out),
        }
    }
}

/// Reads a zip member, and checks its CRC once all of it has gone by in order.
struct MemberReader {
    file: File,
    member: ZipMember,
    /// The decoder and how much it has yielded; absent before the first read and after a failed one.
    inflating: Option<(DeflateDecoder<Take<File>>, u64)>,
    checksum: crc32fast::Hasher,
    summed_bytes: u64,
}

impl MemberReader {
    fn new(file: File, member: ZipMember, header_bytes: u64) -> io::Result<Self> {
        let checksum = crc32fast::Hasher::new();
        let mut reader = Self { file, member, inflating: None, checksum, summed_bytes: 0 };
        // The CRC covers the header too.
        reader.read_at(0, &mut vec![0; header_bytes as usize])?;
        Ok(reader)
    }

    fn read_at(&mut self, position: u64, out: &mut [u8]) -> io::Result<()> {
        match self.member.deflated_len {
            Some(deflated_len) => self.inflate(deflated_len, position, out)?,
            None => self.file.read_exact_at(out, self.member.start + position)?,
        }
        self.sum(position, out);
        if self.summed_bytes == self.member.len && self.checksum.clone().finalize() != self.member.crc32 {
            return Err(invalid("is damaged: an array does not match its checksum"));
        }
        Ok(())
    }

    fn inflate(&mut self, deflated_len: u64, position: u64, out: &mut [u8]) -> io::Result<()> {
        let (mut decoder, mut yielded) = match self.inflating.take() {
            Some((decoder, yielded)) if yielded <= position => (decoder, yielded),
            _ => {
                let mut file = self.file.try_clone()?;
                file.seek(SeekFrom::Start(self.member.start))?;
                (DeflateDecoder::new(file.take(deflated_len)), 0)
            }
        };
        let damaged = |cause| invalid(format!("is damaged: an array does not decompress ({cause})"));
        let mut skipped = Vec::new();
        while yielded < position {
            skipped.resize((position - yielded).min(1 << 16) as usize, 0);
            decoder.read_exact(&mut skipped).map_err(damaged)?;
            self.sum(yielded, &skipped);
            yielded += skipped.len() as u64;
        }
        decoder.read_exact(out).map_err(damaged)?;
        self.inflating = Some((decoder, position + out.len() as u64));
        Ok(())
    }

    /// Adds the part of `bytes` that continues what has been summed.
    fn sum(&mut self, position: u64, bytes: &[u8]) {
        let already_summed = self.summed_bytes.checked_sub(position);
        if let Some(fresh) = already_summed.and_then(|count| bytes.get(count as usize..)) {
            self.checksum.update(fresh);
            self.summed_bytes += fresh.len() as u64;
        }
    }
}
