//! The command line.

mod bench;
mod capacity;
mod compare;
mod compile;
mod debugger;
mod device_list;
mod devices;
mod dump;
mod examples;
mod fix;
mod images;
mod model;
mod options;
mod profile;
mod report;
mod rule;
mod shell;
mod tools;
mod values;
mod workload;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use accelrig_core::inputs::is_sample_file;
use accelrig_core::paths::has_extension;
use accelrig_core::rank_refusal;
use accelrig_feeds::{Error, Result};
use accelrig_ffi::{DeviceSpec, Runtime};
use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};

pub use bench::{BenchArgs, MergeArgs, RealDataArgs};
pub use capacity::CapacityArgs;
pub use compare::CompareArgs;
pub use compile::CompileArgs;
pub use devices::SurveyArgs;
pub use dump::DumpArgs;
pub use fix::FixArgs;
pub use model::{Level, ModelCommand, ModifyArgs, PrintArgs};
use options::{ShapeArgs, TimeoutArgs};
pub use profile::ProfileArgs;
pub use report::{ReportArgs, ResultArgs};
pub use rule::RuleArgs;
pub use shell::{ListArgs, NodeArgs, PairArgs, ShellArgs, ShellCommand};
use tools::Tool;
pub use tools::{CompareMode, MsprobeCompareArgs, OutputStyle, tool_names};
pub use values::requests_or_num;

/// How fast a model runs on a device, and whether its answers are right.
#[derive(Parser)]
#[command(name = "accelrig", version, propagate_version = true)]
pub enum Command {
    /// Benchmark a model, filling and recording each request on the device's own thread.
    BenchCallbacks(BenchArgs),
    /// Benchmark a model through queues, with a producer and a collector thread.
    BenchQueues(BenchArgs),
    /// Run every sample of a feed, and save the outputs in input order.
    RealData(RealDataArgs),
    /// Save the output of every layer of a model.
    OfflineDump(DumpArgs),
    /// Compare two sets of results, or a device with the reference, and name the operators at fault.
    Compare(Box<CompareArgs>),
    /// Write the cheapest model that meets a limit on the outputs, keeping only some nodes in float32.
    Fix(FixArgs),
    /// Show where the time of a request goes, node by node.
    Profile(ProfileArgs),
    /// Find the highest rate that holds a latency limit, and the devices that a demand needs.
    Capacity(CapacityArgs),
    /// Save a model in a device's own compiled form, which every command takes as MODEL.
    Compile(CompileArgs),
    /// Merge the results and output feeds of ranks that ran under mpirun or srun.
    Merge(MergeArgs),
    /// Draw results that were saved with --json on one page that needs no network.
    Report(ReportArgs),
    /// Print a model, or write a changed copy of it.
    #[command(subcommand)]
    Model(ModelCommand),
    /// Explore two dumps at precision_tool's prompt.
    Shell(ShellArgs),
    /// Pack, list and unpack PopEF-style files.
    #[command(subcommand)]
    Popef(PopefCommand),
    /// List the devices that are usable here, and what to do about the rest.
    Devices(SurveyArgs),
    /// Write out the example model and its samples, and print commands to try on them.
    Example {
        /// Made if absent. A different file of the same name is never replaced.
        #[arg(value_name = "DIR", default_value = "examples")]
        folder: PathBuf,
    },
    /// Print a script that completes the commands and flags of all six binaries.
    Completions { shell: clap_complete::Shell },
    /// Put runtimes and plugin providers into the cache, from their makers' wheels; build the shim for a Poplar SDK.
    #[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
    Setup {
        /// qnn comes under Qualcomm's own licence [default: onnxruntime and openvino].
        #[arg(value_name = "RUNTIME", value_parser = runtime_parser())]
        runtimes: Vec<String>,
        #[command(subcommand)]
        links: Option<Links>,
    },
    #[command(skip)]
    MsprobeCompare(MsprobeCompareArgs),
}

