//! Converting blob descriptions between our types and the messages of `schema.capnp`.
//!
//! The order in which an encoder sets texts, lists and structs decides the bytes that it writes.

use capnp::struct_list;

use super::schema_capnp as schema;
use super::wire::{self, Decoded, Root, text};
use super::{Anchor, Direction, Metadata, TensorInfo};
use crate::input_file::invalid;
use crate::stored::unsigned_shape;

/// Stands in for the uncompressed size of an executable that is not compressed.
const NOT_COMPRESSED: u64 = u64::MAX;

fn decode_tensor_info(info: schema::tensor_info::Reader<'_>) -> Decoded<TensorInfo> {
    let code = info.get_type_code();
    let shape = unsigned_shape(&Vec::from_iter(info.get_shape()?))?;
    Ok(TensorInfo::from_code(code, shape)
        .ok_or_else(|| invalid(format!("the element type {code} is unknown")))?)
}

fn encode_tensor_info(mut out: schema::tensor_info::Builder<'_>, info: &TensorInfo) {
    out.set_type_code(info.code());
    let mut shape = out.init_shape(info.shape.len() as u32);
    (0..).zip(&info.shape).for_each(|(axis, &size)| shape.set(axis, size as i64));
}

/// The name, and whether it is compressed.
pub(super) fn decode_executable(root: Root<'_>) -> Decoded<(String, bool)> {
    let executable: schema::executable::Reader = root.get_as()?;
    Ok((text(executable.get_name())?, executable.get_uncompressed_size() != NOT_COMPRESSED))
}

/// The name, one tensor's type and shape, and the number of tensors.
pub(super) fn decode_tensor(root: Root<'_>) -> Decoded<(String, TensorInfo, usize)> {
    let tensor: schema::tensor::Reader = root.get_as()?;
    Ok((text(tensor.get_name())?, decode_tensor_info(tensor.get_info()?)?, 1))
}

/// Like [`decode_tensor`].
pub(super) fn decode_feed(root: Root<'_>) -> Decoded<(String, TensorInfo, usize)> {
    let feed: schema::feed::Reader = root.get_as()?;
    Ok((text(feed.get_name())?, decode_tensor_info(feed.get_info()?)?, feed.get_count() as usize))
}

pub(super) fn encode_feed(name: &str, info: &TensorInfo, count: u32) -> Vec<u8> {
    wire::encode(|root| {
        let mut out: schema::feed::Builder = root.init_as();
        out.set_count(count);
        out.set_name(name);
        encode_tensor_info(out.init_info(), info);
    })
}

/// The blob's name, and that of its executable.
pub(super) fn decode_opaque(root: Root<'_>) -> Decoded<(String, String)> {
    let opaque: schema::opaque::Reader = root.get_as()?;
    Ok((text(opaque.get_name())?, text(opaque.get_executable())?))
}

pub(super) fn encode_opaque(name: &str, executable: &str) -> Vec<u8> {
    wire::encode(|root| {
        let mut out: schema::opaque::Builder = root.init_as();
        out.set_name(name);
        out.set_executable(executable);
    })
}

fn decode_settings(list: struct_list::Reader<'_, schema::setting::Owned>) -> Decoded<Vec<(String, String)>> {
    list.iter().map(|setting| Ok((text(setting.get_name())?, text(setting.get_value())?))).collect()
}

fn encode_settings(
    mut list: struct_list::Builder<'_, schema::setting::Owned>,
    settings: &[(String, String)],
) {
    for (index, (name, value)) in (0..).zip(settings) {
        let mut out = list.reborrow().get(index);
        out.set_name(name);
        out.set_value(value);
    }
}

fn encode_programs(mut list: capnp::primitive_list::Builder<'_, u32>, programs: &[u32]) {
    (0..).zip(programs).for_each(|(index, &program)| list.set(index, program));
}

fn decode_anchor(anchor: schema::anchor::Reader<'_>) -> Decoded<Anchor> {
    Ok(Anchor {
        direction: match anchor.get_direction() {
            Ok(schema::Direction::Input) => Direction::Input,
            Ok(schema::Direction::Output) => Direction::Output,
            _ => Direction::Unknown,
        },
        is_per_replica: anchor.get_is_per_replica(),
        use_remote_buffers: anchor.get_use_remote_buffers(),
        repeats: anchor.get_repeats(),
        name: text(anchor.get_name())?,
        programs: Vec::from_iter(anchor.get_programs()?),
        handle: text(anchor.get_handle())?,
        info: decode_tensor_info(anchor.get_info()?)?,
    })
}

