//! The output feeds of the ranks, joined in input order.

use std::path::{Path, PathBuf};

use accelrig_core::{Context, sdk_feeds};
use accelrig_feeds::{Error, FeedEntry, FeedFile, FeedWriter, Result, Tensor, sha256_of_files};
use serde::{Deserialize, Serialize};

/// A rank's output feed, as its result describes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Written {
    pub path: PathBuf,
    pub sha256: String,
    pub names: Vec<String>,
    /// For each name, whether its requests are stacked on a first axis, rather than stored one by one.
    pub stacked: Vec<bool>,
}

impl Written {
    /// `uniform` says, for each name, whether all requests gave one shape.
    pub fn describe(path: &Path, names: &[String], uniform: &[bool]) -> Result<Self> {
        let is_popef = accelrig_feeds::popef::Popef::is_popef(path);
        Ok(Self {
            path: path.to_string_lossy().into_owned().into(),
            sha256: sha256_of_files([path])?,
            names: names.to_vec(),
            stacked: uniform.iter().map(|&uniform| uniform || is_popef).collect(),
        })
    }

    /// Beside the result, where files gathered from many hosts end up; else where the rank wrote it.
    pub fn locate(&self, result: &Path) -> PathBuf {
        let beside = result.with_file_name(self.path.file_name().unwrap_or_default());
        if beside.is_file() { beside } else { self.path.clone() }
    }
}

/// `parts` are in rank order: where each feed is, its description, and how many requests it holds.
pub fn join_feeds(
    parts: &[(PathBuf, &Written, u64)],
    output: &Path,
    device: &str,
    context: &Context,
) -> Result<()> {
    let names = parts.first().map_or(&[][..], |(_, written, _)| &written.names);
    let mut writer = FeedWriter::create(output, names)?;
    for (path, written, requests) in parts {
        let mismatch =
            || Error::in_file(path, "is not the feed that its rank's result describes; run the ranks again");
        if sha256_of_files([path])? != written.sha256
            || written.names != names
            || written.stacked.len() != names.len()
        {
            return Err(mismatch());
        }
        let FeedFile::Named(entries) = sdk_feeds::open(path)? else { return Err(mismatch()) };
        for (index, name) in names.iter().enumerate() {
            let entry = entries.iter().find(|entry| entry.name == *name).ok_or_else(mismatch)?;
            if append(entry, written.stacked[index], |tensor| writer.append(index, tensor))? != *requests {
                return Err(mismatch());
            }
        }
    }
    sdk_feeds::finish(writer, output, device, context)
}

/// Passes on one request at a time, and returns how many there were.
fn append(entry: &FeedEntry, stacked: bool, mut write: impl FnMut(&Tensor) -> Result<()>) -> Result<u64> {
    let mut requests = 0;
    for part in &entry.parts {
        let (count, shape) = match part.shape() {
            [count, shape @ ..] if stacked => (*count, shape),
            shape => (1, shape),
        };
        let (mut reader, mut tensor) = (part.reader()?, Tensor::zeros(part.dtype(), shape)?);
        for request in 0..count {
            reader.read_at(request * tensor.len(), tensor.bytes_mut())?;
            write(&tensor)?;
        }
        requests += count as u64;
    }
    Ok(requests)
}
