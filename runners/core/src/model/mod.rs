//! Opens what the user names as MODEL.

mod format;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_feeds::popef::{PackedModel, Popef};
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result, TensorSpec, sha256_of_files};
use accelrig_ffi::{ContextModel, DeviceSpec, LoadOptions, Model, Precision, Source, ipu};
use accelrig_graph::{AscendModel, Network, OnnxModel, TfGraph, TfNetwork};

use crate::document::ModelId;
use crate::sdk_feeds::is_popef;
use crate::{Context, DeviceOptions};
pub use format::{ModelFormat, is_model, is_model_part, is_named_as_model};

#[derive(Clone)]
pub struct ModelFile {
    pub path: PathBuf,
    pub runnable: Model,
    /// Absent for a format that only its runtime reads.
    pub graph: Option<OnnxModel>,
}

/// For a format that only the device's runtime can read.
fn read_on<T: Send + 'static>(
    device: &DeviceSpec,
    path: &Path,
    context: &Context,
    read: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    context.watchdog().prepare(device, &LoadOptions::default(), &format!("reading {}", path.display()), read)
}

impl ModelFile {
    pub fn open(path: &Path, context: &Context) -> Result<Self> {
        Self::open_parts(&[path.into()], context)
    }

    /// `paths` are one model, which only PopEF may split over files.
    fn open_parts(paths: &[PathBuf], context: &Context) -> Result<Self> {
        // Opening a pipe would wait for its writer, and the runtime could not read it a second time.
        if let Some(special) = paths.iter().find(|path| path.metadata().is_ok_and(|file| !file.is_file())) {
            return Err(Error::in_file(special, "is not a regular file; name the model's file"));
        }
        context.trust().admit(paths)?;
        let path = match paths {
            [] => return Err(Error::input("no model is named")),
            [path] => path,
            _ => return Self::from_popef(paths, context),
        };
        let described = |runnable: Result<Model>| {
            let runnable = runnable.map_err(|error| error.context(path.display()))?;
            Ok(Self { path: path.clone(), runnable, graph: None })
        };
        match ModelFormat::of(path) {
            ModelFormat::OpenVinoIr => {
                let weights = Some(path.with_extension("bin")).filter(|weights| weights.exists());
                context.trust().admit(weights.as_slice())?;
                let xml = path.clone();
                let device = Source::OpenVinoIr(xml.clone()).default_device();
                described(read_on(&device, path, context, move || accelrig_ffi::describe(xml)))
            }
            ModelFormat::AscendOm => Self::from_om(path),
            ModelFormat::OpenVinoBlob => Self::open_on(paths, &DeviceOptions::default(), context),
            ModelFormat::FrozenGraph => {
                let frozen = TfGraph::open(path)?;
                described(read_on(&DeviceSpec::TensorFlow, path, context, move || {
                    accelrig_ffi::describe_frozen(frozen)
                }))
            }
            ModelFormat::SavedModel => Err(Error::in_file(
                path,
                "is a SavedModel, not a frozen graph; freeze it with convert_variables_to_constants",
            )),
            ModelFormat::Popef => Self::from_popef(paths, context),
            ModelFormat::Onnx => {
                let graph = OnnxModel::open(path)?;
                let Some(compiled) = ContextModel::of(path, &graph)? else {
                    return Self::from_onnx(path, graph, Source::OnnxFile(path.clone()), context);
                };
                context.trust().admit(compiled.files())?;
                // Its nodes are no longer the user's, and only its provider can run them.
                Ok(Self {
                    graph: None,
                    ..Self::from_onnx(path, graph, Source::EpContext(compiled), context)?
                })
            }
        }
    }

    /// Like [`open`](Self::open), but where `options` choose a vendor's device, its runtime reads the vendor's
    /// files: it knows them better than we do.
    pub fn open_on(paths: &[PathBuf], options: &DeviceOptions, context: &Context) -> Result<Self> {
        let only_file = if let [path] = paths { Some(path).filter(|path| path.is_file()) } else { None };
        let (path, source) = match only_file.map(|path| (path, ModelFormat::of(path))) {
            Some((path, ModelFormat::AscendOm)) => (path, Source::AscendOm(path.clone())),
            Some((path, ModelFormat::OpenVinoBlob)) => (path, Source::OpenVinoBlob(path.clone())),
            _ => return Ok(Self::open_parts(paths, context)?.fitted_to(std::slice::from_ref(options))),
        };
        let device = context.trust().admit(paths).and(options.or(source.default_device()))?;
        let (backend, timeout) = (device.backend()?, context.watchdog().limits().request().time);
        let (spec, file) = (device.clone(), source.clone());
        let describe = move || backend.describe(&spec, &file, timeout).transpose();
        match read_on(&device, path, context, describe).transpose() {
            Some(Ok(runnable)) => Ok(Self { path: path.clone(), runnable, graph: None }),
            // A damaged file is the user's to mend, whatever the runtime makes of it.
            Some(Err(error)) if matches!(source, Source::AscendOm(_)) => {
                Err(AscendModel::open(path).err().unwrap_or(error))
            }
            Some(Err(error)) => Err(error.context(path.display())),
            None => Self::open(path, context),
        }
    }

    /// OpenVINO follows no link out of a model's folder, and a Hugging Face snapshot holds nothing else.
    /// A model too large for one message stays as it is, since it can still run layer by layer.
    pub fn fitted_to(mut self, devices: &[DeviceOptions]) -> Self {
        let is_needed = matches!(self.runnable.source, Source::OnnxFile(_))
            && devices
                .iter()
                .any(|flags| flags.device.as_ref().is_some_and(|it| flags.capabilities(it).refuses_links));
        let is_linked =
            |graph: &&OnnxModel| is_needed && graph.external_files().iter().any(|file| file.is_symlink());
        if let Some(Ok(bytes)) = self.graph.as_ref().filter(is_linked).map(OnnxModel::to_self_contained_bytes)
        {
            self.runnable.source = Source::OnnxBytes(Arc::new(bytes), None);
        }
        self
    }

