//! One operator's dump: the header's length, a protobuf header, then the tensors' bytes.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prost::Message;

use super::dump_name::{DumpName, is_hash};
use super::messages::{DumpData, OpOutput};
use super::{DumpTensor, read_mapping};
use crate::Result;
use crate::input_file::{InputFile, ends_in, invalid, truncated};

/// Room for thousands of tensors, and a bound on what a damaged length can cost.
const MAX_HEADER_BYTES: u64 = 4 << 20;
const LENGTH_BYTES: u64 = 8;

/// The header of a dump file. The values stay on disk until a tensor is read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DumpFile {
    pub path: PathBuf,
    /// Only the file's name holds it, so it is empty for a file that was renamed.
    pub op_type: String,
    pub op_name: String,
    /// Microseconds since 1970.
    pub time_us: u64,
    pub inputs: Vec<DumpTensor>,
    pub outputs: Vec<DumpTensor>,
}

impl DumpFile {
    /// Looks at the first bytes only, so a truncated dump counts, and [`open`](Self::open) explains it.
    pub fn is_dump(path: impl AsRef<Path>) -> bool {
        let mut start = [0; 13];
        let file = InputFile::find(path.as_ref()).and_then(|file| file.open());
        // A length below 4 GiB, then the first field: a version such as "2.0".
        file.is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
            && matches!(start, [_, _, _, _, 0, 0, 0, 0, 0x0a, 3, b'0'..=b'9', b'.', b'0'..=b'9'])
    }

    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if is_hash(&name) {
            name = read_mapping(path.with_file_name(""))?.remove(&name).unwrap_or(name);
        }
        Self::open_named(path, &name)
    }

    pub(super) fn open_named(path: &Path, name: &str) -> Result<Self> {
        let file = InputFile::find(path)?;
        Self::parse(&file, file.open()?, name).map_err(|cause| file.error(cause))
    }

    fn parse(file: &Arc<InputFile>, content: impl Read, name: &str) -> io::Result<Self> {
        let (header, mut offset) = read_header(content, file.len)?;
        let mut claim = |size: u64| {
            let start = offset;
            offset = offset.saturating_add(size);
            if offset > file.len {
                let detail = format!("its header describes at least {offset} bytes, but it has {}", file.len);
                return Err(truncated(detail + "; copy or dump it again"));
            }
            Ok(start)
        };
        let mut tensors = |side: &str, described: Vec<OpOutput>| -> io::Result<Vec<DumpTensor>> {
            let locate = |(slot, tensor): (usize, OpOutput)| {
                DumpTensor::new(file, format!("{side} {slot}"), claim(tensor.size)?, tensor)
            };
            described.into_iter().enumerate().map(locate).collect()
        };
        let inputs = tensors("input", header.inputs.into_iter().map(Into::into).collect())?;
        let outputs = tensors("output", header.outputs)?;
        for scratch in header.buffers.iter().chain(&header.workspaces) {
            claim(scratch.size)?;
        }

        let parts =
            DumpName::parse(name).unwrap_or(DumpName { op_type: "", op_name: name, task: 0, time_us: 0 });
        Ok(Self {
            path: file.path.clone(),
            op_type: parts.op_type.into(),
            op_name: if header.op_name.is_empty() { parts.op_name.into() } else { header.op_name },
            time_us: if header.dump_time == 0 { parts.time_us } else { header.dump_time },
            inputs,
            outputs,
        })
    }
}

/// The header, and the offset of the first tensor.
fn read_header(mut content: impl Read, file_len: u64) -> io::Result<(DumpData, u64)> {
    let mut length = [0; LENGTH_BYTES as usize];
    content.read_exact(&mut length).map_err(ends_in("its header"))?;
    let length = u64::from_le_bytes(length);
    if length == 0 || length > MAX_HEADER_BYTES {
        return Err(invalid(format!(
            "is not an NPU dump file, or is damaged: it claims a header of {length} bytes, and the limit is {} MiB",
            MAX_HEADER_BYTES >> 20
        )));
    }
    if LENGTH_BYTES + length > file_len {
        return Err(truncated("it ends inside its header"));
    }
    let mut bytes = vec![0; length as usize];
    content.read_exact(&mut bytes).map_err(ends_in("its header"))?;
    let header = DumpData::decode(&bytes[..])
        .map_err(|cause| invalid(format!("is not an NPU dump file, or is damaged: {cause}")))?;
    if !header.version.starts_with("2.") {
        let version: String = header.version.chars().take(16).collect();
        return Err(invalid(format!("is a dump of version {version:?}, and only version 2 can be read")));
    }
    Ok((header, LENGTH_BYTES + length))
}
