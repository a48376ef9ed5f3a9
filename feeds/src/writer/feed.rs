//! Collecting the results of many requests into one file.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use crate::format::{Format, npz, parts, safetensors};
use crate::sink::Sink;
use crate::spool::{Spool, SpooledBytes};
use crate::stored::{Location, Order};
use crate::{AtomicFile, DType, Error, FeedEntry, Result, StoredTensor, Stream, Tensor, popef};

/// Writes a `.popef`, `.npz` or `.safetensors` file with each name's requests stacked on a new first axis.
/// Nothing appears under the file's name before [`finish`](Self::finish). A [`Stream`] without such a name gets `.npz`.
pub struct FeedWriter {
    file: AtomicFile,
    format: Format,
    entries: Vec<Entry>,
    spool: Spool,
}

struct Entry {
    name: String,
    runs: Vec<Run>,
}

/// Consecutive requests of one type and shape.
struct Run {
    dtype: DType,
    shape: Vec<usize>,
    requests: usize,
}

impl FeedWriter {
    /// Fails now, rather than after the run, if the place cannot be written or the format cannot hold a name.
    pub fn create(path: &Path, names: &[String]) -> Result<Self> {
        let format = Format::of_extension(path).or_else(|| Stream::at(path).map(|_| Format::Npz));
        let Some(format @ (Format::Popef | Format::Npz | Format::Safetensors)) = format else {
            return Err(Error::in_file(
                path,
                "cannot hold a feed; end the name in .popef, .npz or .safetensors",
            ));
        };
        let mut seen = HashSet::new();
        for name in names {
            let problem = match format {
                _ if !seen.insert(name) => Some("it is given twice"),
                Format::Npz => npz::name_problem(name),
                Format::Safetensors => safetensors::name_problem(name),
                _ => None,
            };
            if let Some(problem) = problem {
                let start = &name[..name.floor_char_boundary(200)];
                return Err(Error::in_file(path, format!("cannot hold the name {start:?}: {problem}")));
            }
        }
        let file = AtomicFile::create(path)?;
        let spool = Spool::new(file.waiting_folder(), file.path(), names.len())
            .map_err(|cause| Error::writing(path, cause.kind()))?;
        let entries = names.iter().map(|name| Entry { name: name.clone(), runs: Vec::new() }).collect();
        Ok(Self { file, format, entries, spool })
    }

    /// Adds one request's tensor to the name at index `entry`.
    pub fn append(&mut self, entry: usize, tensor: &Tensor) -> Result<()> {
        if tensor.dtype().is_narrow() {
            return self.append(entry, &tensor.cast(tensor.dtype().widened())?);
        }
        let path = self.file.path();
        let Some(Entry { runs, .. }) = self.entries.get_mut(entry) else {
            return Err(Error::in_file(path, format!("has no name with index {entry}")));
        };
        Tensor::check_rank(tensor.shape().len() + 1).map_err(|error| error.context(path.display()))?;
        self.spool.append(entry, tensor.bytes()).map_err(|cause| Error::writing(path, cause))?;
        match runs.last_mut() {
            Some(run) if run.dtype == tensor.dtype() && run.shape == tensor.shape() => run.requests += 1,
            _ => runs.push(Run { dtype: tensor.dtype(), shape: tensor.shape().to_vec(), requests: 1 }),
        }
        Ok(())
    }

    /// A name that was given no request is written as an empty float32 array.
    pub fn finish(self) -> Result<()> {
        let (mut file, format, entries) = self.into_entries()?;
        let path = file.path().to_owned();
        match format {
            Format::Popef => popef::write_feeds_to(&mut file, &entries)?,
            Format::Npz => npz::write(&mut file, &parts::split(entries))?,
            _ => safetensors::write(&mut Sink::new(&mut file, &path), &parts::split(entries))?,
        }
        file.commit()
    }

    /// Leaves the writing to `write`, which gets the file's name and what [`finish`](Self::finish) would store.
    pub fn finish_with(self, write: impl FnOnce(&Path, &[FeedEntry]) -> Result<()>) -> Result<()> {
        let (file, _, entries) = self.into_entries()?;
        write(file.path(), &entries)
    }

    fn into_entries(self) -> Result<(AtomicFile, Format, Vec<FeedEntry>)> {
        let Self { file, format, entries, spool } = self;
        let path = file.path().to_owned();
        let streams = spool.finish().map_err(|cause| Error::writing(&path, cause))?;
        let entries = entries.into_iter().zip(streams).map(|(entry, bytes)| {
            let stack_runs = format == Format::Popef || entry.runs.len() == 1;
            entry.into_parts(&Arc::new(bytes), stack_runs)
        });
        Ok((file, format, entries.collect()))
    }
}

impl Entry {
    /// One part per run, or else per request.
    fn into_parts(self, bytes: &Arc<SpooledBytes>, stack_runs: bool) -> FeedEntry {
        let mut parts = Vec::new();
        let mut offset = 0;
        for Run { dtype, mut shape, requests } in self.runs {
            if stack_runs {
                shape.insert(0, requests);
            }
            for _ in 0..if stack_runs { 1 } else { requests } {
                let location = Location::Spool { bytes: Arc::clone(bytes), offset };
                let part = StoredTensor::at(location, dtype, shape.clone(), Order::default());
                offset += (part.len() * dtype.size()) as u64;
                parts.push(part);
            }
        }
        if parts.is_empty() {
            parts.push(StoredTensor::in_memory(Tensor::empty(DType::F32)));
        }
        FeedEntry { name: self.name, parts }
    }
}