    fn from_om(path: &Path) -> Result<Self> {
        let om = AscendModel::open(path)?;
        let mut runnable = Model::new(Source::AscendOm(path.into()), om.inputs(), om.outputs());
        runnable.precision = Precision::F16;
        Ok(Self { path: path.into(), runnable, graph: None })
    }

    fn from_poplar(paths: &[PathBuf], context: &Context) -> Result<Self> {
        let files = paths.to_vec();
        let runnable = read_on(&DeviceSpec::Ipu(None), &paths[0], context, move || ipu::describe(&files))?;
        Ok(Self { path: paths[0].clone(), runnable, graph: None })
    }

    /// The model in a dump tree, for its inputs only: its exposed outputs have no stated types.
    pub fn of_tree(graph: &dyn Network) -> Result<Self> {
        let path = graph.folder().to_owned();
        let runnable = Model::new(Source::OnnxFile(path.clone()), graph.inputs()?, Vec::new());
        Ok(Self { path, runnable, graph: graph.as_onnx().cloned() })
    }

    fn from_onnx(path: &Path, graph: OnnxModel, source: Source, context: &Context) -> Result<Self> {
        context.trust().admit_external_data(&graph)?;
        let mut runnable = Model::new(source, graph.inputs()?, graph.tensor_outputs()?);
        runnable.opaque_outputs = graph.opaque_outputs();
        for (name, kind) in &runnable.opaque_outputs {
            context.warn(format!(
                "output '{}' is {kind}: it is computed, but neither saved nor checked",
                printable(name)
            ));
        }
        runnable.precision = graph.float_type().and_then(Precision::of).unwrap_or(Precision::F32);
        runnable.quantised = match &runnable.source {
            Source::EpContext(compiled) => compiled.is_quantised(),
            _ => graph.is_quantised(),
        };
        Ok(Self { path: path.to_owned(), runnable, graph: Some(graph) })
    }

    fn from_popef(paths: &[PathBuf], context: &Context) -> Result<Self> {
        if let Some(other) = paths.iter().find(|path| path.exists() && !is_popef(path)) {
            return Err(Error::in_file(
                other,
                "only PopEF files make up a model together; a feed goes after --feed",
            ));
        }
        let files = match paths.iter().map(|path| Popef::open(path)).collect::<Result<Vec<_>>>() {
            Err(_) if ipu::is_installed() && paths.iter().all(|path| path.is_file()) => {
                return Self::from_poplar(paths, context);
            }
            files => files?,
        };
        let Some(packed) = PackedModel::find(&files)? else {
            if files.iter().all(|file| file.executables.is_empty()) {
                let cause = "holds no model; make one with `accelrig popef pack MODEL.onnx`";
                return Err(Error::in_file(&paths[0], cause));
            }
            return Self::from_poplar(paths, context).map_err(|error| match ipu::is_installed() {
                true => error,
                false => error.context(format!("{} is a Poplar executable", paths[0].display())),
            });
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
        // A runtime gets only the bytes, and would look for such files in the current folder.
        if graph.has_external_data() {
            return Err(Error::in_file(&paths[0], "refers to weights outside itself; pack the model again"));
        }
        let mut model =
            Self::from_onnx(&paths[0], graph, Source::OnnxBytes(Arc::new(packed.onnx), None), context)?;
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

    /// The graph to walk layer by layer: an ONNX model or a frozen graph.
    pub fn layers(&self, done: &str) -> Result<Arc<dyn Network>> {
        match (&self.graph, &self.runnable.source) {
            (Some(graph), _) => Ok(Arc::new(graph.clone())),
            (_, Source::TensorFlow(frozen)) => Ok(Arc::new(TfNetwork::new(frozen.clone())?)),
            _ => Err(Error::in_file(&self.path, format!("only an ONNX model or a frozen .pb can be {done}"))),
        }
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
        match &self.runnable.source {
            Source::OpenVinoIr(xml) => vec![xml.with_extension("bin")],
            Source::Poplar(files) => files[1..].to_vec(),
            Source::EpContext(compiled) => compiled.files().to_vec(),
            _ => self.graph.as_ref().map(OnnxModel::external_files).unwrap_or_default(),
        }
    }

    pub fn default_device(&self) -> DeviceSpec {
        self.runnable.source.default_device()
    }

    /// The model for a device, with the hash that its report needs anyway, and the cache would compute again.
    pub fn hashed(&self) -> Model {
        let mut runnable = self.runnable.clone();
        runnable.sha256 = self.graph.as_ref().filter(|it| !it.has_external_data()).map(OnnxModel::sha256);
        runnable
    }

    pub fn id(&self, context: &Context) -> Result<ModelId> {
        context.trust().confirm()?;
        Ok(ModelId { path: self.path.display().to_string(), sha256: self.sha256()? })
    }

    /// Of the ONNX model, packed or not; of any other model's files, one after the other.
    fn sha256(&self) -> Result<String> {
        if let Some(graph) = &self.graph {
            return Ok(graph.sha256());
        } else if let Source::TensorFlow(frozen) = &self.runnable.source {
            return Ok(frozen.sha256());
        }
        let parts = [vec![self.path.clone()], self.side_files()].concat();
        sha256_of_files(parts.iter().filter(|part| part.exists()))
    }
}
