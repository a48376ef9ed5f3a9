//! Outputs parked on disk, so that they can be checked or written after the timing in flat memory.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use accelrig_feeds::{DType, Error, Result, Tensor};

pub struct Spool(BufWriter<File>);

pub struct Replay<'a>(BufReader<&'a File>);

fn failed(cause: io::Error) -> Error {
    Error::system(format!("cannot keep the outputs on disk: {cause}; free some space, or set TMPDIR"))
}

impl Spool {
    /// A nameless file, on the disk of `output` if there is one.
    pub fn new(output: Option<&Path>) -> Result<Self> {
        let beside =
            output.and_then(Path::parent).map(|folder| tempfile::tempfile_in(Path::new(".").join(folder)));
        Ok(Self(BufWriter::with_capacity(
            1 << 16,
            beside.unwrap_or_else(tempfile::tempfile).map_err(failed)?,
        )))
    }

    pub fn push(&mut self, tensor: &Tensor) -> Result<()> {
        let header = [tensor.dtype().onnx_code() as usize, tensor.shape().len()];
        let parts = [bytemuck::cast_slice(&header), bytemuck::cast_slice(tensor.shape()), tensor.bytes()];
        parts.into_iter().try_for_each(|bytes| self.0.write_all(bytes)).map_err(failed)
    }

    /// Nothing may be pushed after this.
    pub fn replay(&mut self) -> Result<Replay<'_>> {
        self.0.rewind().map_err(failed)?;
        Ok(Replay(BufReader::with_capacity(1 << 16, self.0.get_ref())))
    }
}

impl Replay<'_> {
    /// The tensors come back in the order in which they were pushed.
    pub fn pop(&mut self) -> Result<Tensor> {
        let mut read = |bytes: &mut [u8]| self.0.read_exact(bytes).map_err(failed);
        let mut header = [0_usize; 2];
        read(bytemuck::cast_slice_mut(&mut header))?;
        let dtype = DType::from_any_onnx_code(header[0] as i32)
            .ok_or_else(|| failed(io::ErrorKind::InvalidData.into()))?;
        let mut shape = vec![0_usize; header[1]];
        read(bytemuck::cast_slice_mut(&mut shape))?;
        let mut tensor = Tensor::zeros(dtype, &shape)?;
        read(tensor.bytes_mut())?;
        Ok(tensor)
    }
}