#[derive(Subcommand)]
pub enum Links {
    /// Make links under which accelrig acts as msprobe, model_debugger, popef_dump and the model_runner tools.
    Links {
        /// Made if absent. A file that is not a link to accelrig is never replaced.
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum PopefCommand {
    /// Store an ONNX model with anchors of fixed shape, or store tensors as a feed.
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
    pub wait: TimeoutArgs,
    #[command(flatten)]
    pub shapes: ShapeArgs,
}

fn runtime_parser() -> PossibleValuesParser {
    PossibleValuesParser::new(
        Runtime::ALL.iter().chain(Runtime::PLUGINS).map(|runtime| runtime.name()).chain(["ipu"]),
    )
}

pub enum Parsed {
    Invocation(Box<Invocation>),
    /// The help or the version, which was all that was asked for.
    Help(String),
    /// The help of a command whose subcommand was left out.
    NoCommand(String),
}

/// A whole command line.
pub struct Invocation {
    pub command: Command,
    pub style: OutputStyle,
    /// The values of `--sha256`.
    pub checksums: Vec<OsString>,
}

pub fn definition() -> clap::Command {
    completed(Command::command())
}

fn completed(derived: clap::Command) -> clap::Command {
    accept_both_spellings(with_checksums(examples::with_examples(derived, "")))
}

/// The command line as a result records it.
pub fn as_recorded(arguments: &[OsString]) -> Vec<String> {
    arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect()
}

pub fn parse(command: Option<&str>, mut arguments: Vec<OsString>) -> Result<Parsed> {
    let called_as = arguments.first().and_then(|program| Path::new(program).file_stem());
    let tool = tool_names().into_iter().find(|name| command.is_none() && called_as == Some(name.as_ref()));
    if let Some(name) = command {
        arguments.splice(..arguments.len().min(1), [name.into()]);
    } else if tool.as_deref() == Some("msprobe") {
        arguments = arguments.into_iter().map(tools::with_two_dashes).collect();
    }
    let definition = match tool {
        Some(_) => completed(Tool::command()),
        None => definition().multicall(command.is_some()),
    };
    let refused = |refusal: clap::Error| Error::input(shorten(&refusal.render().to_string()));
    let matches = match definition.try_get_matches_from(repeat_pairs(arguments)) {
        Ok(matches) => matches,
        Err(help) if !help.use_stderr() => return Ok(Parsed::Help(help.render().to_string())),
        Err(help) if help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            return Ok(Parsed::NoCommand(help.render().to_string()));
        }
        Err(refusal) => return Err(refused(refusal)),
    };
    let mut flags = &matches;
    while let Some((_, inner)) = flags.subcommand() {
        flags = inner;
    }
    check_rank(flags)?;
    let (command, style) = match tool {
        Some(_) => Tool::from_arg_matches(&matches).map_err(refused)?.into_command(flags)?,
        None => (Command::from_arg_matches(&matches).map_err(refused)?, OutputStyle::Own),
    };
    let checksums = typed(flags, "sha256").map(Into::into).collect();
    Ok(Parsed::Invocation(Box::new(Invocation { command, style, checksums })))
}

/// A flag's values as they were typed; none if the command has no such flag.
fn typed<'a>(flags: &'a ArgMatches, name: &str) -> impl Iterator<Item = &'a OsStr> + use<'a> {
    flags.try_get_raw(name).ok().flatten().into_iter().flatten()
}

/// Once parsed, `ascend:0` looks like a plain `ascend`, which leaves the choice to `--rank`.
fn check_rank(flags: &ArgMatches) -> Result<()> {
    let Ok(Some(rank @ 1..)) = flags.try_get_one::<u8>("rank") else { return Ok(()) };
    let devices = typed(flags, "device").chain(typed(flags, "dst_backend")).filter_map(OsStr::to_str);
    let is_moved = |device: &DeviceSpec| {
        device.backend().ok().and_then(|it| it.with_rank(device, *rank)).is_some_and(|moved| moved != *device)
    };
    let moved = devices.filter(|name| name.contains(':')).filter_map(|name| name.parse().ok()).find(is_moved);
    moved.map_or(Ok(()), |device| Err(rank_refusal(*rank, &device)))
}

