//! A benchmark, on one device or on several at once.

use std::sync::Arc;
use std::time::Duration;

use accelrig_core::Context;
use accelrig_core::inputs::{MissingInput, Requests, files_named};
use accelrig_core::trust::NamedFiles;
use accelrig_feeds::{Error, Result};
use accelrig_ffi::Device;

use super::assignment::{Assignment, BenchOutcome, open_model, plan};
use super::batching;
use super::prepared::PreparedModel;
use super::verifying::{reference, samples, verdict, verifier};
use crate::gate::Gates;
use crate::load::{Arrivals, Batching, Load};
use crate::measure::{Harness, Limit, Measurement, Plan, Samples};
use crate::options::{BenchOptions, VerifyOptions};
use crate::ranks::{self, Share};
use crate::result::{self, BenchReport, RunInfo};
use crate::verify::is_all_nan;

const DEFAULT_REQUESTS: u64 = 10;
const DEFAULT_WINDOW: Duration = Duration::from_secs(1);

/// One device, with its share of the work.
struct DeviceRun {
    device: Arc<dyn Device>,
    setting: RunInfo,
    plan: Plan,
}

pub fn bench(options: &BenchOptions, context: &Context) -> Result<BenchOutcome> {
    options.check()?;
    let reference = options.verify.iter().flat_map(|verify| &verify.reference);
    let data = options.arrivals.source.iter().chain(&options.gates.baseline);
    let files = NamedFiles::default().models(options.model.iter().chain(reference)).data(data);
    let files = files.data(files_named(&options.feed)).data(files_named(&options.measure.inputs.input_data));
    context.with_limits(options.measure.limits()).job(&files, |context| run(options, context))
}

fn run(options: &BenchOptions, context: &Context) -> Result<BenchOutcome> {
    let (load, verify) = (load(options, context)?, options.verify.as_ref());
    let mut whole = plan(&options.measure, options.feeding, limit(options, load.as_ref()));
    let gates = Gates::new(&options.gates)?;
    let model = open_model(&options.model, &options.measure, context)?;
    let others = options.arrivals.source.iter().chain(&options.gates.baseline);
    let others = others.chain(verify.and_then(|verify| verify.reference.as_ref())).cloned();
    let inputs = [options.model.clone(), model.side_files(), files_named(&options.feed), others.collect()];
    let assignment =
        Assignment::new(&options.measure, [None, options.trace.as_ref()], inputs.concat(), context)?;
    let if_missing = if options.feed.is_empty() { MissingInput::Random } else { MissingInput::Refuse };
    let mut requests = Requests::new(&model, &options.measure.inputs, &options.feed, if_missing, context)?;
    requests.warn_of_steering(&model, context);
    let reference = reference(&model, verify, context)?;
    let mut prepared = PreparedModel::new(model, &requests, &options.measure, context)?;
    let batches = batching::workload(
        &options.batching,
        (&mut prepared, &mut requests),
        &assignment.devices,
        verify.is_some(),
        context,
    )?;
    prepared.announce();
    let batching = prepared
        .setting
        .batching
        .as_ref()
        .map(|it| Batching { size: prepared.setting.batch as usize, delay_ns: it.max_delay_ns });
    if batching.is_some_and(|it| it.size == 1) {
        context.warn("the batch is 1, so --max-batch-delay has nothing to put together; set it with --dim or --input_shape");
    }
    if batching.is_some() && load.is_some() {
        // A batch stays open until a stream is free for it.
        whole.inflight = options.measure.inflight.unwrap_or(options.measure.streams);
    }
    let shares = Share::of_each(assignment.rank.as_ref(), assignment.devices.len());
    let fewest = if let Limit::Requests(count) = whole.limit { count / shares[0].count } else { 0 };
    let most = if let Limit::Requests(count) = whole.limit { count } else { u64::MAX };
    let (samples, pool) =
        samples((requests, batches), &prepared, reference, (whole.inflight, [fewest, most]), context)?;

    let mut runs = Vec::new();
    for (device, share) in assignment.devices.iter().zip(shares) {
        let (device, mut setting) = prepared.load(device, options.measure.streams, &whole)?;
        let plan = Plan {
            limit: match whole.limit {
                Limit::Requests(count) => {
                    Limit::Requests((share.of(count).end - share.of(count).start).max(1))
                }
                time => time,
            },
            load: load.clone().map(|load| Load { share, batching, ..load }),
            verifier: pool
                .as_ref()
                .zip(verify)
                .map(|(pool, verify)| verifier(pool, &*device, &mut setting, verify, whole.inflight)),
            keep_requests: options.trace.is_some(),
            ..whole.clone()
        };
        runs.push(DeviceRun { device, setting, plan });
    }

    let (mut reports, mut measurements) = (Vec::new(), Vec::new());
    for (run, (harness, mut measurement)) in
        runs.iter().zip(measure(&runs, &samples, options.until_stable, context)?)
    {
        reports.push(run.report(&prepared, &harness, &mut measurement, verify));
        measurements.push(measurement);
    }
    let mut report = result::merge(reports);
    report.judge(&gates);
    Ok(assignment.conclude(report, measurements, context))
}

