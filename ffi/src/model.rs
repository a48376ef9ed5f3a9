//! What a device is asked to load.

use std::path::PathBuf;
use std::sync::Arc;

use accelrig_feeds::{Error, TensorSpec};
use accelrig_graph::{OnnxModel, TfGraph};

use crate::{ContextModel, DeviceSpec, Precision};

#[derive(Clone)]
#[non_exhaustive]
pub enum Source {
    OnnxFile(PathBuf),
    /// A serialised model, and the folder of its external data if it has any.
    OnnxBytes(Arc<Vec<u8>>, Option<PathBuf>),
    /// The `.xml` of an OpenVINO IR, with its `.bin` beside it.
    OpenVinoIr(PathBuf),
    /// A frozen graph. The inputs and outputs of the model may be any of its tensors.
    TensorFlow(TfGraph),
    /// An offline model compiled by atc.
    AscendOm(PathBuf),
    /// The PopEF files of a Poplar executable.
    Poplar(Vec<PathBuf>),
    /// An ONNX file that an execution provider has compiled.
    EpContext(ContextModel),
    /// A compiled model that OpenVINO has exported.
    OpenVinoBlob(PathBuf),
}

impl Source {
    /// Where this kind of model runs unless another device is named.
    pub fn default_device(&self) -> DeviceSpec {
        match self {
            Self::OnnxFile(_) | Self::OnnxBytes(..) => DeviceSpec::Cpu,
            Self::OpenVinoIr(_) | Self::OpenVinoBlob(_) => DeviceSpec::OpenVino("CPU".into()),
            Self::TensorFlow(_) => DeviceSpec::TensorFlow,
            Self::AscendOm(_) => DeviceSpec::Ascend(0),
            Self::Poplar(_) => DeviceSpec::Ipu(None),
            Self::EpContext(model) => model.device.clone().unwrap_or(DeviceSpec::Cpu),
        }
    }

    /// Whether it is in a device's own form already.
    pub fn is_compiled(&self) -> bool {
        matches!(self, Self::AscendOm(_) | Self::Poplar(_) | Self::EpContext(_) | Self::OpenVinoBlob(_))
    }

    pub(crate) fn is_onnx(&self) -> bool {
        matches!(self, Self::OnnxFile(_) | Self::OnnxBytes(..))
    }

    pub(crate) fn open_onnx(&self) -> Result<OnnxModel, Error> {
        match self {
            Self::OnnxFile(path) => OnnxModel::open(path),
            Self::OnnxBytes(bytes, folder) => {
                OnnxModel::from_bytes(bytes.to_vec(), &folder.clone().unwrap_or_default().join("model.onnx"))
            }
            other => Err(other.refusal()),
        }
    }

    /// The error for a device that cannot run this kind of model.
    pub(crate) fn refusal(&self) -> Error {
        let (kind, device) = match self {
            Self::OnnxFile(_) | Self::OnnxBytes(..) => ("an ONNX model", "cpu"),
            Self::OpenVinoIr(_) => ("an OpenVINO IR", "openvino"),
            Self::OpenVinoBlob(_) => ("an OpenVINO blob", "openvino"),
            Self::TensorFlow(_) => ("a TensorFlow graph", "tensorflow"),
            Self::AscendOm(_) => ("an Ascend offline model", "ascend"),
            Self::Poplar(_) => ("a Poplar executable", "ipu"),
            Self::EpContext(model) => return model.refusal(),
        };
        Error::input(format!("this device cannot run {kind}; pass --device {device}"))
    }
}

#[derive(Clone)]
#[non_exhaustive]
pub struct Model {
    pub source: Source,
    /// In slot order. A dimension that is the same in all requests should be fixed here, so that the
    /// device can compile for it.
    pub inputs: Vec<TensorSpec>,
    /// In slot order.
    pub outputs: Vec<TensorSpec>,
    /// Further outputs that no tensor holds, each with what it is. A device computes them, and returns none.
    pub opaque_outputs: Vec<(String, String)>,
    /// What a runtime that keeps the model's types computes in.
    pub precision: Precision,
    /// Whether some of its operators compute on integers in place of floats.
    pub quantised: bool,
    /// The SHA-256 of a `source` that is one ONNX file, if the caller has it. It saves the cache reading the file.
    pub sha256: Option<String>,
}

impl Model {
    pub fn new(source: Source, inputs: Vec<TensorSpec>, outputs: Vec<TensorSpec>) -> Self {
        Self {
            source,
            inputs,
            outputs,
            opaque_outputs: Vec::new(),
            precision: Precision::F32,
            quantised: false,
            sha256: None,
        }
    }
}

pub(crate) fn names(specs: &[TensorSpec]) -> Vec<String> {
    specs.iter().map(|spec| spec.name.clone()).collect()
}
