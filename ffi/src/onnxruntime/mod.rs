//! `cpu` and `ort:<provider>`: ONNX Runtime behind the worker adapter.

mod api;
mod built_in;
mod context;
mod error;
mod log;
mod nvidia;
mod plugin;
mod prebound;
mod precision_checks;
mod profile;
mod provider_spec;
mod request;
mod session;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use accelrig_feeds::{DType, Dim, Error, Result, TensorSpec};
use ort::AsPointer;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::sys::ONNXTensorElementDataType;
use ort::value::{Outlet, ValueType};

use crate::backend::has_no_compiled_form;
use crate::runtimes::{OnMissing, loading_error};
use crate::{
    Availability, Backend, Capabilities, CompiledModel, Device, DeviceSpec, LoadOptions, Model, Runtime,
};
use api::NewerApi;
use error::{check, vendor_error};
use provider_spec::ProviderSpec;

/// Opened once and never closed: ONNX Runtime allows one environment a process.
struct Library {
    environment: Environment,
    path: PathBuf,
    title: String,
    /// From version 1.24 on.
    newer: Option<&'static NewerApi>,
}

fn library(on_missing: OnMissing) -> Result<&'static Library> {
    static OPENED: Mutex<Option<&'static Library>> = Mutex::new(None);
    Runtime::OnnxRuntime.open_once(&OPENED, on_missing, open)
}

fn open(path: &Path) -> Result<Library> {
    let (version, newer) = version_of(path).map_err(loading_error)?;
    let builder = ort::init_from(path).map_err(Error::system)?;
    let builder = builder.with_name("accelrig").with_telemetry(false).with_logger(Arc::new(log::receive));
    let environment = builder.build().map_err(vendor_error)?;
    environment.set_log_level(LogLevel::Warning);
    share_one_arena(&environment)?;
    Ok(Library { environment, path: path.to_owned(), title: format!("ONNX Runtime {version}"), newer })
}

/// For one-shot sessions, which would each fault fresh pages into an arena of their own.
fn share_one_arena(environment: &Environment) -> Result<()> {
    let memory = MemoryInfo::new(AllocationDevice::CPU, 0, AllocatorType::Arena, MemoryType::Default)
        .map_err(vendor_error)?;
    // SAFETY: both objects are live, and a null configuration means the defaults.
    check(unsafe {
        (ort::api().CreateAndRegisterAllocator)(environment.ptr().cast_mut(), memory.ptr(), std::ptr::null())
    })
}

fn version_of(path: &Path) -> std::result::Result<(String, Option<&'static NewerApi>), libloading::Error> {
    type GetApiBase = unsafe extern "C" fn() -> *const ort::sys::OrtApiBase;
    // SAFETY: the user or our cache names this file as ONNX Runtime, whose entry point has this type
    // and returns a static table. The library stays loaded, because unloading it is not supported.
    unsafe {
        let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
        let base = library.get::<GetApiBase>(c"OrtGetApiBase")?();
        let version = std::ffi::CStr::from_ptr(((*base).GetVersionString)()).to_string_lossy().into_owned();
        // Asked for a table that it lacks, the runtime prints a complaint.
        let minor = version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok());
        let table = (minor >= Some(api::VERSION)).then(|| ((*base).GetApi)(api::VERSION));
        Ok((version, table.and_then(|table| NewerApi::of(table))))
    }
}

pub struct OrtBackend;

enum Provider {
    Cpu,
    BuiltIn(&'static built_in::Provider, ProviderSpec),
    Plugin(ProviderSpec),
}

impl Provider {
    fn of(device: &DeviceSpec, options: &LoadOptions) -> Result<Self> {
        let DeviceSpec::Ort(text) = device else { return Ok(Self::Cpu) };
        let choice = parse_provider(text).map_err(Error::input)?;
        Ok(match built_in::named(&choice.name).filter(|_| options.provider_library.is_none()) {
            Some(provider) => Self::BuiltIn(provider, choice),
            None => Self::Plugin(choice),
        })
    }
}

/// Any name will do, since `--provider_library` may bring its plugin.
fn parse_provider(text: &str) -> std::result::Result<ProviderSpec, String> {
    let (name, number) = text.split_once(':').map_or((text, None), |(name, number)| (name, Some(number)));
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return Err("expected a provider's name of letters, digits, _ and -, as in ort:qnn".into());
    } else if number.is_some() && built_in::named(name).is_some_and(|provider| !provider.is_numbered()) {
        return Err(format!("ort:{name} has no numbered devices"));
    }
    let number = number.unwrap_or("0").parse();
    let number = number.map_err(|_| format!("expected a number from 0 to 255, as in ort:{name}:1"))?;
    Ok(ProviderSpec { name: name.into(), number })
}

