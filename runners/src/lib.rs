//! How fast a model runs on an inference device, how many devices a load needs, and whether the device's
//! answers are right.
//!
//! Each of the [`jobs`] takes its [`options`] and a [`Context`], and returns a [`Report`]:
//!
//! ```
//! use accelrig::options::{BenchOptions, CompareOptions, DeviceOptions};
//! use accelrig::{Context, jobs};
//!
//! # let model = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/digits.onnx");
//! let context = Context::default();
//!
//! let mut bench = BenchOptions::new(model);
//! bench.requests = Some(200);
//! let speed = jobs::bench(&bench, &context)?;
//! assert_eq!(speed.throughput.requests, 200);
//! println!("{:.0} items a second, p99 {:?} ns", speed.throughput.items_per_sec, speed.latency.latency_ns.p99);
//!
//! let mut compare = CompareOptions::new(model, model);
//! compare.device = DeviceOptions::named("openvino")?;
//! let answers = jobs::compare(&compare, &context)?;
//! assert!(answers.passed() && answers.culprits.is_empty(), "{answers}");
//! # Ok::<(), accelrig::Error>(())
//! ```
//!
//! A failed check is a report for which [`Report::passed`] is false. An [`Error`] means that the job could not be
//! done, and its [`Fault`] says whether the input or the device is to blame. To add a device of your own, see
//! [`devices`].

mod cli;
mod commands;
mod console;
mod crash;
mod debugger;
mod exit;
pub mod jobs;
mod process;
mod shell;
mod signals;

pub use accelrig_core::{Context, Observer, PhaseLength};
pub use accelrig_feeds::{Error, Fault, Result};
pub use accelrig_report::{Report, View};
#[doc(hidden)]
pub use process::main;

/// What the jobs are asked to do. Start from `new` or `default`, and set fields: later releases add more.
pub mod options {
    pub use accelrig_accuracy::compare::{Gate, Marks};
    pub use accelrig_accuracy::options::{CompareOptions, DumpOptions, FixOptions};
    pub use accelrig_bench::gate::{GateOptions, Slo};
    pub use accelrig_bench::jobs::ProfileOptions;
    pub use accelrig_bench::load::{ArrivalOptions, TimeFormat};
    pub use accelrig_bench::measure::Feeding;
    pub use accelrig_bench::options::{
        BatchOptions, BenchOptions, CapacityOptions, MeasureOptions, RequestOptions, RunOptions,
        VerifyOptions,
    };
    pub use accelrig_core::DeviceOptions;
    pub use accelrig_core::document::ResultFiles;
    pub use accelrig_core::inputs::{ImageOptions, InputOptions, LabelOrder, ShapeOptions};
    pub use accelrig_core::metrics::RuleOptions;
}

/// What the jobs return. The fields are the keys of the JSON; later releases add more.
pub mod results {
    pub use accelrig_accuracy::compare::{
        Comparison, Culprit, CulpritKind, Effect, NodeRemark, OutputSummary, Row, SideInfo, Status, Verdict,
    };
    pub use accelrig_accuracy::dump::DumpReport;
    pub use accelrig_accuracy::dump::manifest::Manifest;
    pub use accelrig_accuracy::fix::{
        Figures, FixReport, FrontierPoint, Kept, Limits, Mending, Method, Remedy,
    };
    pub use accelrig_accuracy::jobs::CompareReport;
    pub use accelrig_bench::capacity::{Agreement, Cause, Fleet, Stalls};
    pub use accelrig_bench::gate::{BaselineVerdict, SloVerdict};
    pub use accelrig_bench::jobs::{Answer, Candidate, CapacityReport, ProbeRow, Tuning, WorkloadAnswer};
    pub use accelrig_bench::profile::{
        GroupChange, Operator, Peak, ProfileBaseline, ProfileMethod, ProfileReport, Total,
    };
    pub use accelrig_bench::result::{
        Accuracy, BatchingSummary, BenchReport, Checks, Latency, OpenLoop, Setup, Sharing, Startup,
        Steadiness, Throughput, Times,
    };
    pub use accelrig_bench::verify::Check;
    pub use accelrig_core::document::{Execution, ModelId, Versions};
    pub use accelrig_core::metrics::{Metrics, Rule};
}

/// Tensors, and the files that hold them.
pub use accelrig_feeds as feeds;
/// Devices. Implement [`Backend`](devices::Backend), and [`register`](devices::register) it for every job to use.
pub use accelrig_ffi as devices;

/// The parsers that the fuzz targets drive.
#[doc(hidden)]
pub mod parsers {
    pub use crate::cli::parse as command_line;
    pub use crate::debugger::{Boundary, Updates};
    pub use crate::shell::{parse_line as shell_line, read_results as shell_results};
}

/// Runs a command line of `accelrig` in this process, prints as the command does, and returns its exit code.
/// The first argument is the program's name. Signals and panics are left alone.
pub fn run(arguments: impl IntoIterator<Item = impl Into<std::ffi::OsString>>) -> u8 {
    process::run(
        None,
        arguments.into_iter().map(Into::into).collect(),
        &Default::default(),
        Context::default(),
    ) as u8
}
