//! capacity: explores every setting, then confirms a rate on the best.

use std::sync::Arc;
use std::time::Duration;

use accelrig_feeds::{Error, Result};

use super::session::{Shaped, Subject};
use super::{bench, outputs};
use crate::capacity::{Calibration, DeviceBench, Probe, Search, now_s};
use crate::cli::{CapacityArgs, InputArgs, ShapeArgs};
use crate::console;
use crate::inputs::{Requests, Unfed, files_named};
use crate::load::{Arrivals, Batching, Load};
use crate::measure::{Feeding, Limit, Plan, Rig, Samples};
use crate::model::ModelFile;
use crate::process::{self, Exit};
use crate::ranks::Rank;
use crate::report::units::{significant, time};
use crate::report::{self, Candidate, CapacityReport, ProbeRow, Tuning, Versions};
use crate::verify::{Pool, Reference, Verifier};

const MOST_SETTINGS: usize = 256;
/// The part of the budget for exploring one setting, and for several. The rest confirms the best.
const EXPLORING: [f64; 2] = [0.15, 0.45];
/// The part of a setting's time that finds its peak.
const CALIBRATING: f64 = 0.12;

/// One choice of `--dim`.
struct Shape {
    dims: Vec<String>,
    shaped: Shaped,
    requests: Requests,
}

/// A setting that has been explored, and is still loaded.
struct Explored {
    tuning: Tuning,
    bench: DeviceBench,
    search: Search,
    calibration: Calibration,
    items_per_arrival: f64,
}

struct Sweep<'a> {
    args: &'a CapacityArgs,
    load: Load,
    reference: Option<Reference>,
    verifiers: Vec<Arc<Verifier>>,
    report: CapacityReport,
}

pub fn run(args: &CapacityArgs) -> Result<Exit> {
    let began_s = now_s();
    if args.max_batch_delay.is_some_and(|delay| delay.as_nanos() as u64 >= args.slo.limit_ns) {
        return Err(Error::input("--max-batch-delay uses up the whole of --slo; make it shorter"));
    }
    if Rank::of_this_process()?.is_some_and(|rank| rank.size > 1) {
        return Err(Error::input("capacity measures one device; run it without mpirun or srun"));
    }
    let load = Load {
        patience: Some(
            Duration::from_nanos(args.slo.limit_ns.saturating_mul(10)).max(Duration::from_millis(500)),
        ),
        ..Load::new(Arrivals::open(args.arrivals.as_deref())?, 1.0, args.inputs.seed)
    };
    let model = ModelFile::open_on(&args.model, &args.device_with(None), args.timeout)?;
    let named = files_named(&[&args.feed[..], &args.inputs.input_data].concat());
    let others = args.arrivals.iter().chain(&args.verify.reference).cloned().collect();
    outputs::check(args.saved.paths(), &[args.model.clone(), model.side_files(), named, others].concat())?;
    let (subject, reference) = (Subject::of(&model)?, bench::reference(&model, &args.verify)?);
    let shapes = shapes(args, &model, &subject)?;
    drop(model);

    let mut sweep =
        Sweep { report: empty_report(args, &subject, &load), args, load, reference, verifiers: Vec::new() };
    process::catch_interrupts();
    let outcome = sweep.run(shapes, began_s);
    sweep.publish(outcome, began_s)
}

/// Every combination of the sizes that `--dim` lists.
fn shapes(args: &CapacityArgs, model: &ModelFile, subject: &Subject) -> Result<Vec<Shape>> {
    let flags = &args.inputs.shapes;
    let count = flags.dim.iter().map(|flag| flag.split(',').count()).fold(1, usize::saturating_mul);
    if count.saturating_mul(args.streams.len() * args.threads.len().max(1)) > MOST_SETTINGS {
        return Err(Error::input(format!(
            "--dim, --streams and --threads make more than {MOST_SETTINGS} settings"
        )));
    }
    let mut choices = vec![Vec::new()];
    for flag in &flags.dim {
        let (name, sizes) = flag.split_at(flag.rfind('=').map_or(0, |at| at + 1));
        let extend = |dims: &Vec<String>| {
            sizes
                .split(',')
                .map(|size| [&dims[..], &[format!("{name}{}", size.trim())]].concat())
                .collect::<Vec<_>>()
        };
        choices = choices.iter().flat_map(extend).collect();
    }
    let shape = |dims: Vec<String>| {
        let shapes = ShapeArgs { dim: dims.clone(), ..flags.clone() };
        let inputs = InputArgs { shapes, input_data: args.inputs.input_data.clone(), seed: args.inputs.seed };
        let unfed = if args.feed.is_empty() { Unfed::Random } else { Unfed::Refuse };
        let requests = Requests::new(model, &inputs, &args.feed, unfed)?;
        let shaped = subject.shaped(&requests, args.anchor.as_deref(), inputs.seed)?;
        match shaped.setting.batch {
            0 => Err(Error::input("a batch of 0 holds no items; give --dim a size of at least 1")),
            _ => Ok(Shape { dims, shaped, requests }),
        }
    };
    choices.into_iter().map(shape).collect()
}

