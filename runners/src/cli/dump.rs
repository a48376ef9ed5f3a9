//! The flags of offline-dump, which are msprobe's and a few more.

use std::path::{Path, PathBuf};

use accelrig_accuracy::options::DumpOptions;
use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args};

use super::options::{DeviceArgs, InputArgs, TimeoutArgs, also_as_feed};

#[derive(Args)]
pub struct DumpArgs {
    /// An .onnx or frozen .pb model, a .popef that holds an ONNX model, or a compiled model.
    #[arg(long = "model_path", value_name = "MODEL")]
    model_path: PathBuf,
    /// Also write each node's inputs, weights included, as msprobe's input_* files.
    #[arg(long = "dump_inputs")]
    dump_inputs: bool,
    /// Dump only these nodes, operator types or tensors; * and ? are wild.
    #[arg(long, value_name = "PATTERN,...")]
    include: Vec<String>,
    /// Leave these out.
    #[arg(long, value_name = "PATTERN,...")]
    exclude: Vec<String>,
    #[command(flatten)]
    tree: TreeArgs,
}

/// What offline-dump shares with `msprobe compare`.
#[derive(Args)]
#[command(mut_arg("input_data", also_as_feed))]
pub struct TreeArgs {
    /// The folder in which a new tree, named for the time, is made.
    #[arg(short, long = "output_path", value_name = "DIR", default_value = "output")]
    output_path: PathBuf,
    /// Dump each of a range of shapes, such as "x:1~4,3,224-256,224". --dim takes the same ranges.
    #[arg(long = "dym_shape_range", value_name = "RANGES")]
    dym_shape_range: Option<String>,
    /// False turns ONNX Runtime's graph optimisation, or atc's fusions, off.
    #[arg(long = "onnx_fusion_switch", value_name = "BOOL", default_value = "true")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    onnx_fusion_switch: bool,
    #[command(flatten)]
    wait: TimeoutArgs,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

impl DumpArgs {
    pub fn options(&self) -> DumpOptions {
        let mut options = self.tree.options(&self.model_path);
        (options.dump_inputs, options.include, options.exclude) =
            (self.dump_inputs, self.include.clone(), self.exclude.clone());
        options
    }
}

impl TreeArgs {
    pub fn options(&self, model: &Path) -> DumpOptions {
        let mut options = DumpOptions::new(model, &self.output_path);
        (options.dym_shape_range, options.optimise) = (self.dym_shape_range.clone(), self.onnx_fusion_switch);
        (options.timeout, options.device, options.inputs) =
            (self.wait.timeout, self.device.options(), self.inputs.options());
        options
    }
}