impl Backend for OrtBackend {
    fn names(&self) -> &'static [&'static str] {
        &["cpu", "ort", "onnxruntime"]
    }

    fn title(&self) -> &'static str {
        "ONNX Runtime"
    }

    fn syntax(&self) -> &'static str {
        "cpu, ort:<provider>[:N]"
    }

    fn parse(&self, name: &str, detail: Option<&str>) -> std::result::Result<DeviceSpec, String> {
        match (name, detail) {
            (_, None) | ("ort", Some("cpu")) => Ok(DeviceSpec::Cpu),
            ("ort", Some(provider)) => {
                parse_provider(provider).map(|choice| DeviceSpec::Ort(choice.to_string()))
            }
            _ => Err(format!("expected {}", self.syntax().replace(',', " or"))),
        }
    }

    fn capabilities(&self, device: &DeviceSpec, options: &LoadOptions) -> Capabilities {
        let any = Capabilities { maps_external_data: true, ..Capabilities::default() };
        let provider = Capabilities { takes_provider_options: true, takes_provider_library: true, ..any };
        match Provider::of(device, options) {
            Ok(Provider::Cpu) | Err(_) => {
                // On a GPU, the profiler times only the submission of each kernel.
                Capabilities { profiles: true, holds_many_models: true, takes_open_shapes: true, ..any }
            }
            Ok(Provider::BuiltIn(built_in, _)) => {
                Capabilities { number_format: built_in.number_format, ..provider }
            }
            Ok(Provider::Plugin(choice)) => plugin::capabilities(&choice, options, provider),
        }
    }

    fn survey(&self) -> Vec<Availability> {
        match library(OnMissing::Fail) {
            Ok(library) => {
                let cpu = Availability::usable(DeviceSpec::Cpu, &library.title, Some(library.path.clone()));
                [vec![cpu], plugin::survey(library), built_in::survey(library)].concat()
            }
            Err(error) => vec![Availability::unusable("cpu, ort:<provider>", error)],
        }
    }

    fn start(&self, device: &DeviceSpec, options: &LoadOptions) -> Result<()> {
        if let Provider::Plugin(choice) = Provider::of(device, options)? {
            plugin::check_name(&choice, options)?;
        }
        library(OnMissing::SetUp).map(drop)
    }

    fn load(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
        match Provider::of(device, options)? {
            Provider::Cpu => {
                let library = library(OnMissing::SetUp)?;
                let mut info = session::info(device.to_string(), library, model, options);
                info.nodes_on_cpu = Some(0);
                let create = || session::on_cpu(library, &model.source, options);
                session::device(info, model, true, create()?, create)
            }
            Provider::BuiltIn(provider, choice) => {
                provider.load(library(OnMissing::SetUp)?, &choice, model, options)
            }
            Provider::Plugin(choice) => plugin::load(&choice, model, options),
        }
    }

    fn compile(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<CompiledModel> {
        match Provider::of(device, options)? {
            Provider::Plugin(choice) => plugin::compile(&choice, model, options),
            _ => Err(has_no_compiled_form(device)),
        }
    }

    /// Scripts written for msprobe pass the flag for both of their dumps.
    fn with_rank(&self, device: &DeviceSpec, _: u8) -> Option<DeviceSpec> {
        (*device == DeviceSpec::Cpu).then_some(DeviceSpec::Cpu)
    }
}

/// A session that is only asked about types and shapes.
fn shape_inference_session(model: &Model) -> Result<Session> {
    let options = LoadOptions { optimise: false, threads: Some(1), ..LoadOptions::default() };
    session::on_cpu(library(OnMissing::SetUp)?, &model.source, &options)
}

pub fn unsupported_outputs(model: &Model) -> Result<Vec<String>> {
    let session = shape_inference_session(model)?;
    let dtype = |output: &Outlet| match output.dtype() {
        ValueType::Tensor { ty, .. } => DType::from_onnx_code(ONNXTensorElementDataType::from(*ty) as i32),
        _ => None,
    };
    Ok(session
        .outputs()
        .iter()
        .filter(|output| dtype(output).is_none())
        .map(|output| output.name().to_owned())
        .collect())
}

/// The types and shapes that the runtime infers for a model's outputs, less the unsupported ones.
/// It reports a scalar and an unknown rank alike, so neither has `dims`.
pub fn inferred_outputs(model: &Model) -> Result<Vec<TensorSpec>> {
    let session = shape_inference_session(model)?;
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
