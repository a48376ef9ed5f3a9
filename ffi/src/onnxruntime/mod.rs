//! `cpu` and `ort:<provider>`: ONNX Runtime behind the worker adapter.

mod nvidia;
mod placement;
mod prebound;
mod providers;
mod request;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use accelrig_feeds::{DType, Dim, Error, Result, TensorSpec};
use ort::AsPointer;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use ort::sys::ONNXTensorElementDataType;
use ort::value::{Outlet, ValueType};

use crate::adapter::Workers;
use crate::runtimes::{OnMissing, loading_error, one_line};
use crate::{Availability, Device, DeviceInfo, DeviceSpec, LoadOptions, Model, Runtime, Source};
use placement::PlacementApi;
pub use providers::Choice;

/// Opened once and never closed: ONNX Runtime allows one environment a process.
struct Library {
    environment: Environment,
    path: PathBuf,
    title: String,
    /// From version 1.24 on.
    placement: Option<&'static PlacementApi>,
}

fn library(on_missing: OnMissing) -> Result<&'static Library> {
    static OPENED: Mutex<Option<&'static Library>> = Mutex::new(None);
    Runtime::OnnxRuntime.open_once(&OPENED, on_missing, open)
}

fn open(path: &Path) -> Result<Library> {
    let (version, placement) = version_of(path).map_err(loading_error)?;
    let builder = ort::init_from(path).map_err(Error::system)?;
    let environment = builder.with_name("accelrig").with_telemetry(false).build().map_err(vendor_error)?;
    // Failures reach the user as our errors; its log would print each a second time.
    environment.set_log_level(LogLevel::Fatal);
    share_one_arena(&environment)?;
    Ok(Library { environment, path: path.to_owned(), title: format!("ONNX Runtime {version}"), placement })
}

/// For one-shot sessions, which would each fault fresh pages into an arena of their own.
fn share_one_arena(environment: &Environment) -> Result<()> {
    let memory = MemoryInfo::new(AllocationDevice::CPU, 0, AllocatorType::Arena, MemoryType::Default)
        .map_err(vendor_error)?;
    // SAFETY: both objects are live, and a null configuration means the defaults.
    request::check(unsafe {
        (ort::api().CreateAndRegisterAllocator)(environment.ptr().cast_mut(), memory.ptr(), std::ptr::null())
    })
}

fn version_of(
    path: &Path,
) -> std::result::Result<(String, Option<&'static PlacementApi>), libloading::Error> {
    type GetApiBase = unsafe extern "C" fn() -> *const ort::sys::OrtApiBase;
    // SAFETY: the user or our cache names this file as ONNX Runtime, whose entry point has this type
    // and returns a static table. The library stays loaded, because unloading it is not supported.
    unsafe {
        let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
        let base = library.get::<GetApiBase>(c"OrtGetApiBase")?();
        let version = std::ffi::CStr::from_ptr(((*base).GetVersionString)()).to_string_lossy().into_owned();
        // Asked for a table that it lacks, the runtime prints a complaint.
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
        let table = (minor >= Some(placement::API_VERSION)).then(|| ((*base).GetApi)(placement::API_VERSION));
        Ok((version, table.and_then(|table| PlacementApi::of(table))))
    }
}

fn vendor_error<R>(error: ort::Error<R>) -> Error {
    use ort::ErrorCode::{InvalidArgument, InvalidGraph, InvalidProtobuf};
    let message = format!("ONNX Runtime: {}", one_line(error.message()));
    match error.code() {
        InvalidArgument | InvalidGraph | InvalidProtobuf => Error::input(message),
        _ => Error::system(message),
    }
}

pub fn load(provider: Option<&str>, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
    let name = provider.map_or(DeviceSpec::Cpu, |name| DeviceSpec::Ort(name.into())).to_string();
    let library = library(OnMissing::SetUp)?;
    let provider = provider.map(|name| Choice::available(name, library)).transpose()?;

    let mut info = DeviceInfo::new(&name, &library.title, options.streams);
    info.library = Some(library.path.clone());
    info.hardware = provider.and_then(|it| it.hardware());
    info.precision = provider.and_then(|it| it.converts_to(options.precision)).unwrap_or(model.precision);
    // Left alone, each stream's pool would take every core.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    info.threads = options.threads.or((options.streams > 1).then_some((cores / options.streams).max(1)));

    let threads = info.threads;
    let create = |cpu_may_help| create_session(library, provider, cpu_may_help, threads, model, options);
    let (first, cpu_helps) = match create(false) {
        Err(_) if provider.is_some() => (create(true)?, true),
        strict => (strict?, false),
    };
    if cpu_helps {
        let operators = library.placement.map(|it| it.operators_on_cpu(&first)).transpose()?;
        match operators.filter(|it| !it.is_empty()) {
            Some(operators) => info.leave_to_cpu(operators),
            None => info.warnings.push(format!(
                "{name} does not take every operator: some or all of the model runs on the CPU"
            )),
        }
    }
    let others = (1..options.streams).map(|_| create(cpu_helps));
    let sessions = std::iter::once(Ok(first)).chain(others).collect::<Result<_>>()?;
    Ok(Box::new(Workers { info, runtime: request::Sessions::new(sessions, model, provider.is_none())? }))
}

