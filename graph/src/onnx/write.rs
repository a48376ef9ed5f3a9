//! Writing a model to memory or to disk.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use accelrig_feeds::{AtomicFile, Error, FileSet, Result, Stream};

use super::OnnxModel;
use super::external::{EXTERNAL, ExternalRange, for_each_external};
use super::proto::{EntryProto, ModelProto, TensorProto};
use super::wire::Message;
use crate::limits::MAX_MESSAGE_BYTES;

/// Runtimes map external data and use it in place, so each tensor starts on a cache line.
const DATA_ALIGNMENT: u64 = 64;

/// Shape inference reads smaller weights, and cannot follow them to another file.
const FEWEST_MOVED_BYTES: usize = 1024;

/// How much external data is held in memory at a time.
pub const CHUNK_BYTES: usize = 1 << 20;

impl OnnxModel {
    /// The model as a file's content, still referring to external data in [`folder`](Self::folder).
    pub fn to_bytes(&self) -> Vec<u8> {
        self.source.as_ref().map_or_else(|| self.proto.encode(), |source| source.to_vec())
    }

    /// The size of the weights that are in other files.
    pub fn external_bytes(&self) -> Result<u64> {
        let mut total = 0u64;
        if self.has_external_data() {
            for_each_external(&mut ModelProto::clone(&self.proto), &mut |tensor| {
                total = total.saturating_add(self.external_range(tensor)?.length);
                Ok(())
            })?;
        }
        Ok(total)
    }

    /// The model with its external data inlined.
    pub fn to_self_contained_bytes(&self) -> Result<Vec<u8>> {
        if !self.has_external_data() {
            return Ok(self.to_bytes());
        }
        // Checked first, so that a model that cannot fit is never loaded.
        self.check_fits_one_file(self.external_bytes()?)?;
        let mut proto = ModelProto::clone(&self.proto);
        for_each_external(&mut proto, &mut |tensor| {
            let range = self.external_range(tensor)?;
            let mut values = vec![0; range.length as usize];
            range.read_at(0, &mut values)?;
            tensor.raw_data = Some(values.into());
            tensor.external_data.clear();
            tensor.data_location = None;
            Ok(())
        })?;
        self.check_fits_one_file(proto.encoded_len() as u64)?;
        Ok(proto.encode())
    }