fn empty_report(args: &CapacityArgs, subject: &Subject, load: &Load) -> CapacityReport {
    CapacityReport {
        versions: Versions::with_runtime(""),
        model: subject.id.clone(),
        seed: args.inputs.seed,
        device: String::new(),
        precision: String::new(),
        arrivals: load.arrivals.name(),
        max_batch_delay_ns: args.max_batch_delay.map(|delay| delay.as_nanos() as u64),
        slo: args.slo,
        max_rate: None,
        latency_ns: None,
        upper_bound_ns: None,
        reason: None,
        best: None,
        demand: args.demand,
        headroom: args.headroom,
        devices_needed: None,
        price_per_hour: args.price_per_hour,
        cost_per_million_items: None,
        settings: Vec::new(),
        frontier: Vec::new(),
        probes: Vec::new(),
        model_loads: 0,
        budget_s: args.budget.as_secs_f64(),
        elapsed_s: 0.0,
        complete: false,
        verify: None,
        warnings: Vec::new(),
    }
}

impl Sweep<'_> {
    /// Each setting is loaded once, and only the best so far stays loaded.
    fn run(&mut self, shapes: Vec<Shape>, began_s: f64) -> Result<()> {
        let args = self.args;
        let threads: Vec<_> =
            (0..args.threads.len().max(1)).map(|index| args.threads.get(index).copied()).collect();
        let tunings: Vec<_> =
            args.streams.iter().flat_map(|&it| threads.iter().map(move |&each| (it, each))).collect();
        let mut left = shapes.len() * tunings.len();
        let explored_by_s = began_s + self.report.budget_s * EXPLORING[usize::from(left > 1)];
        let mut best = None::<Explored>;
        for Shape { dims, shaped, mut requests } in shapes {
            let most_slots = 2 * args.streams.iter().max().unwrap_or(&1);
            let pool =
                self.reference.clone().map(|it| Pool::compute(it, &mut requests, most_slots).map(Arc::new));
            let pool = pool.transpose()?;
            let samples = Arc::new(bench::samples(requests, shaped.anchor, pool.as_deref(), u64::MAX)?);
            for &(streams, threads) in &tunings {
                let mut tuning = Tuning { batch: shaped.setting.batch, streams, threads, dims: dims.clone() };
                let bench = self.load(&shaped, &samples, pool.as_ref(), &mut tuning)?;
                let explored = self.explore(tuning, bench, (explored_by_s - now_s()) / left as f64)?;
                best = best.filter(|best| best.merit() >= explored.merit()).or(Some(explored));
                left -= 1;
            }
        }
        best.map_or(Ok(()), |best| self.confirm(best, began_s + self.report.budget_s))
    }

    fn load(
        &mut self,
        shaped: &Shaped,
        samples: &Arc<Samples>,
        pool: Option<&Arc<Pool>>,
        tuning: &mut Tuning,
    ) -> Result<DeviceBench> {
        let (args, report) = (self.args, &mut self.report);
        let batching =
            report.max_batch_delay_ns.map(|delay_ns| Batching { size: tuning.batch as usize, delay_ns });
        // A batch stays open until a stream is free for it.
        let inflight = if batching.is_some() { tuning.streams } else { 2 * tuning.streams };
        let warmup = args.warmup.unwrap_or(3 * tuning.streams as u64);
        let mut plan = Plan::new(Feeding::Callbacks, Limit::Requests(0), warmup, inflight, args.timeout);
        let (device, mut setting) = shaped.load(&args.device_with(tuning.threads), tuning.streams, &plan)?;
        plan.verifier =
            pool.map(|pool| bench::verifier(pool, &*device, &mut setting, &args.verify, inflight));
        self.verifiers.extend(plan.verifier.clone());

        let info = device.info();
        (report.device, report.precision) = (info.name.clone(), info.precision.to_string());
        (report.versions, tuning.threads) = (Versions::with_runtime(&info.runtime), info.threads);
        report.model_loads += 1;
        for warning in setting.warnings.iter().chain(&info.warnings) {
            if !report.warnings.contains(warning) {
                report.warnings.push(warning.clone());
            }
        }
        let rig = Rig::warm_up(device, samples.clone(), &plan)?;
        Ok(DeviceBench { rig, plan, load: Load { batching, ..self.load.clone() } })
    }

    fn explore(&mut self, tuning: Tuning, mut bench: DeviceBench, seconds: f64) -> Result<Explored> {
        console::note(format!("exploring {tuning}"));
        let until_s = now_s() + seconds;
        let (calibration, items) = bench.calibrate((CALIBRATING * seconds).min(5.0), tuning.streams)?;
        let items_per_arrival = if bench.load.batching.is_some() { 1.0 } else { items };
        let mut search = Search::new(self.args.slo, calibration);
        // A device that falls behind slowly breaks a limit only in a run many times that long.
        if self.report.settings.is_empty()
            && self.args.budget.as_nanos() < 100 * u128::from(self.args.slo.limit_ns)
        {
            let warning =
                "the budget is under 100 times the limit, so a growing backlog may not show; raise --budget";
            self.report.warnings.push(warning.into());
        }
        let outcome = search.explore(&mut bench, until_s);
        if outcome.is_ok() && search.probes.is_empty() && !search.is_hopeless() {
            self.report.warnings.push(format!("there was no time to explore {tuning}; raise --budget"));
        }
        self.report.settings.push(Candidate {
            tuning: tuning.clone(),
            peak_rate: calibration.peak_rate * items_per_arrival,
            service_ns: calibration.service_ns,
            estimated_rate: search.estimate().map(|rate| rate * items_per_arrival),
        });
        let explored = Explored { tuning, bench, search, calibration, items_per_arrival };
        self.report.probes.extend(explored.rows(0));
        outcome.map(|()| explored)
    }

    fn confirm(&mut self, mut best: Explored, until_s: f64) -> Result<()> {
        let (report, earlier) = (&mut self.report, best.search.probes.len());
        if !best.search.is_hopeless() {
            console::note(format!("confirming {} on fresh seeds", best.tuning));
        }
        let outcome = best.search.confirm(&mut best.bench, until_s);
        report.probes.extend(best.rows(earlier));
        match outcome? {
            Some(confirmed) => {
                (report.latency_ns, report.upper_bound_ns) =
                    (Some(confirmed.latency_ns), Some(confirmed.upper_bound_ns));
                (report.max_rate, report.best) =
                    (Some(confirmed.rate * best.items_per_arrival), Some(best.tuning));
            }
            None => report.reason = Some(best.why_not(report)),
        }
        Ok(())
    }

    fn publish(mut self, outcome: Result<()>, began_s: f64) -> Result<Exit> {
        let (args, report) = (self.args, &mut self.report);
        if report.model_loads == 0 {
            outcome.clone()?;
        }
        let checks = self.verifiers.iter().map(|it| bench::verdict(it, &args.verify, &mut report.warnings));
        report.verify = checks.reduce(|mut all, check| {
            all.add(&check);
            all
        });
        let (ending, reason) = match outcome {
            Ok(()) => (Ok(if report.max_rate.is_some() { Exit::Success } else { Exit::CheckFailed }), None),
            Err(_) if process::interrupted() => (Ok(Exit::Interrupted), Some("the search was interrupted")),
            Err(_) if self.verifiers.iter().any(|it| it.has_failed()) => {
                (Ok(Exit::CheckFailed), Some("the device gave wrong outputs"))
            }
            Err(error) => (Err(error), Some("the device failed")),
        };
        (report.complete, report.elapsed_s) = (reason.is_none(), now_s() - began_s);
        report.reason = reason.map(str::to_owned).or(report.reason.take());
        report.conclude();
        report.warnings.iter().for_each(console::warn);
        let saved = report::save(&args.saved, "capacity", &*report);
        let published = console::say(&*report).and(saved);
        ending.and_then(|exit| published.map(|()| exit))
    }
}