/// Adds `--sha256` to every command that can load a model.
fn with_checksums(command: clap::Command) -> clap::Command {
    const WITHOUT_A_MODEL: [&str; 6] = ["merge", "report", "example", "completions", "setup", "install_deps"];
    let flag = Arg::new("sha256")
        .long("sha256")
        .value_name("HASH|FILE=HASH|LIST")
        .value_parser(clap::value_parser!(OsString))
        .action(ArgAction::Append)
        .help_heading("Trust")
        .help(
            "Load only model files that have these hashes (repeatable). A bare hash belongs to the next \
             model; LIST is a file that sha256sum wrote",
        );
    match command.has_subcommands() {
        _ if WITHOUT_A_MODEL.contains(&command.get_name()) => command,
        true => command.mut_subcommands(with_checksums),
        false => command.arg(flag),
    }
}

/// `--input_data a=x b=y` takes each pair that follows, but not a MODEL, which clap's own lists would swallow.
/// So does `--feed` with each sample.
fn repeat_pairs(arguments: Vec<OsString>) -> Vec<OsString> {
    let is_flag = |argument: &OsString| {
        matches!(&*argument.to_string_lossy().replace('_', "-"), "--input-data" | "--mark-io-mapping")
    };
    let mut repeated: Vec<OsString> = Vec::new();
    for argument in arguments {
        let text = argument.to_string_lossy();
        let is_pair = text.contains('=') && !text.starts_with('-') && !Path::new(&argument).exists();
        if let [.., flag, value] = &repeated[..]
            && (is_pair && is_flag(flag) || flag == "--feed" && is_sibling(value.as_ref(), argument.as_ref()))
        {
            repeated.push(flag.clone());
        }
        repeated.push(argument);
    }
    repeated
}

/// Whether the shell may have made both of one pattern. A `.pb` or a `.popef` may be the MODEL, unless it is numbered.
fn is_sibling(earlier: &Path, later: &Path) -> bool {
    let unnumbered = |path: &Path| path.to_string_lossy().replace(|c: char| c.is_ascii_digit(), "");
    let is_sample = |path: &Path| is_sample_file(path) && !has_extension(path, &["pb", "popef"]);
    later.exists() && (unnumbered(earlier) == unnumbered(later) || is_sample(earlier) && is_sample(later))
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
    use crate::options::*;

    #[test]
    fn the_definition_is_consistent() {
        definition().debug_assert();
        completed(Tool::command()).debug_assert();
    }

    #[test]
    fn the_flags_and_the_options_have_the_same_defaults() {
        let from_flags = |line: &str| match Command::try_parse_from(line.split(' ')).unwrap() {
            Command::BenchCallbacks(args) => format!("{:?}", args.options(Feeding::Callbacks)),
            Command::RealData(args) => format!("{:?}", args.options()),
            Command::Capacity(args) => format!("{:?}", args.options()),
            Command::OfflineDump(args) => format!("{:?}", args.options()),
            Command::Compare(args) => format!("{:?}", args.options().unwrap()),
            Command::Fix(args) => format!("{:?}", args.options()),
            Command::Profile(args) => format!("{:?}", args.options()),
            _ => unreachable!(),
        };
        let (mut bench, mut run) = (BenchOptions::new("m"), RunOptions::new("m", "f"));
        (bench.verify, run.check) = (Some(VerifyOptions::default()), true);
        let capacity = CapacityOptions::new("m", "p99=1s".parse().unwrap());
        for (line, options) in [
            ("accelrig bench-callbacks m --verify", format!("{bench:?}")),
            ("accelrig real-data m f --check", format!("{run:?}")),
            ("accelrig capacity m --slo p99=1s", format!("{capacity:?}")),
            ("accelrig offline-dump --model_path m", format!("{:?}", DumpOptions::new("m", "output"))),
            ("accelrig compare a b", format!("{:?}", CompareOptions::new("a", "b"))),
            ("accelrig fix a -o b", format!("{:?}", FixOptions::new("a", "b"))),
            ("accelrig profile m", format!("{:?}", ProfileOptions::new("m"))),
        ] {
            assert_eq!(from_flags(line), options);
        }
    }
}
