//! The jobs. Each saves the files that its options name, and prints nothing.
//!
//! After [`Context::cancel`], a job that has begun to measure returns the figures so far, marked as not complete.
//! Any other fails with [`Fault::Cancelled`](crate::Fault::Cancelled).

pub(crate) mod finished;
mod time_and_error;

use std::ffi::OsString;

use accelrig_accuracy::dump::DumpReport;
use accelrig_accuracy::fix::FixReport;
use accelrig_accuracy::jobs::CompareReport;
use accelrig_accuracy::options::{CompareOptions, DumpOptions, FixOptions};
use accelrig_bench::jobs::{CapacityReport, ProfileOptions};
use accelrig_bench::measure::Feeding;
use accelrig_bench::options::{BenchOptions, CapacityOptions, RunOptions};
use accelrig_bench::profile::ProfileReport;
use accelrig_bench::result::BenchReport;
use accelrig_core::Context;
use accelrig_feeds::{Error, Result};
use accelrig_report::{Report, View};

use crate::cli::{self, Command, Parsed};

/// Measures throughput and latency, as `bench-callbacks` and `bench-queues` do.
pub fn bench(options: &BenchOptions, context: &Context) -> Result<Report<BenchReport>> {
    finished::bench(options, context)?.into_report()
}

/// Runs every sample of a feed, and saves, scores or checks the outputs, as `real-data` does.
pub fn run(options: &RunOptions, context: &Context) -> Result<Report<BenchReport>> {
    finished::run(options, context)?.into_report()
}

/// Finds the highest rate that holds a latency limit, and the devices that a demand needs.
pub fn capacity(options: &CapacityOptions, context: &Context) -> Result<Report<CapacityReport>> {
    finished::capacity(options, context)?.into_report()
}

/// Saves the output of every layer of a model in a new tree, as `offline-dump` does.
pub fn dump(options: &DumpOptions, context: &Context) -> Result<Report<DumpReport>> {
    Ok(Report::new(accelrig_accuracy::jobs::dump(options, context)?, context))
}

/// Compares two sets of results, or a device with the reference, and names the operators at fault.
pub fn compare(options: &CompareOptions, context: &Context) -> Result<Report<CompareReport>> {
    finished::compare(options, context)?.into_report()
}

/// Writes the cheapest model that meets a limit on the outputs.
pub fn fix(options: &FixOptions, context: &Context) -> Result<Report<FixReport>> {
    finished::fix(options, context)?.into_report()
}

/// Finds where the time of a request goes, node by node.
pub fn profile(options: &ProfileOptions, context: &Context) -> Result<Report<ProfileReport>> {
    finished::profile(options, context)?.into_report()
}

/// Runs the job of a command line of `accelrig`, without the program's name. Python's keyword arguments are the
/// flags, and come this way so that each is declared and checked once.
#[doc(hidden)]
pub fn from_flags(arguments: Vec<OsString>, context: &Context) -> Result<Report<Box<dyn View>>> {
    let arguments = [vec!["accelrig".into()], arguments].concat();
    let context = context.clone().with_command(cli::as_recorded(&arguments));
    let no_job = || Error::input("that command line is not one of the jobs");
    let Parsed::Invocation(invocation) = cli::parse(None, arguments)? else { return Err(no_job()) };
    let context = &context.with_sha256(invocation.checksums);
    match invocation.command {
        Command::BenchCallbacks(args) => bench(&args.options(Feeding::Callbacks), context).map(Report::boxed),
        Command::BenchQueues(args) => bench(&args.options(Feeding::Queues), context).map(Report::boxed),
        Command::RealData(args) => run(&args.options(), context).map(Report::boxed),
        Command::Capacity(args) => capacity(&args.options(), context).map(Report::boxed),
        Command::OfflineDump(args) => dump(&args.options(), context).map(Report::boxed),
        Command::Compare(args) => compare(&args.options()?, context).map(Report::boxed),
        Command::Fix(args) => fix(&args.options(), context).map(Report::boxed),
        Command::Profile(args) => profile(&args.options(), context).map(Report::boxed),
        _ => Err(no_job()),
    }
}
