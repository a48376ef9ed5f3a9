//! A capacity search: explores every setting, then confirms a rate on the best.

mod explored;
mod report;
mod shapes;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use accelrig_core::document::{Execution, Versions};
use accelrig_core::inputs::files_named;
use accelrig_core::model::ModelFile;
use accelrig_core::trust::NamedFiles;
use accelrig_core::{Context, DeviceOptions, outputs, warnings};
use accelrig_feeds::{Error, Result};

use super::prepared::{ModelUnderTest, PreparedModel};
use super::verifying;
use crate::capacity::{DeviceBench, Search, now_s};
use crate::load::{Arrivals, Batching, Load};
use crate::measure::{Ending, Feeding, Harness, Limit, Plan, Samples};
use crate::options::CapacityOptions;
use crate::ranks::Rank;
use crate::verify::{Pool, Reference, Verifier};
use explored::Explored;
pub use report::{Candidate, CapacityReport, ProbeRow, Tuning};
use shapes::{Shape, shapes};

/// The part of the budget for exploring one setting, and for several. The rest confirms the best.
const EXPLORING: [f64; 2] = [0.1, 0.45];
/// The part of a setting's time that finds its peak.
const CALIBRATING: f64 = 0.2;

struct Sweep<'a> {
    options: &'a CapacityOptions,
    context: &'a Context,
    load: Load,
    reference: Option<Reference>,
    verifiers: Vec<Arc<Verifier>>,
    report: CapacityReport,
}

/// What it takes to load one setting.
struct Recipe<'a> {
    prepared: Rc<PreparedModel>,
    device: &'a DeviceOptions,
    samples: Arc<Samples>,
    pool: Option<Arc<Pool>>,
}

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
    let shapes = shapes(options, &model, &under_test, context)?;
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
    let outcome = sweep.run(shapes, began_s);
    sweep.conclude(outcome, began_s)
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
        max_batch_delay_ns: options.max_batch_delay.map(|delay| delay.as_nanos() as u64),
        slo: options.slo,
        max_rate: None,
        latency_ns: None,
        upper_bound_ns: None,
        reason: None,
        budget_needed_s: None,
        best: None,
        trace_replayed: None,
        capped_by_trace: false,
        demand: options.demand,
        headroom: options.headroom,
        devices_needed: None,
        price_per_hour: options.price_per_hour,
        cost_per_million_items: None,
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

/// The first of the most promising settings.
fn best_of(settings: &[(Explored, Recipe)]) -> usize {
    (0..settings.len()).fold(0, |best, at| if settings[at].0.beats(&settings[best].0) { at } else { best })
}

