//! The table of back ends, and the rules that hold for them all.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{PoisonError, RwLock};

use accelrig_feeds::{Error, Result};

use crate::{
    Availability, Backend, Capabilities, CompiledModel, Device, DeviceInfo, DeviceSpec, LoadOptions, Model,
    Source, ascend, ipu, null, onnxruntime, openvino, tensorflow,
};

const BUILT_IN: &[&dyn Backend] = &[
    &onnxruntime::OrtBackend,
    &openvino::OpenVinoBackend,
    &tensorflow::TensorFlowBackend,
    &ascend::AscendBackend,
    &ipu::IpuBackend,
    &null::NullBackend,
];

static REGISTERED: RwLock<Vec<&'static dyn Backend>> = RwLock::new(Vec::new());

fn backends() -> Vec<&'static dyn Backend> {
    [BUILT_IN, &REGISTERED.read().unwrap_or_else(PoisonError::into_inner)].concat()
}

/// Adds a program's own back end, whose devices every command of this process then takes.
pub fn register(backend: &'static dyn Backend) -> Result<()> {
    let mut registered = REGISTERED.write().unwrap_or_else(PoisonError::into_inner);
    let is_free =
        |name: &&str| BUILT_IN.iter().chain(&*registered).all(|other| !other.names().contains(name));
    let can_be_typed = |name: &&str| !name.contains(|c: char| c == ':' || c.is_ascii_uppercase());
    let names = backend.names();
    if names.is_empty() || !names.iter().all(|name| is_free(name) && can_be_typed(name)) {
        return Err(Error::input(format!("a back end needs unused names in lower case, not {names:?}")));
    }
    registered.push(backend);
    Ok(())
}

fn find_backend(name: &str) -> std::result::Result<&'static dyn Backend, String> {
    let all = backends();
    all.iter().copied().find(|backend| backend.names().contains(&name)).ok_or_else(|| {
        format!("expected one of {}", Vec::from_iter(all.iter().map(|backend| backend.syntax())).join(", "))
    })
}

impl DeviceSpec {
    /// What the device can do. The options may name its plugin.
    pub fn capabilities(&self, options: &LoadOptions) -> Capabilities {
        self.backend().map(|backend| backend.capabilities(self, options)).unwrap_or_default()
    }

    /// Fails only for a hand-made [`DeviceSpec::Other`] whose name no back end has.
    pub fn backend(&self) -> Result<&'static dyn Backend> {
        let name = self.to_string();
        find_backend(name.split(':').next().unwrap_or_default()).map_err(Error::input)
    }
}

impl FromStr for DeviceSpec {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let (family, detail) = text.split_once(':').map_or((text.as_str(), None), |(a, b)| (a, Some(b)));
        find_backend(family)?.parse(family, detail)
    }
}

/// Loads `model`, or fails: there is no fall-back to another device or precision.
pub fn load(device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
    check_request(device, model, options)?;
    let loaded = device.backend()?.load(device, model, options)?;
    check_precision(loaded.info(), options).map(|()| loaded)
}

/// The device's own form of `model`, as [`load`] would make it.
pub fn compile(device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<CompiledModel> {
    if model.source.is_compiled() {
        return Err(Error::input("is compiled already; name the model that it was made from"));
    }
    check_request(device, model, options)?;
    let compiled = device.backend()?.compile(device, model, options)?;
    check_precision(&compiled.info, options).map(|()| compiled)
}

fn check_request(device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<()> {
    let capabilities = device.capabilities(options);
    let open = model.inputs.iter().find(|input| input.fixed_shape().is_none());
    let refusal = if options.streams == 0 || options.inflight == 0 || options.threads == Some(0) {
        "streams, threads and requests in flight must be at least 1".into()
    } else if options.provider_library.is_some() && !capabilities.takes_provider_library {
        format!("--provider_library: {device} has no plugin; pass --device ort:NAME")
    } else if !options.provider_options.is_empty() && !capabilities.takes_provider_options {
        format!("--provider_option: {device} takes no options; leave the flag out")
    } else if options.provider_options.iter().any(|(key, value)| key.contains('\0') || value.contains('\0')) {
        "--provider_option: an option holds NUL".into()
    } else if let Some(input) = open.filter(|_| capabilities.needs_fixed_shapes && model.source.is_onnx()) {
        format!(
            "{device} needs fixed shapes, and input {:?} is {}; pass --input_shape or --dim, and data of that \
             one shape",
            input.name,
            input.shape_text()
        )
    } else {
        return Ok(());
    };
    Err(Error::input(refusal))
}

fn check_precision(
    DeviceInfo { name, precision: used, .. }: &DeviceInfo,
    options: &LoadOptions,
) -> Result<()> {
    match options.precision {
        Some(asked) if asked != *used => Err(Error::system(format!(
            "{name} cannot run this model in {asked}: it would compute in {used}; \
             pass --precision {used}, or choose another device"
        ))),
        _ => Ok(()),
    }
}

/// The inputs and outputs of an OpenVINO IR, which only its runtime reads.
pub fn describe(xml: PathBuf) -> Result<Model> {
    openvino::describe(Source::OpenVinoIr(xml))
}

/// Looks for every runtime. Installs nothing.
pub fn survey() -> Vec<Availability> {
    backends().into_iter().flat_map(Backend::survey).collect()
}

/// For the end of the process. False if it must end without its exit handlers, which would wait for a device.
pub fn shut_down() -> bool {
    backends().into_iter().filter(|backend| !backend.shut_down()).count() == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_names_read_back_as_printed() {
        for name in [
            "cpu",
            "ort:cuda",
            "ort:cuda:1",
            "ort:qnn",
            "ort:my_npu:2",
            "tensorflow",
            "ascend:3",
            "ipu",
            "ipu:2",
            "openvino:GPU.1",
            "null",
            "null:service=2ms",
            "null:service=1.5us",
        ] {
            assert_eq!(name.parse::<DeviceSpec>().unwrap().to_string(), name);
        }
        assert_eq!("OpenVINO".parse(), Ok(DeviceSpec::OpenVino("CPU".into())));
        assert_eq!("ort:cpu".parse(), Ok(DeviceSpec::Cpu));
        assert_eq!("ort:CUDA:0".parse(), Ok(DeviceSpec::Ort("cuda".into())));
        for name in [
            "gpu",
            "cpu:1",
            "ort:no/thing",
            "ort:",
            "ort:cuda:-1",
            "ort:cuda:",
            "ort:dnnl:1",
            "openvino:AUTO",
            "null:2ms",
            "null:service=2",
        ] {
            assert!(name.parse::<DeviceSpec>().is_err(), "{name}");
        }
    }
}
