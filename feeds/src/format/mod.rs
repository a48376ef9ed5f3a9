//! One module per file format, and how to tell them apart.

pub(crate) mod npy;
mod npy_header;
pub(crate) mod npz;
pub(crate) mod parts;
pub(crate) mod safetensors;
pub(crate) mod tensor_proto;
pub(crate) mod torch;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::input_file::{InputFile, invalid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Npy,
    Npz,
    Safetensors,
    Popef,
    TensorProto,
    Raw,
}

impl Format {
    pub fn of_extension(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "safetensors" => Self::Safetensors,
            "popef" => Self::Popef,
            "pb" => Self::TensorProto,
            "bin" | "raw" => Self::Raw,
            _ => return None,
        })
    }

    /// The format that the first bytes announce. Empty files and well-known impostors are errors.
    pub fn of_content(file: &InputFile, handle: &File) -> io::Result<Option<Self>> {
        let mut head = vec![0; file.len.min(512) as usize];
        handle.read_exact_at(&mut head, 0)?;
        Ok(match head.as_slice() {
            [] => return Err(invalid("is empty")),
            [0x1f, 0x8b, 8, 0..0x20, ..] => {
                return Err(invalid("is compressed with gzip; run gunzip on it first"));
            }
            head if head.starts_with(b"version https://git-lfs") => {
                return Err(invalid("is a git-lfs pointer, not the data; run `git lfs pull`"));
            }
            head if torch::is_torch_file(head) => {
                return Err(invalid(
                    "is a PyTorch file (torch.save), whose pickled objects are never loaded; save tensors with \
                     np.save(path, tensor.numpy()), or a model with torch.onnx.export",
                ));
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Npz),
            head if head.starts_with(npy_header::MAGIC) => Some(Self::Npy),
            head if has_popef_signature(head) => Some(Self::Popef),
            head if safetensors::has_signature(head) => Some(Self::Safetensors),
            _ => None,
        })
    }
}

pub(crate) fn detect(file: &InputFile, handle: &File) -> io::Result<Format> {
    if let Some(format) = Format::of_content(file, handle)? {
        return Ok(format);
    }
    let promised = match Format::of_extension(&file.path) {
        Some(format @ (Format::Raw | Format::TensorProto)) => return Ok(format),
        _ if tensor_proto::is_onnx_model(handle, file.len) => return Err(tensor_proto::model_error()),
        _ if is_pickle(handle) => {
            return Err(invalid(
                "holds pickled Python objects, which are never loaded; save arrays with np.save",
            ));
        }
        Some(Format::Npy) => "an .npy",
        Some(Format::Npz) => "an .npz",
        Some(Format::Safetensors) => "a .safetensors",
        Some(Format::Popef) => "a PopEF",
        None => {
            return Err(invalid(
                "is in no known tensor format; use .npy, .npz, .safetensors, .popef, .pb or raw .bin",
            ));
        }
    };
    Err(invalid(format!("is not {promised} file: it does not start as one does")))
}

fn is_pickle(handle: &File) -> bool {
    let mut head = [0; 2];
    handle.read_exact_at(&mut head, 0).is_ok() && matches!(head, [0x80, 2..=5])
}

/// PopEF has no magic number. A file starts with a one-segment Cap'n Proto message whose root is a blob header.
fn has_popef_signature(head: &[u8]) -> bool {
    matches!(head, [0, 0, 0, 0, 4..=u8::MAX, 0, 0, 0, 0, 0, 0, 0, 2, 0, 1, 0, ..])
}
