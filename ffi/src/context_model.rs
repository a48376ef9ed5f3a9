//! EPContext files: ONNX models in which a provider has replaced the nodes that it took with their compiled form.

use std::collections::BTreeMap;
use std::path::PathBuf;

use accelrig_feeds::Error;
use accelrig_graph::{EpContext, OnnxModel};
use serde::{Deserialize, Serialize};

use crate::{DeviceSpec, Precision, ProviderOptions, Site};

/// Facts that `accelrig compile` records in the file, because the compiled form does not show them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub precision: Precision,
    pub quantised: bool,
    /// Reported but never applied, because an option can name a library to load.
    pub provider_options: ProviderOptions,
}

impl Stamp {
    /// Its key among the model's properties.
    const KEY: &str = "accelrig";

    pub fn read(model: &OnnxModel) -> Option<Self> {
        serde_json::from_str(&model.property(Self::KEY)?).ok()
    }

    pub fn added_to(&self, model: &OnnxModel) -> OnnxModel {
        model.with_property(Self::KEY, &serde_json::json!(self).to_string())
    }
}

/// An ONNX file that an execution provider has compiled.
#[derive(Clone)]
pub struct ContextModel {
    pub(crate) path: PathBuf,
    pub(crate) context: EpContext,
    /// The device that it was compiled for, if accelrig knows that provider.
    pub(crate) device: Option<DeviceSpec>,
    /// Absent from a file that another tool compiled.
    pub(crate) stamp: Option<Stamp>,
    pub(crate) outputs_off_device: BTreeMap<String, Site>,
}

impl ContextModel {
    /// The further files that belong to it.
    pub fn files(&self) -> &[PathBuf] {
        &self.context.files
    }

    /// Whether it is known to have been compiled from a quantised model.
    pub fn is_quantised(&self) -> bool {
        self.stamp.as_ref().is_some_and(|stamp| stamp.quantised)
    }

    pub(crate) fn refusal(&self) -> Error {
        let device =
            self.device.as_ref().map_or("ort:NAME --provider_library FILE".into(), DeviceSpec::to_string);
        let provider = &self.context.provider;
        Error::input(format!(
            "this device cannot run a model that {provider} compiled; pass --device {device}"
        ))
    }
}
