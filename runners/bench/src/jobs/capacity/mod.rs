//! A capacity search: calibrates every setting, simulates them, and confirms a rate on the best.

mod answer;
mod report;
mod shapes;
mod sweep;

use std::time::Duration;

use accelrig_core::document::{Execution, Versions};
use accelrig_core::inputs::files_named;
use accelrig_core::model::ModelFile;
use accelrig_core::trust::NamedFiles;
use accelrig_core::{Context, outputs, warnings};
use accelrig_feeds::{Error, Result};

use super::prepared::ModelUnderTest;
use super::verifying;
use crate::capacity::now_s;
use crate::load::{Arrivals, Load};
use crate::measure::Ending;
use crate::options::CapacityOptions;
use crate::ranks::Rank;
pub use report::{Answer, Candidate, CapacityReport, ProbeRow, Tuning, WorkloadAnswer};
use sweep::Sweep;

/// The result exists even if the search was cut short.
pub struct CapacityOutcome {
    pub report: CapacityReport,
    pub ending: Ending,
}

pub fn capacity(options: &CapacityOptions, context: &Context) -> Result<CapacityOutcome> {
    options.check()?;
    let reference = options.verify.iter().flat_map(|verify| &verify.reference);
    let files =
        NamedFiles::default().models(options.model.iter().chain(reference)).data(&options.arrivals.source);
    let files = files.data(files_named(&options.feed)).data(files_named(&options.inputs.input_data));
    context.with_limits(options.request.limits(&options.devices)).job(&files, |context| run(options, context))
}

fn run(options: &CapacityOptions, context: &Context) -> Result<CapacityOutcome> {
    let (began_s, verify) = (now_s(), options.verify.as_ref());
    if Rank::of_this_process()?.is_some_and(|rank| rank.size > 1) {
        return Err(Error::input("capacity measures one device; run it without mpirun or srun"));
    }
    // A probe that is far behind has shown all it can, and must not eat the budget.
    let patience = Duration::from_nanos(options.slo.limit_ns.saturating_mul(10)).min(options.budget / 4);
    let load = Load {
        patience: Some(patience.max(Duration::from_millis(500))),
        ..Load::new(Arrivals::open(&options.arrivals, context)?, 1.0, options.inputs.seed)
    };
    let devices = &options.devices;
    let model = ModelFile::open_on(&options.model, &devices[0], context)?.fitted_to(devices);
    let device = devices[0].or(model.default_device())?;
    refuse_simulated(&device, devices[0].capabilities(&device).simulated)?;
    let named = files_named(&[&options.feed[..], &options.inputs.input_data].concat());
    let others = options
        .arrivals
        .source
        .iter()
        .chain(verify.and_then(|verify| verify.reference.as_ref()))
        .cloned()
        .collect();
    outputs::check(
        options.saved.paths(),
        &[options.model.clone(), model.side_files(), named, others].concat(),
        context,
    )?;
    let (under_test, reference) =
        (ModelUnderTest::of(&model, context)?, verifying::reference(&model, verify, context)?);
    let workloads = shapes::workloads(options, &model, &under_test, context)?;
    drop(model);

    let mut sweep = Sweep {
        report: empty_report(options, &under_test, &load),
        options,
        context,
        load,
        reference,
        verifiers: Vec::new(),
    };
    context.observer().measuring_begins();
    let (mut left, mut answers) = (workloads.len(), Vec::new());
    let outcome = workloads.into_iter().try_for_each(|workload| {
        let seconds = (began_s + options.budget.as_secs_f64() - now_s()) / left as f64;
        let (first, answer) = (sweep.report.probes.len(), sweep.run(workload.shapes, now_s() + seconds));
        let probes = sweep.report.probes[first..].to_vec();
        let outcome = answer.as_ref().map(drop).map_err(Error::clone);
        answers.push((WorkloadAnswer { dims: workload.dims, answer: answer.unwrap_or_default() }, probes));
        left -= 1;
        outcome
    });
    conclude(sweep, answers, outcome, began_s)
}

fn refuse_simulated(device: impl std::fmt::Display, is_simulated: bool) -> Result<()> {
    let cause = format!("{device} is simulated here, and a simulator's times cannot size a fleet");
    if is_simulated { Err(Error::input(cause).advice("run capacity on the hardware")) } else { Ok(()) }
}

fn empty_report(options: &CapacityOptions, under_test: &ModelUnderTest, load: &Load) -> CapacityReport {
    CapacityReport {
        versions: Versions::with_runtime(""),
        model: under_test.id.clone(),
        seed: options.inputs.seed,
        device: String::new(),
        precision: String::new(),
        execution: Execution::default(),
        arrivals: load.arrivals.name().into(),
        max_batch_delay_ns: options.batching.max_batch_delay.map(|delay| delay.as_nanos() as u64),
        slo: options.slo,
        answer: Answer::default(),
        workloads: Vec::new(),
        demand: options.demand,
        headroom: options.headroom,
        price_per_hour: options.price_per_hour,
        settings: Vec::new(),
        frontier: Vec::new(),
        probes: Vec::new(),
        model_loads: 0,
        budget_s: options.budget.as_secs_f64(),
        elapsed_s: 0.0,
        complete: false,
        verify: None,
        warnings: Vec::new(),
    }
}

/// `answers` has each workload's probes too.
fn conclude(
    sweep: Sweep,
    answers: Vec<(WorkloadAnswer, Vec<ProbeRow>)>,
    outcome: Result<()>,
    began_s: f64,
) -> Result<CapacityOutcome> {
    let Sweep { options, context, verifiers, mut report, .. } = sweep;
    if report.model_loads == 0 {
        outcome.clone()?;
    }
    let rate = |it: &WorkloadAnswer| it.answer.max_rate.unwrap_or(0.0);
    if let Some((lowest, probes)) = answers.iter().min_by(|a, b| rate(&a.0).total_cmp(&rate(&b.0))) {
        report.answer = lowest.answer.clone();
        report.set_frontier(probes.clone());
    }
    report.workloads = answers.into_iter().map(|it| it.0).filter(|it| !it.dims.is_empty()).collect();
    let verdict =
        |verifier| Some(verifying::verdict(verifier, options.verify.as_ref()?, &mut report.warnings));
    report.verify = verifiers.iter().map(|it| &**it).filter_map(verdict).reduce(|mut all, check| {
        all.add(&check);
        all
    });
    let (ending, reason) = match (context.watchdog().take_failure(), outcome) {
        (None, Ok(())) => (Ending::Complete, None),
        _ if context.is_cancelled() => (Ending::Interrupted, Some("the search was interrupted")),
        // That is a failed check, not a failed device.
        (None, _) if verifiers.iter().any(|verifier| verifier.has_failed()) => {
            (Ending::Complete, Some("the device gave wrong outputs"))
        }
        (Some(error), _) | (_, Err(error)) => (Ending::Aborted(error), Some("the device failed")),
    };
    (report.complete, report.elapsed_s) = (reason.is_none(), now_s() - began_s);
    report.answer.reason = reason.map(str::to_owned).or(report.answer.reason.take());
    report.warnings = warnings::grouped([report.warnings, context.take_warnings()].concat());
    Ok(CapacityOutcome { report, ending })
}
