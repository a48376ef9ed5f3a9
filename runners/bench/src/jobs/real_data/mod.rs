//! A run: every sample of a feed through the queues, and the outputs to a file.

mod check;
mod collector;
mod expected;
mod scorer;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use accelrig_core::inputs::{Labels, MissingInput, Requests, files_named};
use accelrig_core::model::is_model_part;
use accelrig_core::sync::lock;
use accelrig_core::trust::{NamedFiles, Role};
use accelrig_core::{Context, sdk_feeds};
use accelrig_feeds::{Error, FeedWriter, Result, StagedFolder};
use accelrig_ffi::{Device, Slot};

use super::assignment::{Assignment, BenchOutcome, cut_short, open_model, plan};
use super::prepared::PreparedModel;
use crate::measure::{Feeding, Harness, Limit, Measurement, Plan, Samples};
use crate::options::RunOptions;
use crate::ranks::{self, Share, Written};
use crate::result::{self, BenchReport, FeedShare, RunInfo};
use crate::verify::Spool;
use check::Checker;
use collector::{Collector, batch_axes};
use scorer::Scorer;

/// The share of its time that a device may wait for samples without a warning.
const MOST_IDLE: f64 = 0.2;

/// One device, with its stretch of the feed.
struct DeviceRun {
    device: Arc<dyn Device>,
    setting: RunInfo,
    plan: Plan,
    first: u64,
    samples: Arc<Samples>,
    collector: Arc<Mutex<Collector>>,
}

pub fn run(options: &RunOptions, context: &Context) -> Result<BenchOutcome> {
    options.measure.check().and(options.rule.check())?;
    let files = NamedFiles::default().models([&options.model]).with(Role::ModelOrData, &options.feeds);
    let files = files.models(&options.reference).data(&options.labels).data(files_named(&options.feeds));
    context
        .with_limits(options.measure.limits())
        .job(&files.data(files_named(&options.measure.inputs.input_data)), |context| {
            run_feed(options, context)
        })
}

fn run_feed(options: &RunOptions, context: &Context) -> Result<BenchOutcome> {
    let (parts, feeds): (Vec<_>, Vec<_>) =
        options.feeds.iter().cloned().partition(|it| is_model_part(it.as_ref()));
    let model_files: Vec<_> =
        [options.model.clone()].into_iter().chain(parts.into_iter().map(PathBuf::from)).collect();
    let model = open_model(&model_files, &options.measure, context)?;
    let others = options.labels.iter().chain(&options.reference).cloned().collect();
    let inputs = [model_files, model.side_files(), files_named(&feeds), others];
    let assignment =
        Assignment::new(&options.measure, [options.output.as_ref(), None], inputs.concat(), context)?;

    let open_feed = |_| Requests::new(&model, &options.measure.inputs, &feeds, MissingInput::Refuse, context);
    let readers = assignment.devices.iter().map(open_feed).collect::<Result<Vec<_>>>()?;
    let requests = &readers[0];
    let shares = Share::of_each(assignment.rank.as_ref(), assignment.devices.len());
    let count = count(options, requests, shares[0])?;
    let named = requests.samples().map(|it| &**it);
    let labels = options.labels.as_ref().or(named.and_then(|it| it.classes.as_ref()));
    let labels = labels.map(|path| Labels::read(path, options.feed_order, named, context).map(Arc::new));
    // Class folders are labels even unasked, as far as they fit.
    let labels = labels.filter(|it| it.is_ok() || options.labels.is_some()).transpose()?;
    let checker = options
        .check
        .then(|| Checker::new(&model, options.reference.as_deref(), requests, context))
        .transpose()?;
    let names: Vec<_> = model.runnable.outputs.iter().map(|output| output.name.clone()).collect();
    let mut writer = assignment.output.as_ref().map(|path| FeedWriter::create(path, &names)).transpose()?;
    let folder = assignment.folder.as_deref().map(StagedFolder::create).transpose()?;
    let batch_axes = batch_axes(&model, requests);
    let prepared = PreparedModel::new(model, requests, &options.measure, context)?;
    prepared.announce();

    let mut runs = Vec::new();
    for ((device, share), requests) in assignment.devices.iter().zip(shares).zip(readers) {
        let own = share.of(count);
        let plan = plan(&options.measure, Feeding::Queues, Limit::Requests(own.end - own.start));
        let (device, setting) = prepared.load(device, options.measure.streams, &plan)?;
        let score = |labels| {
            Scorer::new(labels, &requests, prepared.anchor, (own.start, count), &prepared.runnable.outputs)
        };
        let must_keep = options.check || options.output.is_some() && writer.is_none();
        let mut collector = Collector::new(names.clone(), batch_axes.clone(), &requests, &own);
        collector.scorer =
            labels.clone().map(score).filter(|it| it.is_ok() || options.labels.is_some()).transpose()?;
        collector.scorer.iter_mut().for_each(|it| it.is_asked_for = options.labels.is_some());
        let beside = assignment.output.as_deref().or(folder.as_ref().map(StagedFolder::path));
        collector.spool = must_keep.then(|| Spool::new(beside)).transpose()?;
        collector.evidence.set_device(device.info());
        collector.precision = Some(device.info().precision);
        collector.writer = writer.take();
        runs.push(DeviceRun {
            device,
            setting,
            plan,
            first: own.start,
            samples: Arc::new(Samples::streamed(requests, prepared.anchor, own.start)),
            collector: Arc::new(Mutex::new(collector)),
        });
    }
    let mut measurements = measure(&runs, context)?;
    let mut reports: Vec<_> = runs
        .iter()
        .zip(&mut measurements)
        .map(|(run, measured)| run.report(&prepared, measured, context))
        .collect();
    reports[0].sharing.feed_share =
        assignment.rank.as_ref().map(|_| FeedShare { first: runs[0].first, of: count });
    // Unloads the devices, before the reference takes their memory.
    let (collectors, samples): (Vec<_>, Vec<_>) =
        runs.into_iter().map(|run| (run.collector, run.samples)).unzip();

    if reports.iter().all(|report| report.throughput.complete) {
        let concluded = write(&collectors, &assignment, &names, &mut reports[0], context).and_then(|()| {
            if let Some(folder) = folder {
                collectors.iter().try_for_each(|it| lock(it).write_files(&folder, context))?;
                folder.commit()?;
            }
            let Some(checker) = &checker else { return Ok(()) };
            for ((collector, samples), report) in collectors.iter().zip(&samples).zip(&mut reports) {
                report.checks.check =
                    Some(checker.check(&mut lock(collector), &options.rule, samples, context)?);
            }
            Ok(())
        });
        if let Err(error) = concluded {
            cut_short(&mut reports[0], &mut measurements[0], error);
        }
    } else if let Some(path) = assignment.output.as_ref().or(assignment.folder.as_ref()) {
        context.note(format!("{} was not written, because the run did not finish", path.display()));
    }
    Ok(assignment.conclude(result::merge(reports), measurements, context))
}

