//! The flags of `accelrig shell`, and the commands at its prompt.

use std::path::PathBuf;

use accelrig_feeds::npu::Layout;
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result};
use accelrig_ffi::Precision;
use clap::{Args, CommandFactory, FromArgMatches, Parser};

use super::options::TimeoutArgs;
use super::rule::RuleArgs;

#[derive(Args)]
pub struct ShellArgs {
    /// A precision_data folder, or the reference's dump and then the target's [default: precision_data].
    #[arg(value_name = "FOLDER", num_args = 0..=2)]
    pub folders: Vec<PathBuf>,
    /// Run these commands, joined by semicolons, instead of reading any (repeatable).
    #[arg(short, long, value_name = "COMMANDS")]
    pub command: Vec<String>,
    /// The reference's ONNX model, where no dump holds it.
    #[arg(long, value_name = "MODEL")]
    pub model: Option<PathBuf>,
    /// The target's .om, or atc's JSON of it.
    #[arg(long, value_name = "FILE")]
    pub graph: Option<PathBuf>,
    /// What the target computed in, where its dump does not say: f32, f16 or bf16.
    #[arg(long)]
    pub precision: Option<Precision>,
    /// Where results are written [default: temp in the precision_data folder].
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub wait: TimeoutArgs,
    #[command(flatten)]
    pub rule: RuleArgs,
}

