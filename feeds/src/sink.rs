//! Copying elements into an output, from memory or from another file.

use std::io::Write;
use std::path::Path;

use crate::{DType, Error, Result, StoredTensor, Tensor, narrow};

/// A multiple of every element size.
const CHUNK_BYTES: usize = 1 << 20;

/// An array that can be written out.
pub(crate) trait Elements {
    fn dtype(&self) -> DType;
    fn shape(&self) -> &[usize];
    /// Passes on all elements, whole and in row-major order.
    fn for_each_chunk(&self, take: impl FnMut(&[u8]) -> Result<()>) -> Result<()>;
}

impl Elements for Tensor {
    fn dtype(&self) -> DType {
        self.dtype()
    }

    fn shape(&self) -> &[usize] {
        self.shape()
    }

    fn for_each_chunk(&self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        take(self.bytes())
    }
}

impl Elements for StoredTensor {
    fn dtype(&self) -> DType {
        self.dtype()
    }

    fn shape(&self) -> &[usize] {
        self.shape()
    }

    fn for_each_chunk(&self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let size = self.dtype().size();
        let total_bytes = self.len() * size;
        let mut reader = self.reader()?;
        let mut chunk = Vec::new();
        for start in (0..total_bytes).step_by(CHUNK_BYTES) {
            chunk.resize(CHUNK_BYTES.min(total_bytes - start), 0);
            reader.read_at(start / size, &mut chunk)?;
            take(&chunk)?;
        }
        Ok(())
    }
}

/// An output whose failures are reported as failures to write `path`.
pub(crate) struct Sink<'a, W> {
    out: W,
    path: &'a Path,
}

impl<'a, W: Write> Sink<'a, W> {
    pub fn new(out: W, path: &'a Path) -> Self {
        Self { out, path }
    }

    pub fn path(&self) -> &'a Path {
        self.path
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.out.write_all(bytes).map_err(|cause| Error::writing(self.path, cause))
    }

    pub fn put_elements(&mut self, array: &impl Elements) -> Result<()> {
        array.for_each_chunk(|chunk| match array.dtype().is_packed() {
            true => self.put(&Vec::from_iter(narrow::pack(chunk))),
            false => self.put(chunk),
        })
    }

    /// For formats that have only NumPy's types, and hold the others [widened](DType::widened).
    pub fn put_widened(&mut self, array: &impl Elements) -> Result<()> {
        let (dtype, mut widened) = (array.dtype(), Vec::new());
        if dtype.widened() == dtype {
            return self.put_elements(array);
        }
        array.for_each_chunk(|chunk| {
            chunk.chunks(CHUNK_BYTES).try_for_each(|piece| {
                if dtype.is_narrow() {
                    return self.put(
                        Tensor::from_bytes(dtype, &[piece.len()], piece)?.cast(dtype.widened())?.bytes(),
                    );
                }
                // bfloat16 is the upper half of a float32.
                widened.clear();
                widened.extend(piece.as_chunks().0.iter().map(|&[low, high]| [0, 0, low, high]));
                self.put(widened.as_flattened())
            })
        })
    }
}