impl Sweep<'_> {
    /// Only the best setting so far stays loaded.
    fn run(&mut self, shapes: Vec<Shape>, began_s: f64) -> Result<()> {
        let (options, context, devices) = (self.options, self.context, &self.options.devices);
        let tunings: Vec<_> =
            options.streams.iter().flat_map(|&streams| devices.iter().map(move |it| (streams, it))).collect();
        let mut left = shapes.len() * tunings.len();
        let explored_by_s = began_s + self.report.budget_s * EXPLORING[usize::from(left > 1)];
        let (mut settings, mut loaded) = (Vec::new(), None);
        for Shape { dims, prepared, mut requests } in shapes {
            let most_slots = 2 * options.streams.iter().max().unwrap_or(&1);
            let pool = self
                .reference
                .clone()
                .map(|it| Pool::compute(it, &mut requests, most_slots, 0, context).map(Arc::new));
            let pool = pool.transpose()?;
            let samples =
                Arc::new(verifying::samples(requests, prepared.anchor, pool.as_deref(), u64::MAX, context)?);
            let prepared = Rc::new(prepared);
            for &(streams, device) in &tunings {
                let mut tuning =
                    Tuning { batch: prepared.setting.batch, streams, threads: None, dims: dims.clone() };
                let recipe = Recipe {
                    prepared: prepared.clone(),
                    device,
                    samples: samples.clone(),
                    pool: pool.clone(),
                };
                let mut bench = self.load(&recipe, &mut tuning)?;
                let explored = self.explore(tuning, &mut bench, (explored_by_s - now_s()) / left as f64)?;
                settings.push((explored, recipe));
                if best_of(&settings) == settings.len() - 1 {
                    loaded = Some(bench);
                }
                left -= 1;
            }
        }
        loaded.map_or(Ok(()), |bench| self.confirm_best(&mut settings, bench, began_s + self.report.budget_s))
    }

    /// `bench` is that of the best setting. One that proves hopeless gives way to the next.
    fn confirm_best(
        &mut self,
        settings: &mut [(Explored, Recipe)],
        mut bench: DeviceBench,
        until_s: f64,
    ) -> Result<()> {
        let mut at = best_of(settings);
        while !self.confirm(&mut settings[at].0, &mut bench, until_s)? {
            let next = best_of(settings);
            let (failed, other) = (&settings[at].0, &settings[next].0);
            if !failed.search.is_hopeless() || other.search.is_hopeless() {
                failed.explain(&mut self.report);
                break;
            } else if now_s() >= until_s {
                failed.explain(&mut self.report);
                self.report
                    .warnings
                    .push(format!("there was no time to confirm {}; raise --budget", other.tuning));
                break;
            }
            self.report
                .warnings
                .push(format!("{} was given up, since it cannot hold the limit", failed.tuning));
            drop(bench);
            let (explored, recipe) = &mut settings[next];
            (at, bench) = (next, self.load(recipe, &mut explored.tuning)?);
        }
        Ok(())
    }

    fn load(&mut self, recipe: &Recipe, tuning: &mut Tuning) -> Result<DeviceBench> {
        let Recipe { prepared, device, samples, pool } = recipe;
        let (options, context, report) = (self.options, self.context, &mut self.report);
        // A batch stays open until a stream is free for it.
        let inflight = if options.max_batch_delay.is_some() { tuning.streams } else { 2 * tuning.streams };
        let warmup = options.request.warmup_for(tuning.streams);
        let mut plan = Plan::new(
            Feeding::Callbacks,
            Limit::Requests(0),
            warmup,
            inflight,
            context.watchdog().limits().request().time,
        );
        let (device, mut setting) = prepared.load(device, tuning.streams, &plan)?;
        refuse_simulated(&device.info().name, device.info().simulated)?;
        plan.verifier = pool
            .as_ref()
            .zip(options.verify.as_ref())
            .map(|(pool, verify)| verifying::verifier(pool, &*device, &mut setting, verify, inflight));
        self.verifiers.extend(plan.verifier.clone());

        let info = device.info();
        (report.device, report.precision) = (info.name.clone(), info.precision.to_string());
        (report.versions, tuning.threads) = (Versions::with_runtime(&info.runtime), info.threads);
        match report.model_loads {
            0 => report.execution = Execution::of(info),
            _ => report.execution.add(&Execution::of(info)),
        }
        report.model_loads += 1;
        for warning in setting.warnings.iter().chain(&info.warnings) {
            if !report.warnings.contains(warning) {
                report.warnings.push(warning.clone());
            }
        }
        let harness = Harness::warm_up(device, samples.clone(), &plan, context)?;
        Ok(DeviceBench { harness, plan, limit_ns: options.slo.limit_ns })
    }

    fn explore(&mut self, tuning: Tuning, bench: &mut DeviceBench, seconds: f64) -> Result<Explored> {
        self.context.note(format!("exploring {tuning}"));
        let (report, until_s) = (&mut self.report, now_s() + seconds);
        let batching =
            report.max_batch_delay_ns.map(|delay_ns| Batching { size: tuning.batch as usize, delay_ns });
        let load = Load { batching, ..self.load.clone() };
        let (calibration, items_per_arrival) =
            bench.calibrate((CALIBRATING * seconds).min(5.0), tuning.streams, &load)?;
        let mut search = Search::new(report.slo, calibration, load);
        let outcome = search.explore(bench, until_s);
        if outcome.is_ok() && search.probes.is_empty() && !search.is_hopeless() {
            report.warnings.push(format!("there was no time to explore {tuning}; raise --budget"));
        }
        let explored = Explored { tuning, search, calibration, items_per_arrival };
        report.settings.push(explored.candidate());
        report.probes.extend(explored.rows(0));
        outcome.map(|()| explored)
    }

    /// Whether a rate was confirmed.
    fn confirm(&mut self, best: &mut Explored, bench: &mut DeviceBench, until_s: f64) -> Result<bool> {
        let (report, earlier) = (&mut self.report, best.search.probes.len());
        if !best.search.is_hopeless() {
            self.context.note(format!("confirming {} on fresh seeds", best.tuning));
        }
        let outcome = best.search.confirm(bench, until_s);
        report.probes.extend(best.rows(earlier));
        report.trace_replayed = best.search.share_replayed();
        Ok(outcome?.map(|confirmed| best.answer(confirmed, report)).is_some())
    }

    fn conclude(self, outcome: Result<()>, began_s: f64) -> Result<CapacityOutcome> {
        let Self { options, context, verifiers, mut report, .. } = self;
        if report.model_loads == 0 {
            outcome.clone()?;
        }
        let verdict = |verifier: &Arc<Verifier>| {
            Some(verifying::verdict(verifier, options.verify.as_ref()?, &mut report.warnings))
        };
        report.verify = verifiers.iter().filter_map(verdict).reduce(|mut all, check| {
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
        report.reason = reason.map(str::to_owned).or(report.reason.take());
        report.warnings = warnings::grouped([report.warnings, context.take_warnings()].concat());
        report.conclude();
        Ok(CapacityOutcome { report, ending })
    }
}
