//! The row of `ipu` in the table of back ends.

use accelrig_feeds::Result;

use super::{Shim, poprt};
use crate::{
    Availability, Backend, Capabilities, CompiledModel, Device, DeviceInfo, DeviceSpec, LoadOptions, Model,
};

pub struct IpuBackend;

fn id_of(device: &DeviceSpec) -> Option<u32> {
    if let DeviceSpec::Ipu(id) = device { *id } else { None }
}

impl Backend for IpuBackend {
    fn names(&self) -> &'static [&'static str] {
        &["ipu", "poprt"]
    }

    fn title(&self) -> &'static str {
        "Model Runtime"
    }

    fn syntax(&self) -> &'static str {
        "ipu[:ID]"
    }

    fn parse(&self, _: &str, id: Option<&str>) -> std::result::Result<DeviceSpec, String> {
        id.map(str::parse).transpose().map(DeviceSpec::Ipu).map_err(|_| "expected an id, as in ipu:0".into())
    }

    fn capabilities(&self, _: &DeviceSpec, _: &LoadOptions) -> Capabilities {
        Capabilities {
            needs_fixed_shapes: true,
            compiles: true,
            compiled_extension: Some("popef"),
            narrows_outputs: true,
            limits_loading: true,
            writes_popef: true,
            ..Capabilities::default()
        }
    }

    fn survey(&self) -> Vec<Availability> {
        super::survey()
    }

    fn load(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
        super::load(id_of(device), model, options)
    }

    fn compile(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<CompiledModel> {
        let shim = Shim::get()?;
        let (file, precision, compilation) = poprt::compile(&shim.sdk, model, options)?;
        let mut info = DeviceInfo::new(device.to_string(), &shim.title, 1);
        (info.precision, info.compilation) = (precision, Some(compilation));
        CompiledModel::read(&file, info)
    }

    fn with_rank(&self, device: &DeviceSpec, rank: u8) -> Option<DeviceSpec> {
        id_of(device).is_none_or(|id| id == u32::from(rank)).then_some(DeviceSpec::Ipu(Some(rank.into())))
    }
}
