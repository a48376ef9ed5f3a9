//! The flags of `accelrig fix`.

use std::path::PathBuf;
use std::time::Duration;

use accelrig_accuracy::options::FixOptions;
use clap::Args;

use super::options::{DeviceArgs, FeedOrder, InputArgs, TimeoutArgs, also_as_feed};
use super::report::ResultArgs;
use super::rule::not_negative;
use super::values::{part, positive_duration};

#[derive(Args)]
#[command(mut_arg("input_data", also_as_feed))]
pub struct FixArgs {
    /// The ONNX model that is right.
    #[arg(id = "reference", value_name = "REFERENCE")]
    pub first: PathBuf,
    /// A quantised or converted copy of it [default: the reference, at --precision on --device].
    #[arg(value_name = "TARGET")]
    pub second: Option<PathBuf>,
    /// The mended model.
    #[arg(short, long, value_name = "OUT.onnx")]
    pub output: PathBuf,
    /// The largest relative L2 error of an output [default: 0.01, or 0.05 if quantised or in bf16].
    #[arg(long = "max_rel_l2", value_name = "X", value_parser = not_negative, allow_negative_numbers = true)]
    pub max_rel_l2: Option<f64>,
    /// The largest part of the predictions that may differ from the reference's, such as 1%.
    #[arg(long = "max_flips", value_name = "PART", value_parser = part)]
    pub max_flips: Option<f64>,
    /// The largest drop in top-1 accuracy [default with --labels and no other limit: 1%].
    #[arg(long = "max_accuracy_drop", value_name = "PART", value_parser = part, requires = "labels")]
    pub max_accuracy_drop: Option<f64>,
    /// The true class of each item, as lines, CSV or a tensor file.
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// Which order the samples have, where the ids in --labels are not sorted.
    #[arg(long, value_name = "ORDER", requires = "labels")]
    pub feed_order: Option<FeedOrder>,
    /// Stop searching after this long, and write the best model so far.
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    pub budget: Option<Duration>,
    /// Also write the names of the kept nodes, one a line, for another converter's block list.
    #[arg(long = "node_list", value_name = "FILE")]
    pub node_list: Option<PathBuf>,
    #[command(flatten)]
    pub saved: ResultArgs,
    #[command(flatten)]
    pub wait: TimeoutArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
}

impl FixArgs {
    pub fn options(&self) -> FixOptions {
        let mut options = FixOptions::new(&self.first, &self.output);
        (options.target, options.node_list) = (self.second.clone(), self.node_list.clone());
        (options.max_rel_l2, options.max_flips, options.max_accuracy_drop) =
            (self.max_rel_l2, self.max_flips, self.max_accuracy_drop);
        (options.labels, options.feed_order) = (self.labels.clone(), self.feed_order.map(Into::into));
        (options.budget, options.timeout) = (self.budget, self.wait.timeout);
        (options.saved, options.device, options.inputs) =
            (self.saved.options(), self.device.options(), self.inputs.options());
        options
    }
}
