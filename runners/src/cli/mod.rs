//! The command line.

mod bench;
mod capacity;
mod compare;
mod debugger;
mod devices;
mod dump;
mod model;
mod options;
mod report;
mod rule;
mod shell;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use accelrig_feeds::{Error, Result};
use accelrig_ffi::Runtime;
use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::console;
pub use bench::{BenchArgs, GateArgs, MergeArgs, RealDataArgs, RunArgs, VerifyArgs};
pub use capacity::CapacityArgs;
pub use compare::CompareArgs;
pub use devices::SurveyArgs;
pub use dump::DumpArgs;
pub use model::{Level, ModelCommand, ModifyArgs, PrintArgs};
pub use options::{DeviceArgs, InputArgs, ShapeArgs, requests_or_num};
pub use report::{ReportArgs, ResultFiles};
pub use rule::RuleArgs;
pub use shell::{ListArgs, NodeArgs, PairArgs, ShellArgs, ShellCommand};

/// How fast a model runs on a device, and whether its answers are right.
#[derive(Parser)]
#[command(name = "accelrig", version, propagate_version = true)]
pub enum Command {
    /// Benchmark a model, filling and recording each request on the device's own thread.
    #[command(after_help = "Example: NUM=1000 bench-callbacks examples/digits.popef")]
    BenchCallbacks(BenchArgs),
    /// Benchmark a model through queues, with a producer and a collector thread.
    #[command(after_help = "Example: bench-queues examples/digits.onnx --dim batch=8 --duration 2s")]
    BenchQueues(BenchArgs),
    /// Run every sample of a feed, and save the outputs in input order.
    #[command(after_help = "Example: real-data -o out.npz examples/digits.popef examples/feed.popef")]
    RealData(RealDataArgs),
    /// Save the output of every layer of a model.
    #[command(after_help = "Example: offline-dump --model_path examples/digits.onnx -o dumps")]
    OfflineDump(DumpArgs),
    /// Compare two sets of results, or a device with the reference, and name the operators at fault.
    #[command(after_help = "Example: compare examples/digits.onnx examples/digits.onnx --device openvino")]
    Compare(CompareArgs),
    /// Find the highest rate that holds a latency limit, and the devices that a demand needs.
    #[command(after_help = "Example: accelrig capacity examples/digits.onnx --slo p99=20ms --demand 50000")]
    Capacity(CapacityArgs),
    /// Merge the results and output feeds of ranks that ran under mpirun or srun.
    #[command(after_help = "Example: accelrig merge out.rank*.json -o out.npz --json all.json")]
    Merge(MergeArgs),
    /// Draw results that were saved with --json on one page that needs no network.
    #[command(after_help = "Example: accelrig report before.json after.json -o report.html")]
    Report(ReportArgs),
    /// Print a model, or write a changed copy of it.
    #[command(subcommand)]
    Model(ModelCommand),
    /// Explore two dumps at precision_tool's prompt.
    #[command(after_help = "Example: accelrig shell precision_data -c 'ac -c; culprits'")]
    Shell(ShellArgs),
    /// Pack, list and unpack PopEF-style files.
    #[command(subcommand)]
    Popef(PopefCommand),
    /// List the devices that are usable here, and what to do about the rest.
    #[command(after_help = "Example: accelrig devices --self-test cpu examples/digits.onnx")]
    Devices(SurveyArgs),
    /// Write out the example model and its samples, and print commands to try on them.
    #[command(after_help = "Example: accelrig example")]
    Example {
        /// Made if absent. A different file of the same name is never replaced.
        #[arg(value_name = "DIR", default_value = "examples")]
        folder: PathBuf,
    },
    /// Put runtimes into the cache, from their makers' wheels; build the shim for a Poplar SDK.
    Setup {
        /// [default: onnxruntime and openvino]
        #[arg(value_name = "RUNTIME", value_parser = runtime_parser())]
        runtimes: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum PopefCommand {
    /// Store an ONNX model with anchors of fixed shape, or store tensors as a feed.
    #[command(
        after_help = "Example: accelrig popef pack examples/digits.onnx --dim batch=8 -o digits8.popef"
    )]
    Pack(PackArgs),
    /// List what files hold.
    Dump {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Write out a file's model as .onnx and its feeds and tensors as .npy.
    Unpack {
        file: PathBuf,
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
}

#[derive(Args)]
pub struct PackArgs {
    #[arg(required_unless_present = "feed", conflicts_with = "feed")]
    pub model: Option<PathBuf>,
    /// NAME=FILE, or a file of named tensors. The first axis of each counts its tensors.
    #[arg(long, value_name = "NAME=FILE", num_args = 1.., conflicts_with_all = ["input_shape", "dim"])]
    pub feed: Vec<OsString>,
    #[arg(short, long, value_name = "OUT.popef")]
    pub output: PathBuf,
    #[command(flatten)]
    pub shapes: ShapeArgs,
}

fn runtime_parser() -> PossibleValuesParser {
    PossibleValuesParser::new(Runtime::ALL.iter().map(|runtime| runtime.name()).chain(["ipu"]))
}

/// `None` when help or the version was all that was asked for.
pub fn parse(command: Option<&str>, mut arguments: Vec<OsString>) -> Result<Option<Command>> {
    let mut definition = accept_both_spellings(Command::command());
    if let Some(name) = command {
        definition = definition.multicall(true);
        arguments.splice(..arguments.len().min(1), [name.into()]);
    }
    let arguments = repeat_pairs(arguments);
    match definition.try_get_matches_from(arguments).and_then(|matches| Command::from_arg_matches(&matches)) {
        Ok(command) => Ok(Some(command)),
        Err(help) if !help.use_stderr() => console::say(help.render()).map(|()| None),
        Err(help) if help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            console::say(help.render())?;
            Err(Error::input("name one of the commands above"))
        }
        Err(refusal) => Err(Error::input(shorten(&refusal.render().to_string()))),
    }
}

/// `--input_data a=x b=y` takes each pair that follows, but not a MODEL, which clap's own lists would swallow.
fn repeat_pairs(arguments: Vec<OsString>) -> Vec<OsString> {
    let is_flag = |argument: &OsString| {
        matches!(&*argument.to_string_lossy().replace('_', "-"), "--input-data" | "--mark-io-mapping")
    };
    let mut repeated: Vec<OsString> = Vec::new();
    for argument in arguments {
        let text = argument.to_string_lossy();
        let is_pair = text.contains('=') && !text.starts_with('-') && !Path::new(&argument).exists();
        if let [.., flag, _] = &repeated[..]
            && is_pair
            && is_flag(flag)
        {
            repeated.push(flag.clone());
        }
        repeated.push(argument);
    }
    repeated
}

/// The tools that we replace disagree on `_` and `-` in flags, so every flag takes either.
fn accept_both_spellings(command: clap::Command) -> clap::Command {
    let with_aliases = command.mut_args(|flag| {
        let long = flag.get_long().unwrap_or_default().to_owned();
        let spellings = [long.replace('_', "-"), long.replace('-', "_")];
        flag.aliases(spellings.into_iter().filter(|spelling| *spelling != long))
    });
    with_aliases.mut_subcommands(accept_both_spellings)
}

/// clap's message and tip on one line, without its usage block.
fn shorten(message: &str) -> String {
    let paragraphs = message.trim_start_matches("error: ").split("\n\n");
    let kept = paragraphs.take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    let lines: Vec<_> = kept.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    format!("{}; see --help", lines.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        accept_both_spellings(Command::command()).debug_assert();
    }
}
