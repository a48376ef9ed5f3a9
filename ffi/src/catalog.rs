//! Which devices there are, and loading a model on one.

use std::path::PathBuf;

use accelrig_feeds::{Error, Result};

use crate::{
    Device, DeviceSpec, LoadOptions, Model, Source, ascend, ipu, null, onnxruntime, openvino, tensorflow,
};

/// Loads `model`, or fails: there is no fall-back to another device or precision.
pub fn load(device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
    if options.streams == 0 || options.inflight == 0 || options.threads == Some(0) {
        return Err(Error::input("streams, threads and requests in flight must be at least 1"));
    }
    let loaded = match device {
        DeviceSpec::Cpu => onnxruntime::load(None, model, options)?,
        DeviceSpec::Ort(provider) => onnxruntime::load(Some(provider), model, options)?,
        DeviceSpec::OpenVino(plugin) => openvino::load(plugin, model, options)?,
        DeviceSpec::TensorFlow => tensorflow::load(model, options)?,
        DeviceSpec::Ascend(rank) => ascend::load(*rank, model, options)?,
        DeviceSpec::Ipu(id) => ipu::load(*id, model, options)?,
        DeviceSpec::Null(service) => null::load(*service, model, options),
    };
    let used = loaded.info().precision;
    match options.precision {
        Some(asked) if asked != used => Err(Error::system(format!(
            "{device} cannot run this model in {asked}: it would compute in {used}; \
             pass --precision {used}, or choose another device"
        ))),
        _ => Ok(loaded),
    }
}

/// The inputs and outputs of an OpenVINO IR, which only its runtime reads.
pub fn describe(xml: PathBuf) -> Result<Model> {
    openvino::describe(Source::OpenVinoIr(xml))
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
}

impl Availability {
    pub(crate) fn usable(device: impl ToString, detail: impl Into<String>, library: Option<PathBuf>) -> Self {
        Self { device: device.to_string(), usable: true, detail: detail.into(), library }
    }

    pub(crate) fn unusable(device: impl ToString, reason: impl ToString) -> Self {
        Self { device: device.to_string(), usable: false, detail: reason.to_string(), library: None }
    }
}

/// Looks for every runtime. Installs nothing.
pub fn survey() -> Vec<Availability> {
    let mut rows = onnxruntime::survey();
    rows.extend(openvino::survey());
    rows.push(tensorflow::survey());
    rows.extend(ascend::survey());
    rows.extend(ipu::survey());
    rows.push(Availability::usable("null", "computes nothing; for calibration", None));
    rows
}
