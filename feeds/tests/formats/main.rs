//! The file formats, checked against NumPy, onnx and safetensors themselves.

mod bad_files;
mod casts;
mod file_names;
mod popef;
mod properties;
mod reading;
mod support;
mod writing;
