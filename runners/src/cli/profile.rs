//! The flags of `accelrig profile`.

use std::ffi::OsString;
use std::path::PathBuf;

use accelrig_bench::jobs::ProfileOptions;
use clap::Args;

use super::options::{DeviceArgs, InputArgs, TimeoutArgs};
use super::report::ResultArgs;
use super::values::{count, part, up_to};

#[derive(Args)]
pub struct ProfileArgs {
    /// An .onnx, .popef, frozen .pb or OpenVINO .xml model.
    pub model: PathBuf,
    /// Profile the first of these samples instead of a random one.
    #[arg(long, value_name = "FEED")]
    pub feed: Vec<OsString>,
    /// How many runs to profile [default: about a second's worth, from 10 to 200].
    #[arg(short = 'n', long, value_name = "N", value_parser = count)]
    pub requests: Option<u64>,
    /// Runs to make first, and not count; there is always one [default: 3].
    #[arg(long, value_name = "N")]
    pub warmup: Option<u64>,
    /// Time parts of the graph alone, as on a device with no profiler.
    #[arg(long)]
    pub estimate: bool,
    /// The most parts of an estimate. Each costs two compilations.
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = up_to(100_000))]
    pub parts: usize,
    /// Exit 1 if a group of nodes, or the whole, is slower than in this earlier --json profile.
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// The slow-down that --baseline lets pass.
    #[arg(long, value_name = "PART", default_value = "15%", value_parser = part, requires = "baseline")]
    pub tolerance: f64,
    /// Also compare the device with the reference, and give each row its local error.
    #[arg(long)]
    pub check: bool,
    #[command(flatten)]
    pub saved: ResultArgs,
    /// Also write every row as CSV.
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Also write a trace for Perfetto.
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    #[command(flatten)]
    pub wait: TimeoutArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(flatten)]
    pub inputs: InputArgs,
}

impl ProfileArgs {
    pub fn options(&self) -> ProfileOptions {
        let mut options = ProfileOptions::new(&self.model);
        (options.feed, options.requests, options.warmup) = (self.feed.clone(), self.requests, self.warmup);
        (options.estimate, options.parts, options.check) = (self.estimate, self.parts, self.check);
        (options.baseline, options.tolerance) = (self.baseline.clone(), self.tolerance);
        (options.csv, options.trace, options.timeout) =
            (self.csv.clone(), self.trace.clone(), self.wait.timeout);
        (options.saved, options.device, options.inputs) =
            (self.saved.options(), self.device.options(), self.inputs.options());
        options
    }
}
