//! Recognising an EPContext file, and the provider that compiled it.

use std::path::Path;

use accelrig_feeds::Result;
use accelrig_graph::OnnxModel;

use super::{built_in, plugin};
use crate::context_model::Stamp;
use crate::placement::outputs_off_device;
use crate::{ContextModel, DeviceSpec};

impl ContextModel {
    /// `None` if `model`, which was read from `path`, is not compiled.
    pub fn of(path: &Path, model: &OnnxModel) -> Result<Option<Self>> {
        let Some(mut context) = model.ep_context()? else { return Ok(None) };
        context.files.extend(model.external_files());
        Ok(Some(Self {
            path: path.into(),
            device: device_of(&context.provider),
            context,
            stamp: Stamp::read(model),
            outputs_off_device: outputs_off_device(model, |node| node.op() != "EPContext"),
        }))
    }
}

fn device_of(provider: &str) -> Option<DeviceSpec> {
    let plugins = plugin::KNOWN_PLUGINS.iter().map(|plugin| (plugin.name, plugin.full_name));
    let mut names = plugins.chain(built_in::ALL.iter().map(|built_in| (built_in.name, built_in.full_name)));
    let matches = |name: &str| name.eq_ignore_ascii_case(provider);
    names.find(|(name, full)| matches(name) || matches(full)).map(|(name, _)| DeviceSpec::Ort(name.into()))
}
