//! What kind of model a file is, and whether it is a model at all.

use std::io::Read;
use std::path::Path;

use accelrig_feeds::FeedFile;
use accelrig_feeds::popef::Popef;
use accelrig_ffi::{ipu, is_blob};
use accelrig_graph::{AscendModel, OnnxModel, is_graph_def};

use crate::paths::has_extension;
use crate::sdk_feeds::is_popef;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ModelFormat {
    OpenVinoIr,
    AscendOm,
    OpenVinoBlob,
    FrozenGraph,
    /// TensorFlow's other format, which is known only to be refused by name.
    SavedModel,
    Popef,
    Onnx,
}

impl ModelFormat {
    /// For a file that is meant to be a model. A damaged one goes by its extension, so that the error speaks
    /// of the format that was meant. ONNX has no signature, and is what is left.
    pub fn of(path: &Path) -> Self {
        let is_readable = || std::fs::File::open(path).is_ok_and(|mut file| file.read(&mut [0]).is_ok());
        match path {
            _ if has_extension(path, &["xml"]) && is_readable() => Self::OpenVinoIr,
            _ if path.is_file() && (has_extension(path, &["om"]) || AscendModel::is_om(path)) => {
                Self::AscendOm
            }
            _ if is_blob(path) => Self::OpenVinoBlob,
            _ if is_graph_def(path) => Self::FrozenGraph,
            _ if path.ends_with("saved_model.pb") => Self::SavedModel,
            _ if is_popef(path) => Self::Popef,
            _ => Self::Onnx,
        }
    }
}

/// Whether the name alone says so, which is all there is to go by until the file's hash has been checked.
pub fn is_named_as_model(path: &Path) -> bool {
    has_extension(path, &["onnx", "xml", "om", "blob"])
}

/// For a path that may as well hold tensors.
pub fn is_model(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    } else if Popef::is_popef(path) {
        return Popef::open(path).is_ok_and(|file| file.feeds.is_empty());
    }
    match ModelFormat::of(path) {
        ModelFormat::Popef => is_model_part(path),
        ModelFormat::Onnx | ModelFormat::SavedModel => {
            is_named_as_model(path) || FeedFile::open(path).is_err() && OnnxModel::open(path).is_ok()
        }
        _ => true,
    }
}

/// Whether a file after the model on a command line is a further part of it rather than a feed.
pub fn is_model_part(path: &Path) -> bool {
    let by_the_sdk = |_| ipu::holds_feeds(path).is_ok_and(|holds| !holds);
    path.is_file()
        && is_popef(path)
        && Popef::open(path).map_or_else(by_the_sdk, |file| file.feeds.is_empty())
}
