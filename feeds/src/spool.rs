//! Many growing byte streams in one unnamed file, so that they cost one descriptor together.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What the streams' buffers may take together, as long as each is left its minimum.
const TOTAL_BUFFER_BYTES: usize = 16 << 20;
const MIN_BUFFER_BYTES: usize = 4 << 10;
const MAX_BUFFER_BYTES: usize = 256 << 10;

/// A stretch of a stream that is contiguous in the file.
#[derive(Debug)]
struct Extent {
    stream_start: u64,
    file_start: u64,
    len: u64,
}

#[derive(Debug, Default)]
struct Stream {
    extents: Vec<Extent>,
    buffer: Vec<u8>,
}

#[derive(Debug)]
struct SpoolFile {
    file: File,
    len: u64,
    output_path: PathBuf,
}

impl SpoolFile {
    /// Records nothing unless the whole write succeeds.
    fn extend(&mut self, extents: &mut Vec<Extent>, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.file.write_all_at(bytes, self.len)?;
        let len = bytes.len() as u64;
        match extents.last_mut() {
            Some(last) if last.file_start + last.len == self.len => last.len += len,
            last => {
                let stream_start = last.map_or(0, |last| last.stream_start + last.len);
                extents.push(Extent { stream_start, file_start: self.len, len });
            }
        }
        self.len += len;
        Ok(())
    }
}

pub(crate) struct Spool {
    file: SpoolFile,
    streams: Vec<Stream>,
    buffer_bytes: usize,
}

impl Spool {
    /// `folder` should be beside the output, because the system's temporary folder is often memory.
    pub fn new(folder: &Path, output_path: &Path, stream_count: usize) -> io::Result<Self> {
        let file = tempfile::tempfile_in(folder)?;
        Ok(Self {
            file: SpoolFile { file, len: 0, output_path: output_path.to_owned() },
            streams: (0..stream_count).map(|_| Stream::default()).collect(),
            buffer_bytes: (TOTAL_BUFFER_BYTES / stream_count.max(1))
                .clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES),
        })
    }

    /// After an error the stream is as it was.
    pub fn append(&mut self, stream: usize, bytes: &[u8]) -> io::Result<()> {
        let Stream { extents, buffer } = &mut self.streams[stream];
        if buffer.len() + bytes.len() > self.buffer_bytes {
            self.file.extend(extents, buffer)?;
            buffer.clear();
        }
        if bytes.len() >= self.buffer_bytes {
            return self.file.extend(extents, bytes);
        }
        buffer.reserve_exact(self.buffer_bytes - buffer.len());
        buffer.extend_from_slice(bytes);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Vec<SpooledBytes>> {
        for Stream { extents, buffer } in &mut self.streams {
            self.file.extend(extents, buffer)?;
        }
        let spool = Arc::new(self.file);
        let readable = |stream: Stream| SpooledBytes { spool: Arc::clone(&spool), extents: stream.extents };
        Ok(self.streams.into_iter().map(readable).collect())
    }
}

/// A finished stream.
#[derive(Debug)]
pub(crate) struct SpooledBytes {
    spool: Arc<SpoolFile>,
    extents: Vec<Extent>,
}

impl SpooledBytes {
    pub fn output_path(&self) -> &Path {
        &self.spool.output_path
    }

    pub fn read_at(&self, mut position: u64, mut out: &mut [u8]) -> io::Result<()> {
        let first = self.extents.partition_point(|extent| extent.stream_start + extent.len <= position);
        let mut extents = self.extents[first..].iter();
        while !out.is_empty() {
            let extent = extents.next().ok_or(io::ErrorKind::UnexpectedEof)?;
            let skipped = position - extent.stream_start;
            let (now, later) = out.split_at_mut(out.len().min((extent.len - skipped) as usize));
            self.spool.file.read_exact_at(now, extent.file_start + skipped)?;
            position += now.len() as u64;
            out = later;
        }
        Ok(())
    }
}