    /// Writes the model to `path`, and any external data to `<path>.data`.
    /// The files that the model was read from are never overwritten.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.commit(path.as_ref(), false)
    }

    /// Like [`save`](Self::save), but the larger weights that the model holds itself go to `<path>.data` too.
    pub fn save_with_external_data(&self, path: impl AsRef<Path>) -> Result<()> {
        self.commit(path.as_ref(), true)
    }

    fn commit(&self, path: &Path, moves_weights: bool) -> Result<()> {
        match self.write(path, moves_weights)? {
            (file, None) => file.commit(),
            (file, Some((data, mut proto))) => file.commit_with_data(data, |name| {
                for_each_external(&mut proto, &mut |tensor| {
                    set_entry(tensor, "location", name.into());
                    Ok(())
                })?;
                Ok(proto.encode())
            }),
        }
    }

    /// Like [`save`](Self::save), for a model that belongs with other files.
    pub fn save_among(&self, files: &mut FileSet, path: &Path) -> Result<()> {
        let (file, data) = self.write(path, false)?;
        data.map(|(data, _)| data).into_iter().chain([file]).try_for_each(|file| files.add(file))
    }

    /// The model's file and, if it has external data, that file and the model that refers to it.
    fn write(
        &self,
        path: &Path,
        moves_weights: bool,
    ) -> Result<(AtomicFile, Option<(AtomicFile, ModelProto)>)> {
        refuse_overwriting(&self.origin, path)?;
        if !moves_weights && self.proto.encoded_len() as u64 > MAX_MESSAGE_BYTES {
            return Err(Error::in_file(
                path,
                "would be over 2 GiB, which no ONNX file can be; change fewer weights",
            ));
        }
        let mut model_file = AtomicFile::create(path)?;
        if !moves_weights && !self.has_external_data() {
            match &self.source {
                Some(source) => append(&mut model_file, source)?,
                None => self.proto.write_to(&mut model_file).map_err(|cause| Error::writing(path, cause))?,
            }
            return Ok((model_file, None));
        }
        if Stream::at(path).is_some() {
            return Err(Error::in_file(path, "is a stream, and this model has a data file too; name a file"));
        }
        let file_name = path.file_name().and_then(|name| name.to_str());
        let file_name = file_name.ok_or_else(|| Error::in_file(path, "ONNX needs a file name in UTF-8"))?;
        let location = format!("{file_name}.data");
        let data_path = path.with_file_name(&location);
        refuse_overwriting(&self.origin, &data_path)?;
        let mut data_file = AtomicFile::create(&data_path)?;

        let mut proto = ModelProto::clone(&self.proto);
        let mut end = 0u64;
        for_each_external(&mut proto, &mut |tensor| {
            let range = self.external_range(tensor)?;
            refuse_overwriting(&range.path, path)?;
            refuse_overwriting(&range.path, &data_path)?;
            let offset = end.next_multiple_of(DATA_ALIGNMENT);
            append(&mut data_file, &vec![0; (offset - end) as usize])?;
            copy(&range, &mut data_file)?;
            end = offset + range.length;
            relocate(tensor, &location, offset, range.length);
            Ok(())
        })?;
        let graphs = proto.graph.iter_mut().filter(|_| moves_weights);
        for tensor in graphs.flat_map(|graph| &mut Arc::make_mut(graph).initializers).map(Arc::make_mut) {
            if let Some(values) = tensor.raw_data.take_if(|values| values.len() >= FEWEST_MOVED_BYTES) {
                let offset = end.next_multiple_of(DATA_ALIGNMENT);
                append(&mut data_file, &vec![0; (offset - end) as usize])?;
                append(&mut data_file, &values)?;
                (end, tensor.data_location) = (offset + values.len() as u64, Some(EXTERNAL));
                relocate(tensor, &location, offset, values.len() as u64);
            }
        }
        append(&mut model_file, &proto.encode())?;
        Ok((model_file, Some((data_file, proto))))
    }

    pub(super) fn external_range(&self, tensor: &TensorProto) -> Result<ExternalRange> {
        ExternalRange::of(tensor, self.folder()).map_err(|error| error.context(self.origin.display()))
    }

    fn check_fits_one_file(&self, bytes: u64) -> Result<()> {
        if bytes <= MAX_MESSAGE_BYTES {
            return Ok(());
        }
        Err(self.error(format!(
            "with its external data it takes {:.1} GiB, and one ONNX file holds at most 2 GiB; use the model where it is",
            bytes as f64 / f64::from(1 << 30)
        )))
    }
}

fn refuse_overwriting(source: &Path, target: &Path) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if identity(target).is_some_and(|target| Some(target) == identity(source)) {
        return Err(Error::in_file(target, "is a file of the model being saved; choose another name"));
    }
    Ok(())
}

fn append(file: &mut AtomicFile, bytes: &[u8]) -> Result<()> {
    file.write_all(bytes).map_err(|cause| Error::writing(file.path(), cause))
}

fn copy(range: &ExternalRange, file: &mut AtomicFile) -> Result<()> {
    let mut chunk = Vec::new();
    for start in (0..range.length).step_by(CHUNK_BYTES) {
        chunk.resize((range.length - start).min(CHUNK_BYTES as u64) as usize, 0);
        range.read_at(start, &mut chunk)?;
        append(file, &chunk)?;
    }
    Ok(())
}

pub(super) fn relocate(tensor: &mut TensorProto, location: &str, offset: u64, length: u64) {
    // A checksum is that of the whole earlier file.
    tensor.external_data.retain(|entry| entry.key.as_deref() != Some("checksum"));
    set_entry(tensor, "location", location.into());
    set_entry(tensor, "offset", offset.to_string());
    set_entry(tensor, "length", length.to_string());
}

fn set_entry(tensor: &mut TensorProto, key: &str, value: String) {
    tensor.external_data.retain(|entry| entry.key.as_deref() != Some(key));
    let entry = EntryProto { key: Some(key.into()), value: Some(value), ..Default::default() };
    tensor.external_data.push(Arc::new(entry));
}
