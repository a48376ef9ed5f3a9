//! The command lines of the tools that `accelrig` acts as when it is called by their names.

use std::ffi::OsString;
use std::path::PathBuf;

use accelrig_feeds::{Error, Result};
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, Parser, Subcommand, ValueEnum};

use super::dump::TreeArgs;
use super::{BenchArgs, Command, CompareArgs, DumpArgs, ModelCommand, PopefCommand, RealDataArgs, RuleArgs};
use crate::console;

/// Which tool's output a command imitates.
#[derive(Clone, Copy, PartialEq)]
pub enum OutputStyle {
    Own,
    ModelRunner,
    Msprobe,
}

#[derive(Parser)]
#[command(name = "accelrig", multicall = true, version, propagate_version = true, rename_all = "snake_case")]
pub enum Tool {
    /// accelrig's bench-callbacks.
    ModelRunnerBenchmarkCallbacks(BenchArgs),
    /// accelrig's bench-queues.
    ModelRunnerBenchmarkQueues(BenchArgs),
    /// accelrig's real-data.
    ModelRunnerRealData(RealDataArgs),
    /// accelrig's popef dump.
    PopefDump {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// List every section, as is done anyway.
        #[arg(long)]
        all: bool,
    },
    /// accelrig's compare, model print and model modify.
    #[command(subcommand)]
    ModelDebugger(Debugger),
    /// accelrig's offline-dump, compare and setup.
    #[command(subcommand)]
    Msprobe(Msprobe),
}

#[derive(Subcommand)]
pub enum Debugger {
    /// Compare two models.
    Compare(Box<CompareArgs>),
    #[command(flatten)]
    Model(ModelCommand),
}

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Msprobe {
    /// Save the output of every layer of a model.
    OfflineDump(Box<DumpArgs>),
    /// Compare a model with its offline model, or two dumps.
    Compare(Box<MsprobeCompareArgs>),
    /// Set up ONNX Runtime. An .om needs nothing beside CANN.
    InstallDeps {
        #[arg(short, long, value_parser = ["offline"])]
        mode: String,
        /// Allows certificates to go unchecked; accelrig checks them all the same.
        #[arg(long = "no_check")]
        no_check: bool,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum CompareMode {
    /// Dump two models on the same inputs, and compare them.
    OfflineModel,
    /// Compare two dumps.
    OfflineData,
}

#[derive(Args)]
#[command(mut_arg("output_path", |flag| flag.help("Where the results go")))]
#[command(mut_arg("onnx_fusion_switch", |flag| {
    flag.alias("ofs").help("False turns ONNX Runtime's graph optimisation off. Also spelt -ofs")
}))]
pub struct MsprobeCompareArgs {
    #[arg(short, long)]
    pub mode: CompareMode,
    /// What is right. Also spelt -gp.
    #[arg(long = "golden_path", alias = "gp", value_name = "PATH")]
    pub golden_path: PathBuf,
    /// What is checked. Also spelt -tp.
    #[arg(long = "target_path", alias = "tp", value_name = "PATH")]
    pub target_path: PathBuf,
    #[command(flatten)]
    pub tree: TreeArgs,
    #[command(flatten)]
    pub rule: RuleArgs,
}

pub fn tool_names() -> Vec<String> {
    Tool::command().get_subcommands().map(|tool| tool.get_name().into()).collect()
}

/// msprobe has long flags with one dash. Left alone, an unknown `-om x` would be read as `-o m x`.
pub fn with_two_dashes(argument: OsString) -> OsString {
    let name = argument.to_str().and_then(|text| text.strip_prefix('-')?.split('=').next());
    let is_long = |name: &str| name.len() > 1 && name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    if name.is_some_and(is_long) { format!("-{}", argument.display()).into() } else { argument }
}

impl Tool {
    /// `flags` are those of the innermost subcommand.
    pub fn into_command(self, flags: &ArgMatches) -> Result<(Command, OutputStyle)> {
        Ok(match self {
            Self::ModelRunnerBenchmarkCallbacks(args) => {
                (Command::BenchCallbacks(args), OutputStyle::ModelRunner)
            }
            Self::ModelRunnerBenchmarkQueues(args) => (Command::BenchQueues(args), OutputStyle::ModelRunner),
            Self::ModelRunnerRealData(args) => (Command::RealData(args), OutputStyle::ModelRunner),
            Self::PopefDump { files, .. } => (Command::Popef(PopefCommand::Dump { files }), OutputStyle::Own),
            Self::ModelDebugger(Debugger::Compare(args)) => (Command::Compare(args), OutputStyle::Own),
            Self::ModelDebugger(Debugger::Model(command)) => (Command::Model(command), OutputStyle::Own),
            Self::Msprobe(Msprobe::OfflineDump(args)) => (Command::OfflineDump(*args), OutputStyle::Msprobe),
            Self::Msprobe(Msprobe::Compare(args)) => {
                if args.mode == CompareMode::OfflineData {
                    refuse_flags_of_a_run(flags)?;
                }
                (Command::MsprobeCompare(*args), OutputStyle::Msprobe)
            }
            Self::Msprobe(Msprobe::InstallDeps { no_check, .. }) => {
                if no_check {
                    console::note("--no_check: certificates and the pinned SHA-256 are checked all the same");
                }
                (Command::Setup { runtimes: vec!["onnxruntime".into()], links: None }, OutputStyle::Msprobe)
            }
        })
    }
}

fn refuse_flags_of_a_run(flags: &ArgMatches) -> Result<()> {
    let of_models = ["dym_shape_range", "onnx_fusion_switch", "timeout", "device", "threads", "rank"];
    let of_inputs = ["output_size", "input_shape", "dim", "input_data", "seed"];
    let is_given = |name: &&str| flags.value_source(name) == Some(ValueSource::CommandLine);
    of_models.into_iter().chain(of_inputs).find(is_given).map_or(Ok(()), |name| {
        Err(Error::input(format!("--{name}: -m offline_data runs no model; leave the flag out")))
    })
}
