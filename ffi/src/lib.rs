//! Devices: one interface over inference runtimes that are loaded at run time.

#![allow(unsafe_code)]

mod adapter;
pub mod ascend;
mod backend;
mod catalog;
mod clock;
mod compiler;
pub mod conformance;
mod context_model;
mod cores;
mod crash;
mod device;
mod exit;
mod handle;
mod inbox;
pub mod ipu;
mod kernel;
mod memory;
mod model;
mod null;
mod onnxruntime;
mod openvino;
mod options;
mod output_types;
mod placement;
mod precision;
mod quiet;
mod runtimes;
mod slot;
mod spec;
mod tensorflow;

pub use backend::{Availability, Backend, Capabilities, CompiledModel};
pub use catalog::{compile, describe, load, register, shut_down, survey};
pub use clock::now_ns;
pub use context_model::ContextModel;
#[doc(hidden)]
pub use crash::{Crash, CrashHandler};
pub use device::{Compilation, Device, DeviceInfo, FedBy, Feeder, run_again, run_in_slot, run_once};
pub use exit::skip_exit_handlers;
pub use inbox::Inbox;
pub use kernel::{Fused, Kernel};
pub use memory::{reuse_freed_memory, share_one_heap};
pub use model::{Model, Source};
pub use onnxruntime::inferred_outputs;
pub use openvino::is_blob;
pub use options::{LoadOptions, ProviderOptions};
pub use output_types::{describe_frozen, unsupported_outputs};
pub use placement::{Placement, Site};
pub use precision::Precision;
pub use runtimes::{Runtime, cache_folder};
pub use slot::{Slot, Stages};
pub use spec::{DeviceSpec, parse_duration};
