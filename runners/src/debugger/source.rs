//! Opens a model of any format by its content.

use std::io::Read;
use std::path::Path;

use accelrig_core::model::ModelFormat;
use accelrig_core::paths::has_extension;
use accelrig_feeds::popef::{PackedModel, Popef};
use accelrig_feeds::{Error, Result, Tensor};
use accelrig_graph::{AscendModel, Network, NetworkFormat, OnnxModel, TfGraph};

pub enum Source {
    Onnx(OnnxModel),
    TensorFlow(TfGraph),
    Ascend(Box<AscendModel>),
    /// A PopEF file that holds no ONNX model.
    Popef(Box<Popef>),
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        if !path.metadata().map_err(|cause| Error::in_file(path, cause))?.is_file() {
            return Err(Error::in_file(path, "is not a regular file; name the model's file"));
        }
        // The graph that atc lists cannot run, but can be read.
        let is_listing = has_extension(path, &["json"]) || starts_like_json(path);
        match ModelFormat::of(path) {
            ModelFormat::Popef => {
                let file = Popef::open(path)?;
                match PackedModel::find(std::slice::from_ref(&file))? {
                    Some(packed) => OnnxModel::from_bytes(packed.onnx, path).map(Self::Onnx),
                    None => Ok(Self::Popef(Box::new(file))),
                }
            }
            format if is_listing || format == ModelFormat::AscendOm => {
                AscendModel::open(path).map(Box::new).map(Self::Ascend)
            }
            ModelFormat::FrozenGraph => TfGraph::open(path).map(Self::TensorFlow),
            _ => match OnnxModel::open(path) {
                Err(_) if has_extension(path, &["pb"]) => TfGraph::open(path).map(Self::TensorFlow),
                opened => opened.map(Self::Onnx),
            },
        }
    }

    pub fn of(network: &dyn Network) -> Self {
        match network.format() {
            NetworkFormat::Onnx(model) => Self::Onnx(model.clone()),
            NetworkFormat::TensorFlow(graph) => Self::TensorFlow(graph.clone()),
        }
    }

    /// `None` where the format gives no access to the values.
    pub fn weight(&self, name: &str) -> Result<Option<Tensor>> {
        match self {
            Self::Onnx(model) => model.weight(name),
            Self::TensorFlow(graph) => {
                graph.producer(name).map(|at| graph.nodes()[at].constant()).transpose()
            }
            Self::Ascend(_) => Ok(None),
            Self::Popef(file) => {
                file.tensors.iter().find(|it| it.name == name).map(|it| it.stored()?.read()).transpose()
            }
        }
    }
}

fn starts_like_json(path: &Path) -> bool {
    let mut first = [0];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok() && first == *b"{"
}
