//! The flags of the benchmarks, real-data and merge.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use accelrig_bench::gate::{GateOptions, Slo};
use accelrig_bench::jobs::MergeOptions;
use accelrig_bench::measure::Feeding;
use accelrig_bench::options::{BenchOptions, MeasureOptions, RunOptions};

use clap::Args;

use super::device_list::{DeviceList, several};
use super::options::{FeedOrder, InputArgs, also_as_feed};
use super::report::ResultArgs;
use super::rule::RuleArgs;
use super::values::{count, part, positive_duration, rate, up_to};
use super::workload::{RequestArgs, VerifyArgs, WorkloadArgs};

#[derive(Args)]
pub struct BenchArgs {
    #[command(flatten)]
    pub workload: WorkloadArgs,
    /// How many requests to measure [default: NUM, else a trace's length, else 10].
    #[arg(short = 'n', long, value_name = "N", value_parser = count)]
    pub requests: Option<u64>,
    /// Measure for this long instead, such as 10s.
    #[arg(long, value_name = "TIME", conflicts_with = "requests", value_parser = positive_duration)]
    pub duration: Option<Duration>,
    /// Repeat the measurement, of 1s by default, until three in a row agree.
    #[arg(long)]
    pub until_stable: bool,
    /// Send this many requests a second, whether or not the device keeps up.
    #[arg(long, value_name = "R", value_parser = rate, allow_negative_numbers = true)]
    pub rate: Option<f64>,
    /// Also write the first 10,000 requests as a trace for Perfetto.
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    #[command(flatten)]
    pub measure: MeasureArgs,
    #[command(flatten)]
    pub gates: GateArgs,
    #[command(flatten)]
    pub verify: VerifyArgs,
}

#[derive(Args)]
#[command(mut_group("RuleArgs", |group| group.requires("check")), mut_arg("input_data", also_as_feed))]
pub struct RealDataArgs {
    /// An .onnx, .popef, .om, frozen .pb or OpenVINO .xml model.
    pub model: PathBuf,
    /// A .popef, .npz or .safetensors file; tensors or images, as files, folders or a list; or NAME=FILE.
    #[arg(value_name = "FEED", required_unless_present = "input_data")]
    pub feeds: Vec<OsString>,
    /// Where the outputs go: a .popef, .npz or .safetensors file, or DIR/ for a file for each sample.
    #[arg(short, long, value_name = "OUT", required_unless_present_any = ["labels", "check"])]
    pub output: Option<PathBuf>,
    /// How many requests to run [default: NUM, else the whole feed].
    #[arg(short = 'n', long, value_name = "N", value_parser = count)]
    pub requests: Option<u64>,
    /// The true class of each item, as lines, CSV, a tensor file or class folders; reports top-1 and top-5 accuracy.
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// Which order the feed has, where the ids in --labels are not sorted.
    #[arg(long, value_name = "ORDER", requires = "labels")]
    pub feed_order: Option<FeedOrder>,
    /// After the run, check every output against the samples' expected ones, or ONNX Runtime on the CPU.
    #[arg(long)]
    pub check: bool,
    /// The ONNX model to check against [default: MODEL].
    #[arg(long, value_name = "MODEL", requires = "check")]
    pub reference: Option<PathBuf>,
    #[command(flatten)]
    pub measure: MeasureArgs,
    #[command(flatten)]
    pub rule: RuleArgs,
}

#[derive(Args)]
pub struct MergeArgs {
    /// The JSON result of every rank.
    #[arg(required = true, value_name = "RESULT")]
    pub results: Vec<PathBuf>,
    /// Also join the ranks' output feeds, in input order.
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub saved: ResultArgs,
    #[command(flatten)]
    pub gates: GateArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Measuring", mut_arg("device", |flag| {
    several(flag, "Repeat it to run several at once, or to give each of a host's ranks its own")
}))]
pub struct MeasureArgs {
    #[command(flatten)]
    pub request: RequestArgs,
    /// How many requests execute at once.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(1024))]
    pub streams: usize,
    /// How many requests are outstanding [default: twice the streams].
    #[arg(long, value_name = "N", value_parser = up_to(65_536))]
    pub inflight: Option<usize>,
    #[command(flatten)]
    pub saved: ResultArgs,
    /// Also write each second's latencies as an HdrHistogram interval log.
    #[arg(long, value_name = "FILE")]
    pub hlog: Option<PathBuf>,
    #[command(flatten)]
    pub devices: DeviceList,
    #[command(flatten)]
    pub inputs: InputArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Gates")]
pub struct GateArgs {
    /// Exit 1 if this latency limit is missed, such as p99=20ms (repeatable).
    #[arg(long, value_name = "LIMIT", value_delimiter = ',')]
    pub slo: Vec<Slo>,
    /// Exit 1 if slower than this earlier --json result, beyond both the noise and --tolerance.
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// The slow-down that --baseline lets pass.
    #[arg(long, value_name = "PART", default_value = "10%", value_parser = part, requires = "baseline")]
    pub tolerance: f64,
}

impl BenchArgs {
    pub fn options(&self, feeding: Feeding) -> BenchOptions {
        let mut options = BenchOptions::new("");
        (options.model, options.feed) = (self.workload.model.clone(), self.workload.feed.clone());
        (options.feeding, options.rate, options.arrivals) = (feeding, self.rate, self.workload.arrivals());
        (options.requests, options.duration, options.until_stable) =
            (self.requests, self.duration, self.until_stable);
        options.trace = self.trace.clone();
        (options.measure, options.gates, options.verify) =
            (self.measure.options(), self.gates.options(), self.verify.options());
        (options.batching, options.measure.inputs.lengths) =
            (self.workload.batching(), self.workload.lengths.clone());
        options
    }
}

impl RealDataArgs {
    pub fn options(&self) -> RunOptions {
        let mut options = RunOptions::new(&self.model, "");
        (options.feeds, options.output, options.requests) =
            (self.feeds.clone(), self.output.clone(), self.requests);
        options.labels = self.labels.clone();
        options.feed_order = self.feed_order.map(Into::into);
        (options.check, options.reference) = (self.check, self.reference.clone());
        (options.rule, options.measure) = (self.rule.options(), self.measure.options());
        options
    }
}

impl MergeArgs {
    pub fn options(&self) -> MergeOptions {
        MergeOptions {
            results: self.results.clone(),
            output: self.output.clone(),
            saved: self.saved.options(),
            gates: self.gates.options(),
        }
    }
}

impl MeasureArgs {
    fn options(&self) -> MeasureOptions {
        let mut options = MeasureOptions::default();
        (options.devices, options.streams, options.inflight) =
            (self.devices.options(), self.streams, self.inflight);
        (options.request, options.inputs) = (self.request.options(), self.inputs.options());
        (options.saved, options.hlog) = (self.saved.options(), self.hlog.clone());
        options
    }
}

impl GateArgs {
    fn options(&self) -> GateOptions {
        let mut options = GateOptions::default();
        (options.slo, options.baseline, options.tolerance) =
            (self.slo.clone(), self.baseline.clone(), self.tolerance);
        options
    }
}
