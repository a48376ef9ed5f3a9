//! Where each field of a blob's description lies. Every encoder stands beside its decoder.

use std::io;

use super::record::{self, Record, RecordBuilder, Size};
use super::{Anchor, Direction, Metadata, TensorInfo};
use crate::input_file::invalid;
use crate::stored::unsigned_shape;

const TENSOR_INFO: Size<1, 1> = Size;
const FEED: Size<1, 2> = Size;
const TEXT_PAIR: Size<0, 2> = Size;
const ANCHOR: Size<1, 4> = Size;
const PROGRAM_FLOW: Size<0, 3> = Size;
const PROGRAM_NAME: Size<1, 1> = Size;
const METADATA: Size<3, 7> = Size;

/// Stands in for the uncompressed size of an executable that is not compressed.
const NOT_COMPRESSED: u64 = u64::MAX;

fn decode_tensor_info(record: Record<'_>) -> io::Result<TensorInfo> {
    let code = record.u16(0);
    TensorInfo::from_code(code, unsigned_shape(&record.numbers(0)?)?)
        .ok_or_else(|| invalid(format!("the element type {code} is unknown")))
}

fn encode_tensor_info(mut record: RecordBuilder<'_>, info: &TensorInfo) {
    record.u16(0, info.code());
    record.numbers(0, &info.shape.iter().map(|&size| size as i64).collect::<Vec<_>>());
}

/// The name, and whether it is compressed.
pub(super) fn decode_executable(record: Record<'_>) -> io::Result<(String, bool)> {
    Ok((record.text(0)?, record.u64(0) != NOT_COMPRESSED))
}

/// The name, one tensor's type and shape, and the number of tensors.
pub(super) fn decode_tensor(record: Record<'_>) -> io::Result<(String, TensorInfo, usize)> {
    Ok((record.text(0)?, decode_tensor_info(record.child(1)?)?, 1))
}

/// Like [`decode_tensor`].
pub(super) fn decode_feed(record: Record<'_>) -> io::Result<(String, TensorInfo, usize)> {
    Ok((record.text(0)?, decode_tensor_info(record.child(1)?)?, record.u32(0) as usize))
}

pub(super) fn encode_feed(name: &str, info: &TensorInfo, count: u32) -> Vec<u8> {
    record::encode(FEED, |record| {
        record.u32(0, count);
        record.text(0, name);
        encode_tensor_info(record.child(1, TENSOR_INFO), info);
    })
}

/// An option's name and value, or an opaque blob's name and executable.
pub(super) fn decode_text_pair(record: Record<'_>) -> io::Result<(String, String)> {
    Ok((record.text(0)?, record.text(1)?))
}

fn encode_text_pair(record: &mut RecordBuilder<'_>, (first, second): &(impl AsRef<str>, impl AsRef<str>)) {
    record.text(0, first.as_ref());
    record.text(1, second.as_ref());
}

pub(super) fn encode_opaque(name: &str, executable: &str) -> Vec<u8> {
    record::encode(TEXT_PAIR, |record| encode_text_pair(record, &(name, executable)))
}

fn decode_anchor(record: Record<'_>) -> io::Result<Anchor> {
    Ok(Anchor {
        direction: match record.u16(0) {
            1 => Direction::Input,
            2 => Direction::Output,
            _ => Direction::Unknown,
        },
        is_per_replica: record.flag(16),
        use_remote_buffers: record.flag(17),
        repeats: record.u32(4),
        name: record.text(0)?,
        programs: record.numbers(1)?,
        handle: record.text(2)?,
        info: decode_tensor_info(record.child(3)?)?,
    })
}

fn encode_anchor(record: &mut RecordBuilder<'_>, anchor: &Anchor) {
    let direction = match anchor.direction {
        Direction::Unknown => 0,
        Direction::Input => 1,
        Direction::Output => 2,
    };
    record.u16(0, direction);
    record.flag(16, anchor.is_per_replica);
    record.flag(17, anchor.use_remote_buffers);
    record.u32(4, anchor.repeats);
    record.text(0, &anchor.name);
    record.numbers(1, &anchor.programs);
    record.text(2, &anchor.handle);
    encode_tensor_info(record.child(3, TENSOR_INFO), &anchor.info);
}

pub(super) fn decode_metadata(record: Record<'_>, version: String) -> io::Result<Metadata> {
    let flow = record.child(5)?;
    Ok(Metadata {
        version,
        replication_factor: record.u32(0),
        num_ipus: record.u32(4),
        num_processes: record.u32(8),
        ipu_version: record.u32(12),
        is_pod: record.flag(128),
        is_inference: record.flag(129),
        device_iterations: record.u32(20),
        seed_handle: record.text(0)?,
        anchors: record.children(1, decode_anchor)?,
        executable: record.text(2)?,
        engine_options: record.children(3, decode_text_pair)?,
        device_options: record.children(4, decode_text_pair)?,
        load_programs: flow.numbers(0)?,
        main_programs: flow.numbers(1)?,
        save_programs: flow.numbers(2)?,
        program_names: record.children(6, |program| Ok((program.u32(0), program.text(0)?)))?,
    })
}

pub(super) fn encode_metadata(metadata: &Metadata) -> Vec<u8> {
    record::encode(METADATA, |record| {
        record.u32(0, metadata.replication_factor);
        record.u32(4, metadata.num_ipus);
        record.u32(8, metadata.num_processes);
        record.u32(12, metadata.ipu_version);
        record.flag(128, metadata.is_pod);
        record.flag(129, metadata.is_inference);
        record.u32(20, metadata.device_iterations);
        record.text(0, &metadata.seed_handle);
        record.children(1, ANCHOR, &metadata.anchors, encode_anchor);
        record.text(2, &metadata.executable);
        record.children(3, TEXT_PAIR, &metadata.engine_options, encode_text_pair);
        record.children(4, TEXT_PAIR, &metadata.device_options, encode_text_pair);
        let mut flow = record.child(5, PROGRAM_FLOW);
        flow.numbers(0, &metadata.load_programs);
        flow.numbers(1, &metadata.main_programs);
        flow.numbers(2, &metadata.save_programs);
        record.children(6, PROGRAM_NAME, &metadata.program_names, |program, (index, name)| {
            program.u32(0, *index);
            program.text(0, name);
        });
    })
}
