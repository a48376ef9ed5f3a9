//! Runs a job and saves its result. The result outlives a failed device or a full disk, so that it can be shown.

use accelrig_accuracy::fix::FixReport;
use accelrig_accuracy::jobs::CompareReport;
use accelrig_accuracy::options::{CompareOptions, FixOptions};
use accelrig_bench::jobs::{BenchOutcome, CapacityOutcome, CapacityReport, ProfileOptions};
use accelrig_bench::measure::Ending;
use accelrig_bench::options::{BenchOptions, CapacityOptions, RunOptions};
use accelrig_bench::profile::ProfileReport;
use accelrig_bench::result::BenchReport;
use accelrig_core::Context;
use accelrig_core::document::ResultFiles;
use accelrig_feeds::Result;
use accelrig_report::csv::{save_csv, save_profile_csv};
use accelrig_report::hlog::save_hlog;
use accelrig_report::trace::{save_profile_trace, save_request_trace};
use accelrig_report::{Report, View};

use super::time_and_error;

pub struct Finished<T> {
    pub report: Report<T>,
    pub ending: Ending,
    /// Every file is attempted, so that one failing loses no other.
    pub saved: Result<()>,
}

impl<T: View> Finished<T> {
    /// For a job that ran to its end.
    pub fn new(result: T, files: &ResultFiles, context: &Context) -> Self {
        let report = Report::new(result, context);
        Self { saved: report.save(files), report, ending: Ending::Complete }
    }

    pub fn into_report(self) -> Result<Report<T>> {
        match self.ending {
            Ending::RequestFailed(error) | Ending::Aborted(error) => Err(error),
            Ending::Complete | Ending::Interrupted => self.saved.map(|()| self.report),
        }
    }
}

pub fn bench(options: &BenchOptions, context: &Context) -> Result<Finished<BenchReport>> {
    accelrig_bench::jobs::bench(options, context).map(|outcome| save_bench(outcome, context))
}

pub fn run(options: &RunOptions, context: &Context) -> Result<Finished<BenchReport>> {
    accelrig_bench::jobs::run(options, context).map(|outcome| save_bench(outcome, context))
}

fn save_bench(outcome: BenchOutcome, context: &Context) -> Finished<BenchReport> {
    let Finished { report, saved, .. } = Finished::new(outcome.report, &outcome.saved, context);
    let logged = outcome.hlog.map_or(Ok(()), |path| save_hlog(&path, &outcome.measurements));
    let traced = outcome.trace.map_or(Ok(()), |path| save_request_trace(&path, &outcome.measurements));
    Finished { report, ending: outcome.ending, saved: saved.and(logged).and(traced) }
}

pub fn capacity(options: &CapacityOptions, context: &Context) -> Result<Finished<CapacityReport>> {
    let CapacityOutcome { report, ending } = accelrig_bench::jobs::capacity(options, context)?;
    Ok(Finished { ending, ..Finished::new(report, &options.saved, context) })
}

pub fn compare(options: &CompareOptions, context: &Context) -> Result<Finished<CompareReport>> {
    let finished =
        Finished::new(accelrig_accuracy::jobs::compare(options, context)?, &options.saved, context);
    let table = options.csv.as_ref().map_or(Ok(()), |path| save_csv(path, &finished.report));
    Ok(Finished { saved: finished.saved.and(table), ..finished })
}

pub fn fix(options: &FixOptions, context: &Context) -> Result<Finished<FixReport>> {
    let report = accelrig_accuracy::jobs::fix(options, &|| time_and_error::costs(options, context), context)?;
    let ending = if report.mending.complete { Ending::Complete } else { Ending::Interrupted };
    Ok(Finished { ending, ..Finished::new(report, &options.saved, context) })
}

pub fn profile(options: &ProfileOptions, context: &Context) -> Result<Finished<ProfileReport>> {
    let mut report = accelrig_bench::jobs::profile(options, context)?;
    if options.check {
        time_and_error::add_errors(&mut report, options, context)?;
    }
    let finished = Finished::new(report, &options.saved, context);
    let table = options.csv.as_ref().map_or(Ok(()), |path| save_profile_csv(path, &finished.report));
    let trace = options.trace.as_ref().map_or(Ok(()), |path| save_profile_trace(path, &finished.report));
    Ok(Finished { saved: finished.saved.and(table).and(trace), ..finished })
}
