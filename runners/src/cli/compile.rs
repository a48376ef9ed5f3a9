//! The flags of `accelrig compile`.

use std::path::PathBuf;

use accelrig_core::compile::CompileOptions;
use clap::Args;

use super::options::{DeviceArgs, ShapeArgs, TimeoutArgs};
use crate::cli::ResultArgs;

#[derive(Args)]
pub struct CompileArgs {
    /// An .onnx model or a .popef that holds one; for openvino, also an IR or a frozen .pb.
    pub model: PathBuf,
    /// The compiled model: .onnx for a plugin provider, .blob for openvino, .om for ascend, .popef for ipu.
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    #[command(flatten)]
    pub saved: ResultArgs,
    #[command(flatten)]
    pub wait: TimeoutArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(flatten)]
    pub shapes: ShapeArgs,
}

impl CompileArgs {
    pub fn options(&self) -> CompileOptions {
        CompileOptions {
            model: self.model.clone(),
            output: self.output.clone(),
            saved: self.saved.options(),
            device: self.device.options(),
            shapes: self.shapes.options(),
            timeout: self.wait.timeout,
        }
    }
}