fn create_session(
    library: &Library,
    provider: Option<Choice>,
    cpu_may_help: bool,
    threads: Option<usize>,
    model: &Model,
    options: &LoadOptions,
) -> Result<Session> {
    let mut builder = SessionBuilder::new(&library.environment).map_err(vendor_error)?;
    builder = builder.with_log_level(LogLevel::Fatal).map_err(vendor_error)?;
    if !options.optimise {
        builder = builder.with_optimization_level(GraphOptimizationLevel::Disable).map_err(vendor_error)?;
    }
    if options.one_shot {
        builder = builder.with_intra_op_spinning(false).map_err(vendor_error)?;
        builder = builder.with_memory_pattern(false).map_err(vendor_error)?;
        builder = builder.with_env_allocators().map_err(vendor_error)?;
    }
    if let Some(threads) = threads {
        builder = builder.with_intra_threads(threads).map_err(vendor_error)?;
    }
    if let Some(provider) = provider {
        provider.register(&mut builder, options.precision)?;
        builder = match cpu_may_help {
            true => builder.with_config_entry(placement::RECORD, "1"),
            false => builder.with_disable_cpu_fallback(),
        }
        .map_err(vendor_error)?;
    }
    let session = match &model.source {
        Source::OnnxFile(path) => builder.commit_from_file(path),
        Source::OnnxBytes(bytes, None) => builder.commit_from_memory(bytes),
        Source::OnnxBytes(bytes, Some(folder)) => builder
            .with_config_entry(
                "session.model_external_initializers_file_folder_path",
                folder.to_string_lossy(),
            )
            .map_err(vendor_error)?
            .commit_from_memory(bytes),
        other => return Err(other.refusal()),
    };
    session.map_err(vendor_error)
}

/// The outputs of a model that no [`Tensor`](accelrig_feeds::Tensor) can hold, such as sequences
/// and strings. The runtime infers the types that the model does not state.
pub fn unsupported_outputs(model: &Model) -> Result<Vec<String>> {
    if let Source::TensorFlow(graph) = &model.source {
        return crate::tensorflow::unsupported_outputs(graph, model);
    }
    let options = LoadOptions { optimise: false, ..LoadOptions::default() };
    let session = create_session(library(OnMissing::SetUp)?, None, false, Some(1), model, &options)?;
    let dtype = |output: &Outlet| match output.dtype() {
        ValueType::Tensor { ty, .. } => DType::from_onnx_code(ONNXTensorElementDataType::from(*ty) as i32),
        _ => None,
    };
    Ok(session.outputs().iter().filter(|it| dtype(it).is_none()).map(|it| it.name().to_owned()).collect())
}

/// The types and shapes that the runtime infers for a model's outputs, less the unsupported ones.
/// It reports a scalar and an unknown rank alike, so neither has `dims`.
pub fn inferred_outputs(model: &Model) -> Result<Vec<TensorSpec>> {
    let options = LoadOptions { optimise: false, ..LoadOptions::default() };
    let session = create_session(library(OnMissing::SetUp)?, None, false, Some(1), model, &options)?;
    let dim = |(&size, symbol): (&i64, &String)| match usize::try_from(size) {
        Ok(size) => Dim::Fixed(size),
        Err(_) if symbol.is_empty() => Dim::Unknown,
        Err(_) => Dim::Named(symbol.clone()),
    };
    let spec = |output: &Outlet| {
        let ValueType::Tensor { ty, shape, dimension_symbols } = output.dtype() else { return None };
        let dtype = DType::from_onnx_code(ONNXTensorElementDataType::from(*ty) as i32)?;
        let dims = (!shape.is_empty()).then(|| shape.iter().zip(dimension_symbols.iter()).map(dim).collect());
        Some(TensorSpec { name: output.name().into(), dtype, dims })
    };
    Ok(session.outputs().iter().filter_map(spec).collect())
}

pub fn survey() -> Vec<Availability> {
    let library = match library(OnMissing::Fail) {
        Ok(library) => library,
        Err(error) => return vec![Availability::unusable("cpu, ort:<provider>", error)],
    };
    let usable = |device: DeviceSpec, hardware: Option<String>| {
        let hardware = hardware.map_or(String::new(), |name| format!(" on {name}"));
        Availability::usable(device, format!("{}{hardware}", library.title), Some(library.path.clone()))
    };
    let mut rows = vec![usable(DeviceSpec::Cpu, None)];
    let mut absent = Vec::new();
    for provider in providers::ALL {
        if !provider.is_built_in() {
            absent.push(provider.name);
            continue;
        }
        for number in (0..=u8::MAX).take(provider.accelerators().len().max(1)) {
            let choice = Choice { provider, number };
            let device = DeviceSpec::Ort(choice.to_string());
            // Being built in is not enough: registering is what loads the vendor's libraries.
            let builder = SessionBuilder::new(&library.environment).map_err(vendor_error);
            rows.push(match builder.and_then(|mut builder| choice.register(&mut builder, None)) {
                Ok(()) => usable(device, choice.hardware()),
                Err(error) => Availability::unusable(device, error),
            });
        }
    }
    let advice = format!("this build lacks {}\n{}", absent.join(", "), providers::ADVICE);
    rows.push(Availability::unusable("ort:<other>", advice));
    rows
}
