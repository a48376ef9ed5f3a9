//! What a family of devices tells the rest of the suite.

use std::path::{Path, PathBuf};
use std::time::Duration;

use accelrig_feeds::{Error, Result};

use crate::{Device, DeviceInfo, DeviceSpec, LoadOptions, Model, Precision, Source};

/// A runtime and its devices. Each `device` is one that its own [`parse`](Self::parse) gave.
pub trait Backend: Sync {
    /// What may stand before the first colon of `--device`, in lower case.
    fn names(&self) -> &'static [&'static str];

    /// The forms of its devices' names, for messages.
    fn syntax(&self) -> &'static str {
        self.names()[0]
    }

    /// The runtime's name, for messages.
    fn title(&self) -> &'static str {
        self.names()[0]
    }

    /// Parses `name:detail`. The result must display as one of [`names`](Self::names), or as that and `:detail`.
    fn parse(&self, name: &str, detail: Option<&str>) -> std::result::Result<DeviceSpec, String>;

    /// Answers without touching the runtime or the hardware.
    fn capabilities(&self, device: &DeviceSpec, options: &LoadOptions) -> Capabilities;

    /// The rows of `accelrig devices`. Installs nothing.
    fn survey(&self) -> Vec<Availability>;

    /// Does ahead of [`load`](Self::load) what no time limit should count, such as downloading the runtime.
    fn start(&self, _device: &DeviceSpec, _options: &LoadOptions) -> Result<()> {
        Ok(())
    }

    fn load(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>>;

    /// The model in the device's own form.
    fn compile(&self, device: &DeviceSpec, _model: &Model, _options: &LoadOptions) -> Result<CompiledModel> {
        Err(has_no_compiled_form(device))
    }

    /// The inputs and outputs of a compiled model, if the device reports them more exactly than the file does.
    fn describe(&self, _device: &DeviceSpec, _source: &Source, _timeout: Duration) -> Option<Result<Model>> {
        None
    }

    /// Writes the graph of a compiled model as JSON, to read a native dump by. False if that cannot be done here.
    fn list_graph(&self, _compiled: &Path, _json: &Path) -> Result<bool> {
        Ok(false)
    }

    /// The device that msprobe's `--rank` selects. `None` if the flag does not apply to this back end.
    fn with_rank(&self, _device: &DeviceSpec, _rank: u8) -> Option<DeviceSpec> {
        None
    }

    /// Called as the process ends. False if exit handlers would wait for a device that hangs.
    fn shut_down(&self) -> bool {
        true
    }
}

pub(crate) fn has_no_compiled_form(device: impl std::fmt::Display) -> Error {
    Error::input(format!(
        "{device} has no compiled form, and runs the model as it is; choose another --device"
    ))
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Capabilities {
    /// Every dimension of an ONNX model's inputs must be fixed before it is loaded.
    pub needs_fixed_shapes: bool,
    /// A model that is loaded with open dimensions runs every shape, with the same operators on the device.
    pub takes_open_shapes: bool,
    /// It compiles the graph, so operands that are shapes or axes must be constants.
    pub compiles: bool,
    /// The usual file name extension of its compiled form, if it has one.
    pub compiled_extension: Option<&'static str>,
    /// The runtime itself writes every operator's tensors, as the whole model runs.
    pub dumps_natively: bool,
    /// The runtime has a profiler that times the execution of each kernel, which [`Device::kernels`] reads.
    pub profiles: bool,
    /// What it computes a float32 model in unless told otherwise; `None` if it keeps the model's types.
    pub number_format: Option<Precision>,
    /// It is a simulator on this machine. [`DeviceInfo::simulated`] also covers what only loading shows.
    pub simulated: bool,
    /// It runs an operator between a DequantizeLinear and a QuantizeLinear in integers, unless their floats are exposed.
    pub fuses_quantisers: bool,
    /// It does not run the model, so its outputs must not be compared.
    pub computes_nothing: bool,
    /// Its outputs have narrower types than the model's, unless [`Model::outputs`] states those.
    pub narrows_outputs: bool,
    /// Many small models can stay loaded at once.
    pub holds_many_models: bool,
    /// It reads the external data of a model that is in memory.
    pub maps_external_data: bool,
    /// It gives up on loading by itself, after [`LoadOptions::timeout`] or [`LoadOptions::compile_timeout`].
    pub limits_loading: bool,
    /// It refuses external data that is behind a symbolic link.
    pub refuses_links: bool,
    /// Its SDK writes the PopEF feeds that the vendor's tools read.
    pub writes_popef: bool,
    pub takes_provider_options: bool,
    pub takes_provider_library: bool,
}

/// A model in a device's own form.
#[non_exhaustive]
pub struct CompiledModel {
    /// The content of its one file.
    pub bytes: Vec<u8>,
    pub info: DeviceInfo,
}

impl CompiledModel {
    pub fn new(bytes: Vec<u8>, info: DeviceInfo) -> Self {
        Self { bytes, info }
    }

    pub(crate) fn read(file: &Path, info: DeviceInfo) -> Result<Self> {
        let bytes = std::fs::read(file).map_err(|cause| Error::system(cause).context(file.display()))?;
        Ok(Self { bytes, info })
    }
}

/// One row of `accelrig devices`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Availability {
    pub device: String,
    pub usable: bool,
    /// Runtime, version and hardware if usable; otherwise why not, and what to do.
    pub detail: String,
    pub library: Option<PathBuf>,
    pub simulated: bool,
}

impl Availability {
    pub fn usable(device: impl ToString, detail: impl Into<String>, library: Option<PathBuf>) -> Self {
        Self { device: device.to_string(), usable: true, detail: detail.into(), library, simulated: false }
    }

    pub fn unusable(device: impl ToString, reason: impl ToString) -> Self {
        Self { usable: false, ..Self::usable(device, reason.to_string(), None) }
    }
}
