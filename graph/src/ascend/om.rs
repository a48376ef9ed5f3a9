//! The container of an .om file: a 256-byte header, a table of partitions, then their bytes.

use std::fs::File;
use std::os::unix::fs::FileExt;

use accelrig_feeds::{Error, Result};

use crate::limits::MAX_MESSAGE_BYTES;

pub const MAGIC: &[u8; 4] = b"IMOD";
const HEADER_BYTES: u64 = 256;
const SECOND_VERSION: u64 = 0x2000_0000;
/// A model has one partition of each kind, and there are about twenty kinds.
const MAX_PARTITIONS: u64 = 1024;
const GRAPH: u32 = 0;
const WEIGHTS: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Partition {
    /// 0 graph, 1 weights, 2 tasks, 3 kernels, 4 AI CPU kernels, 5 shared objects, 8 input and output notes.
    pub kind: u32,
    /// From the start of the file.
    pub offset: u64,
    pub size: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    pub partitions: Vec<Partition>,
    pub is_dynamic: bool,
    pub weight_bytes: Option<u64>,
}

/// The container, and the bytes of the graph partition.
pub fn read(file: &File, file_len: u64) -> Result<(Container, Vec<u8>)> {
    let read = |offset: u64, size: u64, part: &str| {
        if offset.checked_add(size).is_none_or(|end| end > file_len) {
            return Err(Error::input(format!("is truncated: it ends inside its {part}; copy it again")));
        }
        if size > MAX_MESSAGE_BYTES {
            return Err(damaged(format!("its {part} is over the limit of 2 GiB")));
        }
        let mut bytes = vec![0; size as usize];
        file.read_exact_at(&mut bytes, offset).map_err(Error::input)?;
        Ok(bytes)
    };
    let header = read(0, HEADER_BYTES, "header")?;
    let (header_len, version) = (number(&header[4..8]), number(&header[8..12]));
    let (short_len, long_len) = (number(&header[76..80]), number(&header[184..192]));
    if header_len != HEADER_BYTES {
        return Err(damaged(format!("its header claims {header_len} bytes, not {HEADER_BYTES}")));
    }
    match (header[80], header[82]) {
        (1.., _) => return Err(Error::input("is encrypted; give the model as atc wrote it")),
        (_, 3 | 5) => return Err(Error::input("is a flow or a bundle of models; give one model's .om")),
        _ => {}
    }
    let stated_len = HEADER_BYTES.saturating_add(if long_len == 0 { short_len } else { long_len });
    if stated_len > file_len {
        let cause = format!("is truncated: it has {file_len} of its {stated_len} bytes; copy it again");
        return Err(Error::input(cause));
    }

    // Every field of the table is as wide as the length that the header uses.
    let width: usize = if long_len == 0 { 4 } else { 8 };
    let count = number(&read(HEADER_BYTES, 4, "partition table")?);
    if count > MAX_PARTITIONS {
        return Err(damaged(format!("it claims {count} partitions, and the limit is {MAX_PARTITIONS}")));
    }
    let table = read(HEADER_BYTES + width as u64, count * 3 * width as u64, "partition table")?;
    let base = HEADER_BYTES + (width + table.len()) as u64;
    let partition = |entry: &[u8]| Partition {
        kind: number(&entry[..4]) as u32,
        offset: base.saturating_add(number(&entry[width..2 * width])),
        size: number(&entry[2 * width..]),
    };
    let partitions: Vec<Partition> = table.chunks_exact(3 * width).map(partition).collect();
    if let Some(outside) = partitions.iter().find(|part| part.offset.saturating_add(part.size) > stated_len) {
        return Err(damaged(format!("its partition of type {} lies past its end", outside.kind)));
    }
    let graph =
        partitions.iter().find(|part| part.kind == GRAPH).ok_or_else(|| damaged("it has no graph".into()))?;
    let graph = read(graph.offset, graph.size, "graph")?;

    // Sub-models have tables of their own, which are not read.
    let has_sub_models = version >= SECOND_VERSION && number(&header[156..160]) > 1;
    let weights = partitions.iter().filter(|part| part.kind == WEIGHTS);
    let weight_bytes = (!has_sub_models).then(|| weights.map(|part| part.size).sum());
    let is_dynamic = version >= SECOND_VERSION && header[193] == 1;
    Ok((Container { partitions, is_dynamic, weight_bytes }, graph))
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte))
}

fn damaged(detail: String) -> Error {
    Error::input(format!("is damaged: {detail}; copy or compile it again"))
}