/// All devices are warm before any is measured.
fn measure(runs: &[DeviceRun], context: &Context) -> Result<Vec<Measurement>> {
    context.observer().measuring_begins();
    let warm = |run: &DeviceRun| {
        let harness = Harness::warm_up(run.device.clone(), run.samples.clone(), &run.plan, context)?;
        run.samples.rewind().map(|()| harness)
    };
    let harnesses = runs.iter().map(warm).collect::<Result<Vec<_>>>()?;
    ranks::at_once(harnesses.into_iter().zip(runs), |(mut harness, run)| {
        let collector = run.collector.clone();
        harness.measure(&run.plan, Some(Box::new(move |slot: &Slot| lock(&collector).accept(slot))))
    })
}

impl DeviceRun {
    fn report(&self, prepared: &PreparedModel, measured: &mut Measurement, context: &Context) -> BenchReport {
        let mut report = prepared.report(self.setting.clone(), &*self.device, &self.plan, measured);
        let collector = lock(&self.collector);
        report.warnings.extend(collector.warnings(prepared, context));
        report.checks.accuracy = collector.scorer.as_ref().and_then(Scorer::result);
        if let Some(misfit) =
            collector.scorer.as_ref().filter(|it| !it.is_asked_for).and_then(|it| it.misfit.as_ref())
        {
            context.note(format!("the class folders are not used as labels: {misfit}"));
        }
        let idle =
            report.latency.overhead_ns / (report.latency.overhead_ns + report.histograms.service.mean());
        if collector.layout.samples.is_some() && idle > MOST_IDLE && report.throughput.elapsed_s > 0.1 {
            report.warnings.push(format!(
                "the device waited {:.0}% of the time for samples to be read, so the throughput is not its own; the service times are",
                idle * 100.0
            ));
        }
        report
    }
}

/// Writes the output feed. A rank, which has one device, also describes it in its result for `merge`.
fn write(
    collectors: &[Arc<Mutex<Collector>>],
    assignment: &Assignment,
    names: &[String],
    report: &mut BenchReport,
    context: &Context,
) -> Result<()> {
    let mut first = lock(&collectors[0]);
    let Some((mut writer, path)) = first.writer.take().zip(assignment.output.as_ref()) else { return Ok(()) };
    collectors[1..].iter().try_for_each(|later| lock(later).append_kept(&mut writer))?;
    sdk_feeds::finish(writer, path, &report.setup.device, context)?;
    // A stream cannot be read back, nor merged later.
    let rank = assignment.rank.as_ref().filter(|_| accelrig_feeds::Stream::at(path).is_none());
    report.sharing.output = rank.map(|_| Written::describe(path, names, &first.uniform)).transpose()?;
    Ok(())
}

/// The requests to run, over all devices or ranks.
fn count(options: &RunOptions, requests: &Requests, share: Share) -> Result<u64> {
    let (asked, source) = (options.requests, options.requests_source);
    if let Some((asked, held)) = asked.zip(requests.count()).filter(|(asked, held)| asked > held) {
        return Err(Error::input(format!("{source} asks for {asked} requests, but the feed holds {held}")));
    }
    match asked.or(requests.count()).unwrap_or(1) {
        count if count < share.count => Err(Error::input(format!(
            "{} devices or ranks cannot share {count} requests; use fewer",
            share.count
        ))),
        count => Ok(count),
    }
}