fn load(options: &BenchOptions, context: &Context) -> Result<Option<Load>> {
    let arrivals = Arrivals::open(&options.arrivals, context)?;
    match options.rate.or(arrivals.trace().map(|trace| trace.rate())) {
        None if options.arrivals.source.is_some() => {
            Err(Error::input(format!("--arrivals {} needs --rate", arrivals.name())))
        }
        rate => Ok(rate.map(|rate| Load::new(arrivals, rate, options.measure.inputs.seed))),
    }
}

fn limit(options: &BenchOptions, load: Option<&Load>) -> Limit {
    if let Some(time) = options.duration {
        return Limit::Time(time);
    }
    let traced = load.and_then(|load| load.arrivals.trace()).map(|trace| trace.arrivals());
    match options.requests.or(traced) {
        None if options.until_stable => Limit::Time(DEFAULT_WINDOW),
        count => Limit::Requests(count.unwrap_or(DEFAULT_REQUESTS)),
    }
}

/// All devices are warm before any is measured.
fn measure(
    runs: &[DeviceRun],
    samples: &Arc<Samples>,
    until_stable: bool,
    context: &Context,
) -> Result<Vec<(Harness, Measurement)>> {
    context.observer().measuring_begins();
    let warm = |run: &DeviceRun| Harness::warm_up(run.device.clone(), samples.clone(), &run.plan, context);
    let harnesses = runs.iter().map(warm).collect::<Result<Vec<_>>>()?;
    ranks::at_once(harnesses.into_iter().zip(runs), |(mut harness, DeviceRun { plan, .. })| {
        let measurement =
            if until_stable { harness.measure_until_stable(plan) } else { harness.measure(plan, None) };
        (harness, measurement)
    })
}

impl DeviceRun {
    fn report(
        &self,
        prepared: &PreparedModel,
        harness: &Harness,
        measurement: &mut Measurement,
        verify: Option<&VerifyOptions>,
    ) -> BenchReport {
        let mut report = prepared.report(self.setting.clone(), &*self.device, &self.plan, measurement);
        // Looking at every output would be part of the measurement, so only each slot's last is checked.
        let all_nan =
            |output: usize| harness.used_slots().filter(|it| is_all_nan(&it.outputs[output])).count() as u64;
        let counts = (0..prepared.runnable.outputs.len()).map(all_nan);
        report.warnings.extend(prepared.nan_warnings(counts, harness.used_slots().count() as u64));
        report.checks.verify = self
            .plan
            .verifier
            .as_ref()
            .zip(verify)
            .map(|(verifier, verify)| verdict(verifier, verify, &mut report.warnings));
        report
    }
}
