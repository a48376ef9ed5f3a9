//! The command line.

mod compare;
mod dump;
mod model;
mod options;
mod rule;
mod shell;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::Runtime;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::console;
pub use compare::CompareArgs;
pub use dump::DumpArgs;
pub use model::{Level, ModelCommand, ModifyArgs, PrintArgs};
pub use options::{InputArgs, RunArgs, ShapeArgs, requests_or_num};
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
    Devices {
        /// Also write the list as JSON.
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
    },
    /// Put runtimes into the cache, from their makers' wheels.
    Setup {
        /// [default: all]
        #[arg(value_name = "RUNTIME", value_parser = runtime_parser())]
        runtimes: Vec<Runtime>,
    },
}

#[derive(Args)]
pub struct BenchArgs {
    /// An .onnx, .popef or OpenVINO .xml model; PopEF may be split over several files.
    #[arg(required = true, value_name = "MODEL")]
    pub model: Vec<PathBuf>,
    /// How many requests to measure [default: NUM, else 10].
    #[arg(short = 'n', long, value_name = "N", value_parser = options::count)]
    pub requests: Option<u64>,
    /// Measure for this long instead, such as 10s.
    #[arg(long, value_name = "TIME", conflicts_with = "requests", value_parser = options::positive_duration)]
    pub duration: Option<Duration>,
    /// Cycle through these samples instead of random ones (repeatable).
    #[arg(long, value_name = "FEED")]
    pub feed: Vec<OsString>,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Args)]
pub struct RealDataArgs {
    /// An .onnx, .popef or OpenVINO .xml model.
    pub model: PathBuf,
    /// A .popef, .npz or .safetensors file, a folder, NAME=FILE, or one tensor file.
    #[arg(value_name = "FEED", required_unless_present = "input_data")]
    pub feeds: Vec<OsString>,
    /// Where the outputs go: a .popef, .npz or .safetensors file.
    #[arg(short, long, value_name = "OUT", required_unless_present = "labels")]
    pub output: Option<PathBuf>,
    /// How many requests to run [default: NUM, else the whole feed].
    #[arg(short = 'n', long, value_name = "N", value_parser = options::count)]
    pub requests: Option<u64>,
    /// The true class of each item, as lines, CSV or a tensor file; reports top-1 and top-5 accuracy.
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    #[command(flatten)]
    pub run: RunArgs,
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

fn runtime_parser() -> impl TypedValueParser<Value = Runtime> {
    PossibleValuesParser::new(Runtime::ALL.iter().map(|runtime| runtime.name()))
        .try_map(|name| Runtime::ALL.iter().copied().find(|runtime| runtime.name() == name).ok_or("unknown"))
}

/// `None` when help or the version was all that was asked for.
pub fn parse(command: Option<&str>, mut arguments: Vec<OsString>) -> Result<Option<Command>> {
    let mut definition = accept_both_spellings(Command::command());
    if let Some(name) = command {
        definition = definition.multicall(true);
        arguments.splice(..arguments.len().min(1), [name.into()]);
    }
    let arguments = repeat_input_data(arguments);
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
fn repeat_input_data(arguments: Vec<OsString>) -> Vec<OsString> {
    let is_flag = |argument: &OsString| argument == "--input_data" || argument == "--input-data";
    let mut repeated: Vec<OsString> = Vec::new();
    for argument in arguments {
        let text = argument.to_string_lossy();
        let is_pair = text.contains('=') && !text.starts_with('-') && !Path::new(&argument).exists();
        if is_pair && matches!(&repeated[..], [.., flag, _] if is_flag(flag)) {
            repeated.push("--input_data".into());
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
