//! The protobuf header of a dump file, as far as it is used.

use prost::Message;

use crate::DType;

#[derive(Message)]
pub struct DumpData {
    #[prost(string, tag = "1")]
    pub version: String,
    #[prost(uint64, tag = "2")]
    pub dump_time: u64,
    #[prost(message, repeated, tag = "3")]
    pub outputs: Vec<OpOutput>,
    #[prost(message, repeated, tag = "4")]
    pub inputs: Vec<OpInput>,
    #[prost(message, repeated, tag = "5")]
    pub buffers: Vec<Scratch>,
    #[prost(string, tag = "6")]
    pub op_name: String,
    #[prost(message, repeated, tag = "8")]
    pub workspaces: Vec<Scratch>,
}

#[derive(Message)]
pub struct OpOutput {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(int32, tag = "2")]
    pub format: i32,
    #[prost(message, optional, tag = "3")]
    pub shape: Option<Shape>,
    #[prost(message, optional, tag = "4")]
    pub original_op: Option<OriginalOp>,
    #[prost(uint64, tag = "6")]
    pub size: u64,
    #[prost(message, optional, tag = "7")]
    pub original_shape: Option<Shape>,
    #[prost(int32, tag = "8")]
    pub sub_format: i32,
}

#[derive(Message)]
pub struct OpInput {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(int32, tag = "2")]
    pub format: i32,
    #[prost(message, optional, tag = "3")]
    pub shape: Option<Shape>,
    #[prost(uint64, tag = "5")]
    pub size: u64,
    #[prost(message, optional, tag = "6")]
    pub original_shape: Option<Shape>,
    #[prost(int32, tag = "7")]
    pub sub_format: i32,
}

/// An input is described as an output is, under other field numbers and without an origin.
impl From<OpInput> for OpOutput {
    fn from(OpInput { data_type, format, shape, size, original_shape, sub_format }: OpInput) -> Self {
        Self { data_type, format, shape, original_op: None, size, original_shape, sub_format }
    }
}

#[derive(Message)]
pub struct OriginalOp {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub output_index: u32,
    #[prost(int32, tag = "4")]
    pub format: i32,
}

#[derive(Message)]
pub struct Shape {
    #[prost(uint64, repeated, tag = "1")]
    pub dims: Vec<u64>,
}

#[derive(Message)]
pub struct Scratch {
    #[prost(uint64, tag = "3")]
    pub size: u64,
}

/// The element type that dump files and .om files give this number. AscendCL numbers them differently.
pub fn dtype_from_code(code: i32) -> Option<DType> {
    Some(match code {
        1 => DType::F32,
        2 => DType::F16,
        3 => DType::I8,
        4 => DType::U8,
        5 => DType::I16,
        6 => DType::U16,
        7 => DType::I32,
        8 => DType::I64,
        9 => DType::U32,
        10 => DType::U64,
        11 => DType::Bool,
        12 => DType::F64,
        27 => DType::BF16,
        _ => return None,
    })
}