fn encode_anchor(mut out: schema::anchor::Builder<'_>, anchor: &Anchor) {
    out.set_direction(match anchor.direction {
        Direction::Unknown => schema::Direction::Unknown,
        Direction::Input => schema::Direction::Input,
        Direction::Output => schema::Direction::Output,
    });
    out.set_is_per_replica(anchor.is_per_replica);
    out.set_use_remote_buffers(anchor.use_remote_buffers);
    out.set_repeats(anchor.repeats);
    out.set_name(&anchor.name);
    encode_programs(out.reborrow().init_programs(anchor.programs.len() as u32), &anchor.programs);
    out.set_handle(&anchor.handle);
    encode_tensor_info(out.init_info(), &anchor.info);
}

pub(super) fn decode_metadata(root: Root<'_>, version: String) -> Decoded<Metadata> {
    let metadata: schema::metadata::Reader = root.get_as()?;
    let flow = metadata.get_program_flow()?;
    let program_name =
        |program: schema::program_name::Reader| Ok((program.get_index(), text(program.get_name())?));
    Ok(Metadata {
        version,
        replication_factor: metadata.get_replication_factor(),
        num_ipus: metadata.get_num_ipus(),
        num_processes: metadata.get_num_processes(),
        ipu_version: metadata.get_ipu_version(),
        is_pod: metadata.get_is_pod(),
        is_inference: metadata.get_is_inference(),
        device_iterations: metadata.get_device_iterations(),
        seed_handle: text(metadata.get_seed_handle())?,
        anchors: metadata.get_anchors()?.iter().map(decode_anchor).collect::<Decoded<_>>()?,
        executable: text(metadata.get_executable())?,
        engine_options: decode_settings(metadata.get_engine_options()?)?,
        device_options: decode_settings(metadata.get_device_options()?)?,
        load_programs: Vec::from_iter(flow.get_load()?),
        main_programs: Vec::from_iter(flow.get_main()?),
        save_programs: Vec::from_iter(flow.get_save()?),
        program_names: metadata.get_program_names()?.iter().map(program_name).collect::<Decoded<_>>()?,
    })
}

pub(super) fn encode_metadata(metadata: &Metadata) -> Vec<u8> {
    let Metadata { anchors, engine_options, device_options, program_names, .. } = metadata;
    let Metadata { load_programs, main_programs, save_programs, .. } = metadata;
    wire::encode(|root| {
        let mut out: schema::metadata::Builder = root.init_as();
        out.set_replication_factor(metadata.replication_factor);
        out.set_num_ipus(metadata.num_ipus);
        out.set_num_processes(metadata.num_processes);
        out.set_ipu_version(metadata.ipu_version);
        out.set_is_pod(metadata.is_pod);
        out.set_is_inference(metadata.is_inference);
        out.set_device_iterations(metadata.device_iterations);
        out.set_seed_handle(&metadata.seed_handle);
        let mut list = out.reborrow().init_anchors(anchors.len() as u32);
        (0..).zip(anchors).for_each(|(index, anchor)| encode_anchor(list.reborrow().get(index), anchor));
        out.set_executable(&metadata.executable);
        encode_settings(out.reborrow().init_engine_options(engine_options.len() as u32), engine_options);
        encode_settings(out.reborrow().init_device_options(device_options.len() as u32), device_options);
        let mut flow = out.reborrow().init_program_flow();
        encode_programs(flow.reborrow().init_load(load_programs.len() as u32), load_programs);
        encode_programs(flow.reborrow().init_main(main_programs.len() as u32), main_programs);
        encode_programs(flow.init_save(save_programs.len() as u32), save_programs);
        let mut list = out.init_program_names(program_names.len() as u32);
        for (position, (index, name)) in (0..).zip(program_names) {
            let mut program = list.reborrow().get(position);
            program.set_index(*index);
            program.set_name(name);
        }
    })
}
