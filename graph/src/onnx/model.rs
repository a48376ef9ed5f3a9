//! The model type, and opening one.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use accelrig_feeds::{Error, Result, Tensor};
use bytes::Bytes;

use super::external::{ExternalRange, for_each_external};
use super::index::Index;
use super::node::Node;
use super::parse::parse_model;
use super::proto::{GraphProto, ModelProto};
use super::stamp::FileStamp;
use super::weight::weights_of;
use super::wire::Message;
use crate::TfGraph;
use crate::limits::read_whole;

/// A checked ONNX model. It never changes: clones and edited copies share its weights.
#[derive(Clone)]
pub struct OnnxModel {
    pub(super) origin: PathBuf,
    pub(super) proto: Arc<ModelProto>,
    pub(super) index: Arc<Index>,
    /// The bytes that `proto` was parsed from; `None` for an edited copy.
    pub(super) source: Option<Bytes>,
    /// The file that holds exactly those bytes, if there is one.
    pub(super) file: Option<FileStamp>,
    pub(super) external_files: Vec<PathBuf>,
    pub(super) sha256: Arc<OnceLock<String>>,
    pub(super) frozen: Option<Arc<TfGraph>>,
}

impl OnnxModel {
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let too_long = "which no ONNX file can be; name the .onnx file, not its external data";
        let file = FileStamp::of(path);
        Ok(Self { file, ..Self::from_bytes(read_whole(path, too_long)?, path)? })
    }

    /// `origin` names the model in errors, and its folder holds any external data.
    pub fn from_bytes(bytes: Vec<u8>, origin: &Path) -> Result<Self> {
        let source = Bytes::from(bytes);
        let mut proto = parse_model(&source).map_err(|cause| Error::in_file(origin, cause))?;
        for_each_external(&mut proto, &mut |tensor| ExternalRange::of(tensor, folder_of(origin)).map(drop))
            .map_err(|error| error.context(origin.display()))?;
        Ok(Self { source: Some(source), ..Self::from_proto(proto, origin)? })
    }

    pub(super) fn from_proto(mut proto: ModelProto, origin: &Path) -> Result<Self> {
        let mut external_files = BTreeSet::new();
        for_each_external(&mut proto, &mut |tensor| {
            external_files
                .insert(folder_of(origin).join(tensor.external_entry("location").unwrap_or_default()));
            Ok(())
        })?;
        let index = Index::new(&proto).map_err(|error| error.context(origin.display()))?;
        Ok(Self {
            origin: origin.to_owned(),
            proto: Arc::new(proto),
            index: Arc::new(index),
            source: None,
            file: None,
            external_files: external_files.into_iter().collect(),
            sha256: Arc::default(),
            frozen: None,
        })
    }

    /// A handle whose address only this model and its clones have, and which holds none of its memory.
    pub fn identity(&self) -> Weak<dyn Any + Send + Sync> {
        Arc::<ModelProto>::downgrade(&self.proto)
    }

    pub(super) fn graph(&self) -> &GraphProto {
        self.proto.graph.as_ref().expect("a model without a graph is refused when it is parsed")
    }

    pub(super) fn error(&self, cause: impl fmt::Display) -> Error {
        Error::in_file(&self.origin, cause)
    }

    /// The main graph's nodes, each after all that it reads from. A sorted file keeps its order.
    pub fn nodes(&self) -> &[Node] {
        &self.index.nodes
    }

    /// The position in [`nodes`](Self::nodes) of the node that computes `tensor`.
    pub fn producer(&self, tensor: &str) -> Option<usize> {
        self.index.producers.get(tensor).copied()
    }

    /// The main graph's initializers, then the outputs of its Constant nodes.
    pub fn weight_names(&self) -> Vec<&str> {
        weights_of(self.graph()).map(|(name, _)| name).collect()
    }

    pub fn is_weight(&self, name: &str) -> bool {
        self.index.weights.contains_key(name)
    }

    /// The weight's values, or `None` if `name` is no weight. A sparse weight is made dense.
    pub fn weight(&self, name: &str) -> Result<Option<Tensor>> {
        let loaded = self.index.weights.get(name).map(|weight| weight.load(self.folder()));
        loaded
            .transpose()
            .map_err(|error| error.context(format!("{}: weight {name:?}", self.origin.display())))
    }

    /// The folder that the locations of external data are relative to.
    pub fn folder(&self) -> &Path {
        folder_of(&self.origin)
    }

    pub fn has_external_data(&self) -> bool {
        !self.external_files.is_empty()
    }

    pub fn external_files(&self) -> Vec<PathBuf> {
        self.external_files.clone()
    }

    /// The hash of [`to_bytes`](Self::to_bytes) in hexadecimal, so external data is not covered.
    pub fn sha256(&self) -> String {
        let hash =
            || accelrig_feeds::sha256(self.source.clone().unwrap_or_else(|| self.proto.encode().into()));
        self.sha256.get_or_init(|| self.frozen().map_or_else(hash, TfGraph::sha256)).clone()
    }
}

impl fmt::Debug for OnnxModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} nodes from {}", self.nodes().len(), self.origin.display())
    }
}

fn folder_of(file: &Path) -> &Path {
    // Links are not resolved: in the Hugging Face cache, only the link has the data file beside it.
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
