//! Opens what the user names as MODEL.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_feeds::popef::{PackedModel, Popef};
use accelrig_feeds::{Error, Result, TensorSpec};
use accelrig_ffi::{DeviceSpec, Model, Precision, Source};
use accelrig_graph::OnnxModel;
use sha2::{Digest, Sha256};

use crate::report::ModelId;

#[derive(Clone)]
pub struct ModelFile {
    pub path: PathBuf,
    pub runnable: Model,
    /// Absent for a format that only its runtime reads.
    pub graph: Option<OnnxModel>,
}

impl ModelFile {
    /// `paths` are one model, which only PopEF may split over files.
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        // Opening a pipe would wait for its writer, and the runtime could not read it a second time.
        if let Some(special) = paths.iter().find(|path| path.metadata().is_ok_and(|it| !it.is_file())) {
            return Err(Error::in_file(special, "is not a regular file; name the model's file"));
        }
        match paths {
            [path] if is_xml(path) => {
                let runnable =
                    accelrig_ffi::describe(path.clone()).map_err(|error| error.context(path.display()))?;
                Ok(Self { path: path.clone(), runnable, graph: None })
            }
            [path] if !is_popef(path) => {
                Self::from_onnx(path, OnnxModel::open(path)?, Source::OnnxFile(path.clone()))
            }
            _ => Self::from_popef(paths),
        }
    }

    /// The model in a dump tree, for its inputs only: its exposed outputs have no stated types.
    pub fn of_tree(graph: OnnxModel) -> Result<Self> {
        let path = graph.folder().to_owned();
        let runnable = Model::new(Source::OnnxFile(path.clone()), graph.inputs()?, Vec::new());
        Ok(Self { path, runnable, graph: Some(graph) })
    }

    fn from_onnx(path: &Path, graph: OnnxModel, source: Source) -> Result<Self> {
        let mut runnable = Model::new(source, graph.inputs()?, graph.outputs()?);
        runnable.precision = graph.float_type().and_then(Precision::of).unwrap_or(Precision::F32);
        Ok(Self { path: path.to_owned(), runnable, graph: Some(graph) })
    }

    fn from_popef(paths: &[PathBuf]) -> Result<Self> {
        if let Some(other) = paths.iter().find(|path| path.exists() && !is_popef(path)) {
            return Err(Error::in_file(
                other,
                "only PopEF files make up a model together; a feed goes after --feed",
            ));
        }
        let files = paths.iter().map(|path| Popef::open(path)).collect::<Result<Vec<_>>>()?;
        let Some(packed) = PackedModel::find(&files)? else {
            let cause = match files.iter().any(|file| !file.executables.is_empty()) {
                true => {
                    "holds a Poplar executable and no ONNX model; it needs an IPU, which this build cannot drive"
                }
                false => "holds no model; make one with `accelrig popef pack MODEL.onnx`",
            };
            return Err(Error::in_file(&paths[0], cause));
        };
        let is_only_a_feed =
            |file: &Popef| !file.feeds.is_empty() && file.metadata.is_empty() && file.tensors.is_empty();
        if let Some((feed, _)) = paths.iter().zip(&files).find(|(_, file)| is_only_a_feed(file)) {
            return Err(Error::in_file(
                feed,
                "is a feed, not part of the model; put it after --feed, or for real-data after the model",
            ));
        }
        let graph = OnnxModel::from_bytes(packed.onnx.clone(), &paths[0])?;
        let mut model = Self::from_onnx(&paths[0], graph, Source::OnnxBytes(Arc::new(packed.onnx), None))?;
        // The anchors fix the shapes. The types stay the model's, since PopEF has no bfloat16.
        for input in &mut model.runnable.inputs {
            if let Some(anchor) = packed.inputs.iter().find(|anchor| anchor.name == input.name) {
                input.dims = anchor.dims.clone();
            }
        }
        Ok(model)
    }

    /// The graph, for a job that only an ONNX model allows: "only an ONNX model can be `done`".
    pub fn onnx(&self, done: &str) -> Result<&OnnxModel> {
        self.graph
            .as_ref()
            .ok_or_else(|| Error::in_file(&self.path, format!("only an ONNX model can be {done}")))
    }

    /// The inputs as the model itself states them, before anchors or flags fix any dimension.
    pub fn declared_inputs(&self) -> Vec<TensorSpec> {
        self.graph
            .as_ref()
            .and_then(|graph| graph.inputs().ok())
            .unwrap_or_else(|| self.runnable.inputs.clone())
    }

    /// Files of weights that the model refers to.
    pub fn side_files(&self) -> Vec<PathBuf> {
        self.graph.as_ref().map_or_else(|| vec![self.path.with_extension("bin")], OnnxModel::external_files)
    }

    pub fn default_device(&self) -> DeviceSpec {
        if self.graph.is_some() { DeviceSpec::Cpu } else { DeviceSpec::OpenVino("CPU".into()) }
    }

    pub fn id(&self) -> Result<ModelId> {
        Ok(ModelId { path: self.path.display().to_string(), sha256: self.sha256()? })
    }

    /// Of the ONNX model, packed or not; of an IR's `.xml` followed by its `.bin`.
    fn sha256(&self) -> Result<String> {
        if let Some(graph) = &self.graph {
            return Ok(graph.sha256());
        }
        let mut hasher = Sha256::new();
        for part in [self.path.clone(), self.path.with_extension("bin")].iter().filter(|part| part.exists()) {
            hasher.update(std::fs::read(part).map_err(|cause| Error::in_file(part, cause))?);
        }
        Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
}

fn is_xml(path: &Path) -> bool {
    has_extension(path, "xml") && std::fs::File::open(path).is_ok_and(|mut file| file.read(&mut [0]).is_ok())
}

/// A damaged `.popef` counts too, so that the error speaks of the format that was meant.
fn is_popef(path: &Path) -> bool {
    Popef::is_popef(path) || has_extension(path, "popef")
}

/// Whether a file after the model on a command line is a further part of it rather than a feed.
pub fn is_model_part(path: &Path) -> bool {
    Popef::is_popef(path) && Popef::open(path).is_ok_and(|file| file.feeds.is_empty())
}
