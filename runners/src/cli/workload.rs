//! The flags that the benchmarks share with real-data or capacity: what is sent, when, and how it is checked.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use accelrig_bench::load::{ArrivalOptions, TimeFormat};
use accelrig_bench::options::{BatchOptions, RequestOptions, VerifyOptions};
use accelrig_ffi::parse_duration;
use clap::Args;

use super::options::TimeoutArgs;
use super::rule::RuleArgs;
use super::values::up_to;

#[derive(Args)]
pub struct WorkloadArgs {
    /// An .onnx, .popef, .om, frozen .pb or OpenVINO .xml model; PopEF may be split over several files.
    #[arg(required = true, value_name = "MODEL")]
    pub model: Vec<PathBuf>,
    /// Cycle through these samples instead of random ones (repeatable).
    #[arg(long, value_name = "FEED")]
    pub feed: Vec<OsString>,
    /// poisson, constant, or a file of timestamps, which is sped up or slowed down to the rate [default: poisson].
    #[arg(long, value_name = "KIND|FILE")]
    arrivals: Option<PathBuf>,
    /// The column of --arrivals that holds the times: its heading, or its number from 1.
    #[arg(long, value_name = "COLUMN", requires = "arrivals")]
    arrivals_column: Option<String>,
    /// How those times are written: s, ms, us, ns, days, or a pattern such as '%Y-%m-%d %H:%M:%S,%f'.
    #[arg(long, value_name = "FORMAT", requires = "arrivals")]
    arrivals_format: Option<TimeFormat>,
    /// The sizes of an open dimension, such as 8~128, 16:90%,128:10% or a file; NAME=... names the dimension.
    #[arg(long, value_name = "SIZES")]
    pub lengths: Option<String>,
    /// Items arrive singly, and wait at most this long for a batch of different samples to fill.
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    max_batch_delay: Option<Duration>,
    /// Pad a batch to the next of these lengths [default: to its longest sample].
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = up_to(1 << 24), requires = "max_batch_delay")]
    buckets: Vec<usize>,
    /// Run a part-filled batch at its full size, as a model with a fixed batch must.
    #[arg(long, requires = "max_batch_delay")]
    pad_batches: bool,
}

#[derive(Args)]
pub struct RequestArgs {
    /// Requests to run first, and not count [default: 3 a stream].
    #[arg(long, value_name = "N")]
    warmup: Option<u64>,
    /// The input whose batch counts the items.
    #[arg(long, value_name = "NAME")]
    anchor: Option<String>,
    #[command(flatten)]
    wait: TimeoutArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Verifying", mut_group("RuleArgs", |group| group.requires("verify")))]
pub struct VerifyArgs {
    /// Check every output against ONNX Runtime's, with distinct inputs in flight. The default of
    /// --max_rel_l2 then follows the precision.
    #[arg(long)]
    pub verify: bool,
    /// The ONNX model to check against [default: MODEL].
    #[arg(long, value_name = "MODEL", requires = "verify")]
    pub reference: Option<PathBuf>,
    /// Where a mismatch's input and outputs go, in a new folder.
    #[arg(long, value_name = "DIR", default_value = ".", requires = "verify")]
    pub mismatch_dir: PathBuf,
    #[command(flatten)]
    pub rule: RuleArgs,
}

impl WorkloadArgs {
    pub fn batching(&self) -> BatchOptions {
        let mut options = BatchOptions::default();
        (options.max_batch_delay, options.buckets, options.pad_batches) =
            (self.max_batch_delay, self.buckets.clone(), self.pad_batches);
        options
    }

    pub fn arrivals(&self) -> ArrivalOptions {
        let mut options = ArrivalOptions::default();
        options.source = self.arrivals.clone();
        (options.column, options.format) = (self.arrivals_column.clone(), self.arrivals_format.clone());
        options
    }
}

impl RequestArgs {
    pub fn options(&self) -> RequestOptions {
        let mut options = RequestOptions::default();
        (options.warmup, options.anchor, options.timeout) =
            (self.warmup, self.anchor.clone(), self.wait.timeout);
        options
    }
}

impl VerifyArgs {
    pub fn options(&self) -> Option<VerifyOptions> {
        let mut options = VerifyOptions::default();
        (options.reference, options.mismatch_dir) = (self.reference.clone(), self.mismatch_dir.clone());
        options.rule = self.rule.options();
        self.verify.then_some(options)
    }
}
