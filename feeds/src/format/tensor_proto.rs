//! A file that holds one ONNX `TensorProto`. Its `raw_data` is located, not loaded.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use prost::Message;

use crate::input_file::{InputFile, ends_in, invalid, truncated};
use crate::onnx_tensor::decode_values;
use crate::sink::{Elements, Sink};
use crate::stored::{Location, Order, checked_bytes, unpacked, unsigned_shape};
use crate::{DType, Result, StoredTensor};

// Protobuf's wire types.
const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED32: u64 = 5;

// Field numbers of TensorProto, then of ModelProto.
const DATA_TYPE: u64 = 2;
const SEGMENT: u64 = 3;
const RAW_DATA: u64 = 9;
const IR_VERSION: u64 = 1;
const GRAPH: u64 = 7;

const EXTERNAL_LOCATION: i32 = 1;

/// A `TensorProto` without `raw_data`.
#[derive(Message)]
struct Description {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(float, repeated, tag = "4")]
    float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(double, repeated, tag = "10")]
    double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    uint64_data: Vec<u64>,
    #[prost(int32, tag = "14")]
    data_location: i32,
}

/// What the top-level fields of a message reveal about its kind.
#[derive(Default)]
struct Outline {
    has_data_type: bool,
    /// Sequences and optionals keep their tensors under this field number.
    has_segment: bool,
    has_ir_version: bool,
    has_graph: bool,
    /// Where the field starts, and where its content lies.
    raw_data: Option<(u64, Range<u64>)>,
}

impl Outline {
    fn scan(handle: &File, file_len: u64) -> io::Result<Self> {
        let mut source = BufReader::new(handle);
        source.rewind()?;
        let mut outline = Self::default();
        let mut position = 0;
        while position < file_len {
            let field_start = position;
            let key = read_varint(&mut source, &mut position)?;
            let (field, wire_type) = (key >> 3, key & 7);
            let content_len = match wire_type {
                _ if field == 0 => return Err(not_a_tensor()),
                VARINT => read_varint(&mut source, &mut position).map(|_| 0)?,
                DELIMITED => read_varint(&mut source, &mut position)?,
                FIXED64 => 8,
                FIXED32 => 4,
                _ => return Err(not_a_tensor()),
            };
            if content_len > file_len.saturating_sub(position) {
                let overrun = truncated(format!("a field of {content_len} bytes runs past its end"));
                return Err(if outline.has_data_type { overrun } else { not_a_tensor() });
            }
            match (field, wire_type) {
                (DATA_TYPE, VARINT) => outline.has_data_type = true,
                (SEGMENT, DELIMITED) => outline.has_segment = true,
                (IR_VERSION, VARINT) => outline.has_ir_version = true,
                (GRAPH, DELIMITED) => outline.has_graph = true,
                (RAW_DATA, DELIMITED) => {
                    outline.raw_data = Some((field_start, position..position + content_len))
                }
                _ => {}
            }
            source.seek_relative(content_len.cast_signed())?;
            position += content_len;
        }
        Ok(outline)
    }

    fn is_model(&self) -> bool {
        self.has_ir_version && self.has_graph && !self.has_data_type
    }
}

fn read_varint(source: &mut impl Read, position: &mut u64) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let mut byte = [0];
        source.read_exact(&mut byte).map_err(ends_in("a field"))?;
        *position += 1;
        value |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(value);
        }
    }
    Err(not_a_tensor())
}

fn not_a_tensor() -> io::Error {
    invalid("is not an ONNX TensorProto, or is a damaged one")
}

pub(super) fn is_onnx_model(handle: &File, file_len: u64) -> bool {
    Outline::scan(handle, file_len).is_ok_and(|outline| outline.is_model())
}

pub(super) fn model_error() -> io::Error {
    invalid("is an ONNX model, not a tensor; name a file of input data")
}

/// Returns the tensor's own name too.
pub(crate) fn open(file: &Arc<InputFile>, handle: &File) -> io::Result<(String, StoredTensor)> {
    let outline = Outline::scan(handle, file.len)?;
    if outline.is_model() {
        return Err(model_error());
    }
    if !outline.has_data_type {
        return Err(not_a_tensor());
    }
    if outline.has_segment {
        return Err(invalid("holds an ONNX sequence, optional or segment; only whole tensors are supported"));
    }
    let skipped = outline.raw_data.as_ref().map_or(0..0, |(field_start, content)| *field_start..content.end);
    let proto = decode_around(handle, file.len, skipped)?;
    if proto.data_location == EXTERNAL_LOCATION {
        return Err(invalid("keeps its data in another file; save the tensor with its data inside"));
    }
    let dtype = element_type(proto.data_type)?;
    let shape = unsigned_shape(&proto.dims)?;
    let expected = checked_bytes(dtype, &shape)?;

    let stored = match outline.raw_data {
        Some((_, content)) if dtype.is_packed() && !content.is_empty() => {
            unpacked(file, content, dtype, &shape)?
        }
        Some((_, content)) if content.end - content.start == expected => {
            let location = Location::File { file: Arc::clone(file), offset: content.start };
            StoredTensor::at(location, dtype, shape, Order::default())
        }
        Some((_, content)) if !content.is_empty() => {
            let actual = content.end - content.start;
            return Err(invalid(format!(
                "{dtype} {shape:?} takes {expected} bytes, but raw_data has {actual}"
            )));
        }
        _ => {
            let Description { float_data, int32_data, int64_data, double_data, uint64_data, .. } = &proto;
            let tensor =
                decode_values(dtype, &shape, float_data, int32_data, int64_data, double_data, uint64_data)
                    .map_err(|cause| invalid(format!("is truncated or damaged: {cause}")))?;
            StoredTensor::decoded(tensor, Some(Arc::clone(file)))
        }
    };
    Ok((proto.name, stored))
}

/// Decodes the file without the field at `skipped`.
fn decode_around(handle: &File, file_len: u64, skipped: Range<u64>) -> io::Result<Description> {
    let len = file_len - (skipped.end - skipped.start);
    // Protobuf's own limit on a message.
    if len > i32::MAX as u64 {
        return Err(not_a_tensor());
    }
    let mut bytes = vec![0; len as usize];
    let (before, after) = bytes.split_at_mut(skipped.start as usize);
    handle.read_exact_at(before, 0)?;
    handle.read_exact_at(after, skipped.end)?;
    Description::decode(bytes.as_slice()).map_err(|_| not_a_tensor())
}

fn element_type(code: i32) -> io::Result<DType> {
    DType::from_any_onnx_code(code).ok_or_else(|| {
        let content = match code {
            8 => "strings".into(),
            14 | 15 => "complex numbers".into(),
            _ => format!("the unsupported ONNX type {code}"),
        };
        invalid(format!("holds {content}; save it as a tensor of integers, floats or bools"))
    })
}

pub(crate) fn write(sink: &mut Sink<impl Write>, name: &str, array: &impl Elements) -> Result<()> {
    let description = Description {
        dims: array.shape().iter().map(|&size| size as i64).collect(),
        data_type: array.dtype().onnx_code(),
        name: name.to_owned(),
        ..Description::default()
    };
    let data_bytes = array.shape().iter().product::<usize>() * array.dtype().size();
    let data_bytes = if array.dtype().is_packed() { data_bytes.div_ceil(2) } else { data_bytes };
    let mut head = description.encode_to_vec();
    prost::encoding::encode_varint(RAW_DATA << 3 | DELIMITED, &mut head);
    prost::encoding::encode_varint(data_bytes as u64, &mut head);
    sink.put(&head)?;
    sink.put_elements(array)
}
