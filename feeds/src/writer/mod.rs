//! Writing tensors: one to a file, or request by request into a feed.

mod feed;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

pub use feed::FeedWriter;

use crate::format::{Format, npy, tensor_proto};
use crate::sink::{Elements, Sink};
use crate::{AtomicFile, Error, FileSet, Result, StagedFolder, StoredTensor, Tensor};

/// Writes `.npy`, `.pb` or raw `.bin`, by extension. Only `.pb` keeps `name`; `.npy` holds bfloat16 as float32.
pub fn save_tensor(path: &Path, name: &str, tensor: &Tensor) -> Result<()> {
    write(path, name, tensor)?.commit()
}

/// Like [`save_tensor`], without holding the array in memory.
pub fn save_stored(path: &Path, name: &str, stored: &StoredTensor) -> Result<()> {
    write(path, name, stored)?.commit()
}

impl FileSet {
    /// Adds the file that [`save_tensor`] would write.
    pub fn add_tensor(&mut self, path: &Path, name: &str, tensor: &Tensor) -> Result<()> {
        self.add(write(path, name, tensor)?)
    }

    /// Adds the file that [`save_stored`] would write.
    pub fn add_stored(&mut self, path: &Path, name: &str, stored: &StoredTensor) -> Result<()> {
        self.add(write(path, name, stored)?)
    }
}

impl StagedFolder {
    /// `name` may have folders. An earlier file of that name is an error.
    pub fn add_npy(&self, name: &Path, tensor: &Tensor) -> Result<()> {
        let (staged, failed) = (self.path().join(name), |cause| Error::writing(name, cause));
        if let Some(folder) = staged.parent().filter(|folder| *folder != self.path()) {
            std::fs::create_dir_all(folder).map_err(failed)?;
        }
        let mut file = BufWriter::new(File::create_new(&staged).map_err(failed)?);
        npy::write(&mut Sink::new(&mut file, name), tensor)?;
        file.flush().map_err(failed)
    }
}

fn write(path: &Path, name: &str, array: &impl Elements) -> Result<AtomicFile> {
    let Some(format @ (Format::Npy | Format::TensorProto | Format::Raw)) = Format::of_extension(path) else {
        return Err(Error::in_file(path, "cannot hold one tensor; end the name in .npy, .pb or .bin"));
    };
    let mut file = AtomicFile::create(path)?;
    let mut sink = Sink::new(&mut file, path);
    match format {
        Format::Npy => npy::write(&mut sink, array)?,
        Format::TensorProto => tensor_proto::write(&mut sink, name, array)?,
        _ => sink.put_elements(array)?,
    }
    Ok(file)
}
