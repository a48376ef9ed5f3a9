//! Turning bytes into a model's message, or saying what they are instead.

use bytes::Bytes;

use super::proto::{ModelProto, TensorProto};
use super::wire::{Message, WireError};
use crate::limits::MAX_ENTRIES;

pub fn parse_model(bytes: &Bytes) -> Result<ModelProto, String> {
    let damage = match ModelProto::decode(bytes.clone()) {
        Ok(model) => match missing_part(&model) {
            None => return Ok(model),
            Some(part) => format!("has no {part}: it is truncated, or is not an ONNX model"),
        },
        Err(WireError::Truncated) => "ends too early: it is truncated, or is not an ONNX model".into(),
        Err(WireError::Malformed) => "is not an ONNX model, or is damaged".into(),
        Err(WireError::TooMany) => {
            format!("lists more nodes, weights or values than the limit of {MAX_ENTRIES}")
        }
        Err(WireError::TooDeep) => {
            "nests If, Loop or Scan bodies more deeply than ONNX runtimes can load (about 30 levels)".into()
        }
    };
    Err(other_format(bytes).map_or(damage, String::from))
}

/// A file cut between two fields still parses, so the parts that every model has are looked for.
fn missing_part(model: &ModelProto) -> Option<&'static str> {
    match &model.graph {
        None => Some("graph"),
        Some(graph) if graph.outputs.is_empty() => Some("outputs"),
        Some(_) => model.opsets.is_empty().then_some("opset"),
    }
}

fn other_format(bytes: &Bytes) -> Option<&'static str> {
    let head = &bytes[..bytes.len().min(512)];
    let is_text = head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    // Field 2 is a tensor's element type, but a string in a model.
    let is_tensor = || TensorProto::decode(bytes.clone()).is_ok_and(|tensor| tensor.element_type.is_some());
    Some(if head.is_empty() {
        "is empty, not an ONNX model"
    } else if head.starts_with(b"\x93NUMPY") {
        "is a NumPy array, not an ONNX model"
    } else if accelrig_feeds::is_torch_file(head) {
        "is a PyTorch file (torch.save), not an ONNX model; convert it with torch.onnx.export"
    } else if head.starts_with(b"PK\x03\x04") {
        "is a zip archive (such as an .npz), not an ONNX model"
    } else if head.starts_with(b"version https://git-lfs") {
        "is a Git LFS pointer, not the model itself; run `git lfs pull`"
    } else if is_text && head.trim_ascii_start().starts_with(b"<") {
        "is HTML or XML, not an ONNX model; if it was downloaded, check the address"
    } else if is_text {
        "is text, not a binary ONNX model"
    } else if is_tensor() {
        "is an ONNX tensor, not a model"
    } else {
        return None;
    })
}
