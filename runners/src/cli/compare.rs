//! The flags of compare.

use std::path::PathBuf;

use accelrig_accuracy::compare::Gate;
use accelrig_accuracy::options::CompareOptions;
use accelrig_feeds::{DType, Error};
use clap::{Args, ValueEnum};

use super::debugger::DebuggerArgs;
use super::options::{DeviceArgs, FeedOrder, InputArgs, TimeoutArgs, also_as_feed};
use super::report::ResultArgs;
use super::rule::RuleArgs;

#[derive(Args)]
#[command(mut_arg("input_data", also_as_feed))]
pub struct CompareArgs {
    /// What is right: a tensor file, feed file, folder, dump tree, ONNX model or frozen .pb.
    #[arg(id = "reference", value_name = "REFERENCE", required_unless_present_any = ["src_model", "dst_model"])]
    pub first: Option<PathBuf>,
    /// What is checked, of the same kinds. --device and --precision describe this side.
    #[arg(value_name = "TARGET", required_unless_present_any = ["src_model", "dst_model"])]
    pub second: Option<PathBuf>,
    /// The reference's model, where neither side is or holds it.
    #[arg(long, value_name = "MODEL")]
    pub model: Option<PathBuf>,
    /// The .om, or atc's JSON of it, that maps an NPU dump's operators to ONNX nodes.
    #[arg(long, value_name = "FILE")]
    pub graph: Option<PathBuf>,
    /// The element type of raw .bin and _native.raw files [default: the other side's].
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    pub dtype: Option<DType>,
    /// Compare a feed file's arrays whole, rather than sample by sample along their first axis.
    #[arg(long)]
    pub whole: bool,
    /// Multiplies the local error that an operator may have before it is a culprit.
    #[arg(long = "local_tolerance", value_name = "FACTOR", default_value_t = 1.0, value_parser = factor)]
    pub local_tolerance: f64,
    /// What decides the verdict, beside culprits: every tensor, or only the model's outputs.
    #[arg(long, value_name = "WHAT", default_value = "all")]
    pub gate: GateArg,
    /// The true class of each item, as lines, CSV or a tensor file; reports both sides' accuracy.
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// Which order the samples have, where the ids in --labels are not sorted.
    #[arg(long, value_name = "ORDER", requires = "labels")]
    pub feed_order: Option<FeedOrder>,
    /// Also compute the KL divergence, which --csv implies.
    #[arg(long)]
    pub kl: bool,
    #[command(flatten)]
    pub saved: ResultArgs,
    /// Also write every tensor of every sample, in msprobe's columns.
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write a minimal model with inputs and expected outputs for each culprit.
    #[arg(long, value_name = "DIR")]
    pub repro: Option<PathBuf>,
    #[command(flatten)]
    pub wait: TimeoutArgs,
    #[command(flatten)]
    pub rule: RuleArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub debugger: DebuggerArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum GateArg {
    All,
    Outputs,
}

impl CompareArgs {
    /// Brings both forms of the command to one.
    pub fn options(&self) -> accelrig_feeds::Result<CompareOptions> {
        let (debugger, mut model) = (&self.debugger, self.model.clone());
        let mut options = match &debugger.dst_model {
            Some(target) => {
                let reference = debugger.src_model.clone().or(model.take());
                CompareOptions::new(
                    reference.ok_or_else(|| Error::input("--dst_model needs --src_model"))?,
                    target,
                )
            }
            None => CompareOptions::new(
                self.first.clone().unwrap_or_default(),
                self.second.clone().unwrap_or_default(),
            ),
        };
        (options.model, options.graph, options.dtype) = (model, self.graph.clone(), self.dtype);
        (options.whole, options.local_tolerance, options.kl) = (self.whole, self.local_tolerance, self.kl);
        (options.saved, options.csv, options.repro) =
            (self.saved.options(), self.csv.clone(), self.repro.clone());
        (options.timeout, options.rule, options.inputs) =
            (self.wait.timeout, self.rule.options(), self.inputs.options());
        options.gate = match self.gate {
            GateArg::All => Gate::All,
            GateArg::Outputs => Gate::Outputs,
        };
        (options.labels, options.feed_order) = (self.labels.clone(), self.feed_order.map(Into::into));
        options.device = self.device.options();
        options.device.device = self.device.device.clone().or(debugger.dst_backend.clone());
        (options.reference_device, options.as_model_debugger) =
            (debugger.src_backend.clone(), debugger.dst_model.is_some());
        (options.marks, options.mapping) = (debugger.marks(), debugger.mark_io_mapping.clone());
        options.dump_dir =
            debugger.dump_dir.clone().or_else(|| debugger.dump_data.then(|| "compare_output".into()));
        Ok(options)
    }
}

fn dtype(name: &str) -> Result<DType, &'static str> {
    DType::from_name(name).ok_or("expected a name such as float32 or int64")
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|factor: &f64| factor.is_normal() && *factor > 0.0)
        .ok_or("expected a number above 0")
}
