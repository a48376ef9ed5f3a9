//! Making sessions, on whichever provider.

use accelrig_feeds::{Error, Result};
use ort::logging::LogLevel;
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};

use super::log::LogEntry;
use super::{Library, profile, request, vendor_error};
use crate::adapter::Workers;
use crate::{Device, DeviceInfo, LoadOptions, Model, Placement, Source, cores};

/// What is known of a device before any session is made.
pub fn info(name: String, library: &Library, model: &Model, options: &LoadOptions) -> DeviceInfo {
    let mut info = DeviceInfo::new(name, &library.title, options.streams);
    (info.library, info.precision) = (Some(library.path.clone()), model.precision);
    info.threads = Some(threads(options));
    info
}

/// By default each stream's pool would pin a thread to every core of the machine, even cores that we may not use.
pub fn threads(options: &LoadOptions) -> usize {
    options.threads.unwrap_or_else(|| cores::per_stream(options.streams))
}

/// `unoptimised` is the level for a caller that wants no fusion.
pub fn builder(
    library: &Library,
    options: &LoadOptions,
    unoptimised: GraphOptimizationLevel,
) -> Result<SessionBuilder> {
    let mut builder = SessionBuilder::new(&library.environment).map_err(vendor_error)?;
    builder = builder.with_log_level(LogLevel::Warning).map_err(vendor_error)?;
    if !options.optimise {
        builder = builder.with_optimization_level(unoptimised).map_err(vendor_error)?;
    }
    if options.one_shot {
        builder = builder.with_intra_op_spinning(false).map_err(vendor_error)?;
        builder = builder.with_memory_pattern(false).map_err(vendor_error)?;
        builder = builder.with_env_allocators().map_err(vendor_error)?;
    }
    if let Some(folder) = &options.profile_folder {
        builder = profile::enable(builder, folder)?;
    }
    builder.with_intra_threads(threads(options)).map_err(vendor_error)
}

pub fn with_entry(builder: SessionBuilder, key: &str, value: &str) -> Result<SessionBuilder> {
    builder.with_config_entry(key, value).map_err(vendor_error)
}

pub fn commit(mut builder: SessionBuilder, source: &Source) -> Result<Session> {
    let session = match source {
        Source::OnnxFile(path) => builder.commit_from_file(path),
        Source::EpContext(model) => builder.commit_from_file(&model.path),
        Source::OnnxBytes(bytes, None) => builder.commit_from_memory(bytes),
        Source::OnnxBytes(bytes, Some(folder)) => {
            let key = "session.model_external_initializers_file_folder_path";
            with_entry(builder, key, &folder.to_string_lossy())?.commit_from_memory(bytes)
        }
        other => return Err(other.refusal()),
    };
    session.map_err(vendor_error)
}

/// The CPU provider alone. Whatever plugins are registered, this version of the API adds no other by itself.
pub fn on_cpu(library: &Library, source: &Source, options: &LoadOptions) -> Result<Session> {
    let builder = builder(library, options, GraphOptimizationLevel::Disable)?;
    match (source, &options.profile_folder) {
        (Source::EpContext(_), _) => Err(source.refusal()),
        (_, Some(folder)) => commit(profile::save_graph(builder, folder)?, source),
        (_, None) => commit(builder, source),
    }
}

/// Fails if the provider took nothing: every figure would be the CPU's, under the device's name.
pub fn require_a_node(
    name: &str,
    placement: &Placement,
    log: &[LogEntry],
    options: &LoadOptions,
) -> Result<()> {
    if options.is_part || placement.takes_a_node() {
        return Ok(());
    }
    let refusal =
        Error::system(format!("{name} takes no node of this model, so all of it would run on the CPU"));
    Err(match log.iter().find(|entry| entry.is_error) {
        Some(cause) => refusal.advice(format!("it says: {}\ncheck its driver and options", cause.text)),
        None => refusal.advice("check that it supports these operators and types, or pass --device cpu"),
    })
}

/// One session for each stream: `first`, and the others from `another`.
pub fn one_per_stream(
    streams: usize,
    first: Session,
    another: impl Fn() -> Result<Session>,
) -> Result<Vec<Session>> {
    std::iter::once(Ok(first)).chain((1..streams).map(|_| another())).collect()
}

pub fn device(
    info: DeviceInfo,
    model: &Model,
    is_on_cpu: bool,
    first: Session,
    another: impl Fn() -> Result<Session>,
) -> Result<Box<dyn Device>> {
    let sessions = one_per_stream(info.streams, first, another)?;
    Ok(Box::new(Workers { info, runtime: request::Sessions::new(sessions, model, is_on_cpu)? }))
}
