//! The flags of `accelrig model`.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand, ValueEnum};

use super::options::TimeoutArgs;

#[derive(Subcommand)]
pub enum ModelCommand {
    /// Describe an ONNX, .popef, frozen .pb or .om model, or atc's JSON of one.
    Print(PrintArgs),
    /// Write a copy of an ONNX model with other weights, or a part of it, with its nodes in order.
    Modify(ModifyArgs),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct SourceArgs {
    /// The model, if no flag names it.
    #[arg(value_name = "MODEL")]
    positional: Option<PathBuf>,
    /// The model.
    #[arg(long = "src_model", visible_alias = "model", value_name = "MODEL")]
    src_model: Option<PathBuf>,
}

impl SourceArgs {
    pub fn path(&self) -> &PathBuf {
        self.src_model.as_ref().or(self.positional.as_ref()).expect("clap requires one of them")
    }
}

/// Each level adds to the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd, ValueEnum)]
pub enum Level {
    /// Metadata, inputs, outputs, and the counts of parameters and operators.
    Model,
    /// Also the name of every node.
    Graph,
    /// Also each node's inputs, outputs, type and attributes.
    Node,
    /// Also the shape and type of each node's weights and tensors.
    Tensor,
}

#[derive(Args)]
pub struct PrintArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    #[arg(long, value_enum, default_value_t = Level::Model, ignore_case = true)]
    pub level: Level,
    /// Only the nodes and tensors that this regular expression finds. A weight's exact name shows its values.
    #[arg(long)]
    pub name: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("change").required(true).multiple(true)))]
pub struct ModifyArgs {
    #[command(flatten)]
    pub source: SourceArgs,
    /// New values for weights or inputs: a tensor file, zeros, ones or rand.
    #[arg(long, value_name = "NAME=VALUE", num_args = 1.., group = "change")]
    pub update: Vec<String>,
    /// input_names=A,B output_names=C: keep what lies between. Either defaults to the model's own.
    #[arg(long, value_name = "KEY=NAMES", num_args = 1.., group = "change")]
    pub extract: Vec<String>,
    /// Put the nodes in topological order, which every other change does too.
    #[arg(long, group = "change")]
    pub sort: bool,
    /// [default: MODEL.updated.onnx]
    #[arg(short, long = "output_model", value_name = "FILE")]
    pub output_model: Option<PathBuf>,
    /// Seeds rand, which then gives the values of numpy.random.seed and rand.
    #[arg(long, value_name = "N", default_value_t = 2023)]
    pub seed: u32,
    #[command(flatten)]
    pub wait: TimeoutArgs,
}