/// Left is the target, such as the NPU, and right is the reference.
#[derive(Parser)]
#[command(multicall = true, help_template = "{subcommands}\n\nCOMMAND -h lists a command's flags.")]
pub enum ShellCommand {
    /// Look for NaN and infinity in the target's dump; with -c, also compare the whole network.
    Ac {
        /// Compare, and write the result as CSV.
        #[arg(short)]
        compare: bool,
        /// How many findings to show.
        #[arg(short, default_value_t = 3)]
        limit: usize,
    },
    /// Compare two dumps, which become the shell's own.
    Vc {
        /// The target's dump, also spelt -lt [default: the present one].
        #[arg(long = "lt", alias = "left", value_name = "DIR")]
        left: Option<PathBuf>,
        /// The reference's dump, also spelt -rt [default: the present one].
        #[arg(long = "rt", alias = "right", value_name = "DIR")]
        right: Option<PathBuf>,
        /// The target's .om, or atc's JSON of it.
        #[arg(short, value_name = "FILE")]
        graph: Option<PathBuf>,
    },
    /// List the first operators with a low or NaN cosine in a comparison's CSV.
    Vcs {
        /// A CSV of ours or of Huawei's, or its folder [default: the latest].
        #[arg(short)]
        file: Option<PathBuf>,
        /// An output at or below this cosine is suspect.
        #[arg(short, default_value_t = 0.98, value_parser = cosine, allow_negative_numbers = true)]
        cosine: f64,
        /// How many operators to show.
        #[arg(short, default_value_t = 3)]
        limit: usize,
    },
    /// List nodes; `ls dump` lists the dumped tensors.
    Ls(ListArgs),
    /// Show a node, its neighbours and its dumped tensors.
    Ni(NodeArgs),
    /// Print a tensor file, an NPU dump file, or a node's or tensor's values on both sides.
    Pt {
        #[command(flatten)]
        subject: Subject,
    },
    /// Compare two tensor files, or one node or tensor on both sides, element by element.
    Cp(PairArgs),
    /// Convert an NPU dump file, or an operator's, to .npy.
    Dc {
        #[command(flatten)]
        subject: Subject,
        /// Such as NCHW or NHWC [default: the layout before compiling].
        #[arg(short, value_parser = layout)]
        format: Option<Layout>,
        #[arg(short, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// List the operators that are wrong even when given the target's own inputs.
    Culprits {
        /// How many to show.
        #[arg(short, default_value_t = 10)]
        limit: usize,
    },
    /// Leave, as Ctrl-D and Ctrl-C do.
    #[command(alias = "quit")]
    Exit,
    #[command(skip)]
    Help(String),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Subject {
    /// The name, if -n is left out.
    #[arg(value_name = "NAME")]
    positional: Option<String>,
    /// The name.
    #[arg(short, long, allow_hyphen_values = true)]
    name: Option<String>,
}

impl Subject {
    pub fn name(&self) -> &str {
        self.name.as_ref().or(self.positional.as_ref()).expect("clap requires one of them")
    }
}

#[derive(Args)]
pub struct ListArgs {
    #[arg(value_parser = ["dump"])]
    pub dump: Option<String>,
    /// Part of the name, or a regular expression.
    #[arg(short, default_value = "", hide_default_value = true)]
    pub name: String,
    /// Part of the operator's type.
    #[arg(short = 't', value_name = "TYPE", default_value = "", hide_default_value = true)]
    pub op: String,
    /// Part of the name of a fusion pass that made the operator.
    #[arg(short, conflicts_with = "dump")]
    pub fusion_pass: Option<String>,
    /// Part of the name of its kernel.
    #[arg(short, conflicts_with = "dump")]
    pub kernel: Option<String>,
}

#[derive(Args)]
pub struct NodeArgs {
    #[command(flatten)]
    pub subject: Subject,
    /// Part of the file name of the graph to look in [default: every graph].
    #[arg(short)]
    pub graph: Option<String>,
    /// Also show the attributes.
    #[arg(short)]
    pub attributes: bool,
    /// Also compare its outputs.
    #[arg(short)]
    pub check: bool,
    /// Draw the nodes up to this many edges away, as DOT, and as SVG if Graphviz is installed.
    #[arg(short = 's', default_value_t = 0, num_args = 0..=1, default_missing_value = "1")]
    pub depth: usize,
}

#[derive(Args)]
pub struct PairArgs {
    /// The names, if -n is left out.
    #[arg(value_name = "NAME", num_args = 1..=2, required_unless_present = "names", conflicts_with = "names")]
    pub positional: Vec<String>,
    /// The left file and the right one, or one node or tensor.
    #[arg(short, value_name = "NAME", num_args = 1..=2, action = clap::ArgAction::Set)]
    pub names: Vec<String>,
    /// How many differing elements to show.
    #[arg(short = 'p', default_value_t = 20)]
    pub limit: usize,
    /// Save every element of both as CSV.
    #[arg(short)]
    pub save: bool,
    /// Also spelt -al. An element differs if it is off by more than al + rl * |right|.
    #[arg(long = "al", alias = "atol", default_value_t = 0.001, value_parser = tolerance)]
    pub absolute: f64,
    /// Also spelt -rl.
    #[arg(long = "rl", alias = "rtol", default_value_t = 0.001, value_parser = tolerance)]
    pub relative: f64,
}

fn cosine(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|value| (-1.0..=1.0).contains(value)).ok_or("expected a number from -1 to 1")
}

fn tolerance(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("expected a number of at least 0")
}

fn layout(text: &str) -> std::result::Result<Layout, &'static str> {
    Layout::from_name(text).ok_or("expected a layout such as NCHW or NHWC")
}

impl ShellCommand {
    pub fn names() -> Vec<String> {
        Self::command().get_subcommands().map(|it| it.get_name().into()).chain(["help".into()]).collect()
    }

    pub fn from_words(words: Vec<String>) -> Result<Self> {
        if let Some(name) = words.first().filter(|name| *name != "quit" && !Self::names().contains(name)) {
            let (name, all) = (printable(name), Self::names().join(", "));
            return Err(Error::input(format!("there is no command '{name}'; the commands are {all}")));
        }
        // precision_tool has long flags with one dash.
        let is_long =
            |word: &str| ["-lt", "-rt", "-al", "-rl"].contains(&word.split('=').next().unwrap_or(word));
        let words = words.into_iter().map(|word| if is_long(&word) { format!("-{word}") } else { word });
        match Self::command().try_get_matches_from(words).and_then(|it| Self::from_arg_matches(&it)) {
            Ok(command) => Ok(command),
            Err(help) if !help.use_stderr() => Ok(Self::Help(help.render().to_string())),
            Err(refusal) => Err(Error::input(super::shorten(&refusal.render().to_string()))),
        }
    }
}
