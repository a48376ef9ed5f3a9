//! Devices: one interface over inference runtimes that are loaded at run time.

#![allow(unsafe_code)]

mod adapter;
pub mod ascend;
mod catalog;
mod clock;
mod compiler;
pub mod conformance;
mod device;
mod handle;
mod inbox;
pub mod ipu;
mod memory;
mod model;
mod null;
mod onnxruntime;
mod openvino;
mod runtimes;
mod slot;
mod spec;
mod tensorflow;

pub use catalog::{Availability, describe, load, survey};
pub use clock::now_ns;
pub use device::{Device, DeviceInfo, FedBy, Feeder, run_in_slot, run_once};
pub use inbox::Inbox;
pub use memory::reuse_freed_memory;
pub use model::{LoadOptions, Model, Precision, Source};
pub use onnxruntime::{inferred_outputs, unsupported_outputs};
pub use runtimes::{Runtime, cache_folder};
pub use slot::{Slot, Stages};
pub use spec::{DeviceSpec, parse_duration};
pub use tensorflow::describe_frozen;
