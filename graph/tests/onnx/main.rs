//! Models are made and judged by the `onnx` and `onnxruntime` Python packages, never by this crate.

mod cutting;
mod external;
mod inputs;
mod nodes;
mod python;
mod reading;
mod weights;
