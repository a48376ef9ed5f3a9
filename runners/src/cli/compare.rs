//! The flags of compare.

use std::path::{Path, PathBuf};

use accelrig_feeds::{DType, Error};
use clap::{Args, FromArgMatches};

use super::debugger::DebuggerArgs;
use super::options::{DeviceArgs, InputArgs};
use super::rule::RuleArgs;

#[derive(Args)]
pub struct CompareArgs {
    /// What is right: a tensor file, feed file, folder, dump tree, ONNX model or frozen .pb.
    #[arg(id = "reference", value_name = "REFERENCE", required_unless_present_any = ["src_model", "dst_model"])]
    pub first: Option<PathBuf>,
    /// What is checked, of the same kinds. --device and --precision describe this side.
    #[arg(value_name = "TARGET", required_unless_present_any = ["src_model", "dst_model"])]
    pub second: Option<PathBuf>,
    /// The sides, from either form of the command.
    #[arg(skip)]
    pub reference: PathBuf,
    #[arg(skip)]
    pub target: PathBuf,
    /// Turns the graph optimisation of a reference model off.
    #[arg(skip)]
    pub unfused_reference: bool,
    /// The reference's model, where neither side is or holds it.
    #[arg(long, value_name = "MODEL")]
    pub model: Option<PathBuf>,
    /// The .om, or atc's JSON of it, that maps an NPU dump's operators to ONNX nodes.
    #[arg(long, value_name = "FILE")]
    pub graph: Option<PathBuf>,
    /// The element type of raw .bin files [default: the other side's].
    #[arg(long, value_name = "TYPE", value_parser = dtype)]
    pub dtype: Option<DType>,
    /// Compare a feed file's arrays whole, rather than sample by sample along their first axis.
    #[arg(long)]
    pub whole: bool,
    /// Multiplies the local error that an operator may have before it is a culprit.
    #[arg(long = "local_tolerance", value_name = "FACTOR", default_value_t = 1.0, value_parser = factor)]
    pub local_tolerance: f64,
    /// Also compute the KL divergence, which --csv implies.
    #[arg(long)]
    pub kl: bool,
    #[command(flatten)]
    pub saved: super::ResultFiles,
    /// Also write every tensor of every sample, in msprobe's columns.
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write a minimal model with inputs and expected outputs for each culprit.
    #[arg(long, value_name = "DIR")]
    pub repro: Option<PathBuf>,
    /// Give up when an NPU or IPU takes this long to load the model or to answer.
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = super::options::positive_duration)]
    pub timeout: std::time::Duration,
    #[command(flatten)]
    pub rule: RuleArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub debugger: DebuggerArgs,
}

impl CompareArgs {
    /// With every flag at its default.
    pub fn between(reference: &Path, target: &Path) -> accelrig_feeds::Result<Self> {
        let definition = Self::augment_args(clap::Command::new("compare"));
        let matches = definition.try_get_matches_from(["compare", "REFERENCE", "TARGET"]);
        let defaults = matches.and_then(|it| Self::from_arg_matches(&it)).map_err(Error::system)?;
        Ok(Self { reference: reference.into(), target: target.into(), ..defaults })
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
