//! `.safetensors`: a length, a JSON header, then the arrays.
//!
//! The `safetensors` crate's header type does not serve. It sorts arrays by their offsets, so it loses the
//! order in which the header lists them, and that is the order of a feed's entries.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::parts::{self, KeyedArray};
use crate::input_file::{InputFile, invalid, truncated};
use crate::sink::Sink;
use crate::stored::{Location, Order, checked_bytes};
use crate::{DType, Error, FeedEntry, Result, StoredTensor};

const LENGTH_BYTES: usize = 8;
/// The limit of the format's own reader.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const METADATA_KEY: &str = "__metadata__";
/// Starts the metadata key for [`KeyedArray::marked_whole`]; the array's key follows.
const WHOLE_MARK: &str = "accelrig.whole:";

#[derive(Deserialize)]
struct ArrayInfo {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (u64, u64),
}

fn type_name(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "BOOL",
        DType::U8 => "U8",
        DType::U16 => "U16",
        DType::U32 => "U32",
        DType::U64 => "U64",
        DType::I8 => "I8",
        DType::I16 => "I16",
        DType::I32 => "I32",
        DType::I64 => "I64",
        DType::F16 => "F16",
        DType::BF16 => "BF16",
        DType::F32 => "F32",
        DType::F64 => "F64",
        DType::F8E4M3FN => "F8_E4M3",
        DType::F8E5M2 => "F8_E5M2",
        // A feed is written with its narrow types widened.
        _ => "",
    }
}

/// There is no magic number. Raw token ids can start with a small length and `{"`, but zero bytes follow.
pub(super) fn has_signature(head: &[u8]) -> bool {
    let Some((length, rest)) = head.split_first_chunk() else { return false };
    let length = u64::from_le_bytes(*length);
    let is_text = |byte: &u8| *byte >= b' ' || byte.is_ascii_whitespace();
    (2..=MAX_HEADER_BYTES).contains(&length)
        && matches!(rest, [b'{', b'"' | b'}' | b' ' | b'\n' | b'\r' | b'\t', ..])
        && rest.iter().take(length as usize).all(is_text)
}

pub(crate) fn open(file: &Arc<InputFile>, handle: &File) -> io::Result<Vec<FeedEntry>> {
    let mut length = [0; LENGTH_BYTES];
    handle.read_exact_at(&mut length, 0)?;
    let length = u64::from_le_bytes(length);
    let data_start = length.saturating_add(LENGTH_BYTES as u64);
    if data_start > file.len {
        return Err(truncated("it ends inside its header"));
    }
    let mut header = vec![0; length as usize];
    handle.read_exact_at(&mut header, LENGTH_BYTES as u64)?;
    let mut header: Map<String, Value> = serde_json::from_slice(&header)
        .map_err(|cause| invalid(format!("has a damaged safetensors header ({cause})")))?;
    let metadata = header.shift_remove(METADATA_KEY).unwrap_or_default();

    let mut arrays = Vec::new();
    for (key, info) in header {
        let stored =
            describe(file, data_start, info).map_err(|cause| invalid(format!("array {key:?}: {cause}")))?;
        let marked_whole = metadata.get(format!("{WHOLE_MARK}{key}")).is_some();
        arrays.push(KeyedArray { key, stored, marked_whole });
    }
    Ok(parts::join(arrays))
}

fn describe(file: &Arc<InputFile>, data_start: u64, info: Value) -> io::Result<StoredTensor> {
    let ArrayInfo { dtype, shape, data_offsets: (start, end) } =
        serde_json::from_value(info).map_err(|cause| invalid(format!("has a damaged header ({cause})")))?;
    let known = DType::ALL
        .iter()
        .copied()
        .chain([DType::F8E4M3FN, DType::F8E5M2])
        .find(|&known| type_name(known) == dtype);
    let dtype = known.ok_or_else(|| invalid(format!("has the unsupported type {dtype:?}")))?;
    let bytes = checked_bytes(dtype, &shape)?;
    if end.checked_sub(start) != Some(bytes) {
        return Err(invalid(format!("{dtype} {shape:?} takes {bytes} bytes, but is given {start} to {end}")));
    }
    let available = file.len - data_start;
    if end > available {
        return Err(truncated(format!("it ends at byte {end} of the data, and the file holds {available}")));
    }
    let location = Location::File { file: Arc::clone(file), offset: data_start + start };
    Ok(StoredTensor::at(location, dtype, shape, Order::default()))
}

pub(crate) fn name_problem(name: &str) -> Option<&'static str> {
    (name == METADATA_KEY).then_some("safetensors reserves it")
}

pub(crate) fn write(sink: &mut Sink<impl Write>, arrays: &[KeyedArray]) -> Result<()> {
    // The header lists arrays in the given order; the data has wide elements first, which aligns them all.
    let mut header: Map<String, Value> =
        arrays.iter().map(|array| (array.key.clone(), Value::Null)).collect();
    let mut data_order: Vec<&KeyedArray> = arrays.iter().collect();
    data_order.sort_by_key(|array| Reverse(array.stored.dtype().size()));
    let mut marks = Map::new();
    let mut start = 0;
    for KeyedArray { key, stored, marked_whole } in &data_order {
        let end = start + stored.len() * stored.dtype().size();
        header[key] = json!({"dtype": type_name(stored.dtype()), "shape": stored.shape(), "data_offsets": [start, end]});
        start = end;
        if *marked_whole {
            marks.insert(format!("{WHOLE_MARK}{key}"), "true".into());
        }
    }
    if !marks.is_empty() {
        header.insert(METADATA_KEY.into(), marks.into());
    }
    let mut header = Value::Object(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(LENGTH_BYTES), b' ');
    if header.len() as u64 > MAX_HEADER_BYTES {
        let cause = format!("safetensors cannot list {} arrays; use .npz or .popef", arrays.len());
        return Err(Error::in_file(sink.path(), cause));
    }
    sink.put(&(header.len() as u64).to_le_bytes())?;
    sink.put(&header)?;
    data_order.iter().try_for_each(|array| sink.put_elements(&array.stored))
}