impl Explored {
    /// Among settings that never held the limit, the quickest is the likeliest to.
    fn merit(&self) -> (Option<f64>, i128) {
        (
            self.search.estimate().map(|rate| rate * self.items_per_arrival),
            -i128::from(self.calibration.service_ns),
        )
    }

    fn rows(&self, skipped: usize) -> impl Iterator<Item = ProbeRow> {
        self.search.probes[skipped..].iter().map(
            |&Probe { stage, rate, arrivals, latency_ns, violations, saturated, held }| {
                let (tuning, rate) = (self.tuning.clone(), rate * self.items_per_arrival);
                ProbeRow { tuning, stage, rate, arrivals, latency_ns, violations, saturated, held }
            },
        )
    }

    fn why_not(&self, report: &CapacityReport) -> String {
        let (slo, service) = (report.slo, time(self.calibration.service_ns as f64));
        let lowest = report.probes.iter().map(|probe| probe.rate).reduce(f64::min);
        match lowest.filter(|_| !report.probes.iter().any(|probe| probe.held)) {
            _ if self.search.is_hopeless() => {
                format!("no rate can hold {slo}, since one request alone takes {service}; relax --slo")
            }
            Some(rate) => format!(
                "no rate tried held {slo}, down to {} items / sec; relax --slo, or raise --budget to try lower ones",
                significant(rate, 3)
            ),
            None => format!(
                "{slo} could not be confirmed in {}, which takes at least {} requests; raise --budget",
                time(report.budget_s * 1e9),
                self.search.fewest_to_confirm()
            ),
        }
    }
}
