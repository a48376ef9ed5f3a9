//! The row of `ascend` in the table of back ends.

use std::path::Path;
use std::time::Duration;

use accelrig_feeds::Result;

use super::{precision, process};
use crate::{
    Availability, Backend, Capabilities, CompiledModel, Device, DeviceInfo, DeviceSpec, LoadOptions, Model,
    Precision, Source,
};

pub struct AscendBackend;

fn rank_of(device: &DeviceSpec) -> u8 {
    if let DeviceSpec::Ascend(rank) = device { *rank } else { 0 }
}

impl Backend for AscendBackend {
    fn names(&self) -> &'static [&'static str] {
        &["ascend"]
    }

    fn title(&self) -> &'static str {
        "AscendCL"
    }

    fn syntax(&self) -> &'static str {
        "ascend[:RANK]"
    }

    fn parse(&self, _: &str, rank: Option<&str>) -> std::result::Result<DeviceSpec, String> {
        rank.unwrap_or("0")
            .parse()
            .map(DeviceSpec::Ascend)
            .map_err(|_| "expected a rank from 0 to 255".into())
    }

    fn capabilities(&self, _: &DeviceSpec, _: &LoadOptions) -> Capabilities {
        Capabilities {
            compiles: true,
            compiled_extension: Some("om"),
            dumps_natively: true,
            limits_loading: true,
            number_format: Some(Precision::F16),
            ..Capabilities::default()
        }
    }

    fn survey(&self) -> Vec<Availability> {
        super::survey()
    }

    fn load(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
        super::load(rank_of(device), model, options)
    }

    fn compile(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<CompiledModel> {
        let (om, compilation) = super::offline_model(model, options)?;
        let (library, arithmetic) =
            (process::start()?, precision::mode_for(model, options.precision)?.arithmetic);
        let mut info = DeviceInfo::new(device.to_string(), process::title(library)?, 1);
        (info.hardware, info.precision, info.compilation) =
            (process::chip(library), arithmetic.precision, compilation);
        info.warnings.extend(arithmetic.warning);
        CompiledModel::read(&om, info)
    }

    fn describe(&self, device: &DeviceSpec, source: &Source, timeout: Duration) -> Option<Result<Model>> {
        let Source::AscendOm(om) = source else { return None };
        Some(super::describe(om, rank_of(device), timeout))
    }

    fn list_graph(&self, om: &Path, json: &Path) -> Result<bool> {
        super::model_json(om, json)
    }

    fn with_rank(&self, device: &DeviceSpec, rank: u8) -> Option<DeviceSpec> {
        [0, rank].contains(&rank_of(device)).then_some(DeviceSpec::Ascend(rank))
    }

    fn shut_down(&self) -> bool {
        process::shut_down()
    }
}
