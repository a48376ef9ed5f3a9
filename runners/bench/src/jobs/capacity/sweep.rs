//! Shares one workload's time among its settings: all are calibrated, the nearest rivals again, and the best confirmed.

use std::rc::Rc;
use std::sync::Arc;

use accelrig_core::document::{Execution, Versions};
use accelrig_core::{Context, DeviceOptions};
use accelrig_feeds::Result;

use super::answer::answer;
use super::refuse_simulated;
use super::report::{Answer, Candidate, CapacityReport, ProbeRow, Tuning};
use super::shapes::Shape;
use crate::capacity::{DeviceBench, Probe, Search, Setting, now_s};
use crate::jobs::prepared::PreparedModel;
use crate::jobs::{batching, verifying};
use crate::load::{Batching, Load};
use crate::measure::{Feeding, Harness, Limit, Plan, Samples};
use crate::options::CapacityOptions;
use crate::verify::{Pool, Reference, Verifier};

/// The part of the time for calibrating one load, and several.
const CALIBRATING: [f64; 2] = [0.1, 0.35];
/// The part of what is then left, for loads that promise nearly as much as the best. They take turns, so that a
/// host whose speed drifts favours none.
const FOR_RIVALS: f64 = 0.3;
const NEARLY: f64 = 0.75;
const MOST_RIVALS: usize = 4;
const TURNS: usize = 3;

pub struct Sweep<'a> {
    pub options: &'a CapacityOptions,
    pub context: &'a Context,
    pub load: Load,
    pub reference: Option<Reference>,
    pub verifiers: Vec<Arc<Verifier>>,
    pub report: CapacityReport,
}

/// One way of loading the model, with a setting for each batch that it serves.
struct Contender<'a> {
    prepared: Rc<PreparedModel>,
    device: &'a DeviceOptions,
    samples: Arc<Samples>,
    pool: Option<Arc<Pool>>,
    items_per_arrival: f64,
    tunings: Vec<Tuning>,
    search: Search,
    bench: Option<DeviceBench>,
}

impl Contender<'_> {
    fn merit(&self) -> f64 {
        self.search.promise().merit(self.items_per_arrival)
    }

    fn tuning(&self) -> &Tuning {
        &self.tunings[self.search.chosen]
    }
}

/// Best first.
fn ranking(contenders: &[Contender]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..contenders.len());
    order.sort_by(|&a, &b| contenders[b].merit().total_cmp(&contenders[a].merit()));
    order
}

impl<'a> Sweep<'a> {
    /// What was measured goes into the report even if the search is cut short.
    pub fn run(&mut self, shapes: Vec<Shape>, until_s: f64) -> Result<Answer> {
        let mut contenders = Vec::new();
        let answer = self
            .calibrate(shapes, &mut contenders, until_s)
            .and_then(|()| self.confirm(&mut contenders, until_s));
        for Contender { tunings, search, items_per_arrival: items, .. } in contenders {
            let candidates =
                tunings.iter().zip(&search.promises).filter(|it| it.1.peak_rate > 0.0).map(|(tuning, it)| {
                    Candidate {
                        tuning: tuning.clone(),
                        peak_rate: it.peak_rate * items,
                        service_ns: it.service_ns,
                        estimated_rate: it.rate.map(|rate| rate * items),
                    }
                });
            self.report.settings.extend(candidates);
            let row = |&(at, probe): &(usize, Probe)| ProbeRow {
                tuning: tunings[at].clone(),
                probe: Probe { rate: probe.rate * items, ..probe },
            };
            self.report.probes.extend(search.probes.iter().map(row));
        }
        answer
    }

    fn calibrate(
        &mut self,
        shapes: Vec<Shape>,
        contenders: &mut Vec<Contender<'a>>,
        until_s: f64,
    ) -> Result<()> {
        let (options, context) = (self.options, self.context);
        let mut left = shapes.len() * options.streams.len() * options.devices.len();
        let calibrated_s = now_s() + (until_s - now_s()) * CALIBRATING[usize::from(left > 1)];
        for Shape { choices, mut prepared, mut requests } in shapes {
            let mut workload = batching::workload(
                &options.batching,
                (&mut prepared, &mut requests),
                &options.devices,
                options.verify.is_some(),
                context,
            )?;
            if workload.is_none() && self.reference.is_none() && requests.distinct() > Some(1) {
                workload = Some(batching::hold(&mut requests, prepared.anchor, context)?);
            }
            // A feed is often sorted by length, and traffic is not.
            workload.iter_mut().for_each(|it| it.is_shuffled = true);
            let most_slots = 2 * options.streams.iter().max().unwrap_or(&1);
            let (samples, pool) = verifying::samples(
                (requests, workload),
                &prepared,
                self.reference.clone(),
                (most_slots, [0, u64::MAX]),
                context,
            )?;
            let prepared = Rc::new(prepared);
            for (&streams, device) in
                options.streams.iter().flat_map(|streams| options.devices.iter().map(move |it| (streams, it)))
            {
                let setting = |(_, batch): &(_, u64)| {
                    let batching = self
                        .report
                        .max_batch_delay_ns
                        .map(|delay_ns| Batching { size: *batch as usize, delay_ns });
                    let (load, samples) = (Load { batching, ..self.load.clone() }, samples.clone());
                    Setting {
                        slo: options.slo,
                        streams,
                        load,
                        size_of: Arc::new(move |ticket| samples.size(ticket)),
                    }
                };
                let mut contender = Contender {
                    prepared: prepared.clone(),
                    device,
                    samples: samples.clone(),
                    pool: pool.clone(),
                    items_per_arrival: samples.items_per_arrival()?,
                    tunings: choices
                        .iter()
                        .map(|(dims, batch)| Tuning {
                            batch: *batch,
                            streams,
                            threads: None,
                            dims: dims.clone(),
                        })
                        .collect(),
                    search: Search::new(choices.iter().map(setting).collect()),
                    bench: None,
                };
                let mut bench = self.load(&mut contender)?;
                context.note(format!("calibrating {}", contender.tunings[contender.tunings.len() - 1]));
                let outcome =
                    contender.search.calibrate(&mut bench, now_s() + (calibrated_s - now_s()) / left as f64);
                contenders.push(Contender { bench: Some(bench), ..contender });
                outcome?;
                let kept = if prepared.capabilities(device)?.holds_many_models { MOST_RIVALS } else { 1 };
                ranking(contenders).into_iter().skip(kept).for_each(|at| contenders[at].bench = None);
                left -= 1;
            }
        }
        let (mut rivals, rivals_end_s) = (ranking(contenders), now_s() + FOR_RIVALS * (until_s - now_s()));
        let least = NEARLY * contenders[rivals[0]].merit();
        rivals.retain(|&at| contenders[at].bench.is_some() && contenders[at].merit() > least.max(0.0));
        for (left, &at) in
            (1..=TURNS * rivals.len()).rev().zip(rivals.iter().cycle()).filter(|_| rivals.len() > 1)
        {
            let Contender { search, bench: Some(bench), .. } = &mut contenders[at] else { continue };
            search.explore(bench, now_s() + (rivals_end_s - now_s()) / left as f64)?;
        }
        Ok(())
    }

    /// A setting that proves hopeless gives way to the next.
    fn confirm(&mut self, contenders: &mut [Contender], until_s: f64) -> Result<Answer> {
        loop {
            let at = ranking(contenders)[0];
            let bench = contenders[at].bench.take();
            contenders.iter_mut().for_each(|it| it.bench = None);
            let best = &mut contenders[at];
            let mut padding_share = None;
            if best.search.promise().rate.is_some() {
                let mut bench = bench.map_or_else(|| self.load(best), Ok)?;
                self.context.note(format!("confirming {} on fresh seeds", best.tuning()));
                bench.elements = [0; 2];
                best.search.confirm(&mut bench, until_s)?;
                padding_share = Some(bench.elements[0] as f64 / bench.elements[1].max(1) as f64);
            }
            let (tuning, next) = (best.tuning().clone(), &contenders[ranking(contenders)[0]]);
            if contenders[at].search.promise().rate.is_none() && next.search.promise().rate.is_some() {
                if now_s() < until_s {
                    self.report
                        .warnings
                        .push(format!("{tuning} was given up, since it cannot hold the limit"));
                    continue;
                }
                self.report
                    .warnings
                    .push(format!("there was no time to confirm {}; raise --budget", next.tuning()));
            }
            let Contender { search, items_per_arrival, .. } = &mut contenders[at];
            return Ok(Answer {
                padding_share,
                ..answer(search, &tuning, *items_per_arrival, self.options, &mut self.report.warnings)
            });
        }
    }

    fn load(&mut self, contender: &mut Contender) -> Result<DeviceBench> {
        let (options, context, report, streams) =
            (self.options, self.context, &mut self.report, contender.tuning().streams);
        // A batch stays open until a stream is free for it.
        let inflight = if report.max_batch_delay_ns.is_some() { streams } else { 2 * streams };
        let (warmup, timeout) =
            (options.request.warmup_for(streams), context.watchdog().limits().request().time);
        let mut plan = Plan::new(Feeding::Callbacks, Limit::Requests(0), warmup, inflight, timeout);
        let (device, mut setting) = contender.prepared.load(contender.device, streams, &plan)?;
        refuse_simulated(&device.info().name, device.info().simulated)?;
        let pool = contender.pool.as_ref().zip(options.verify.as_ref());
        plan.verifier =
            pool.map(|(pool, verify)| verifying::verifier(pool, &*device, &mut setting, verify, inflight));
        self.verifiers.extend(plan.verifier.clone());

        let info = device.info();
        (report.device, report.precision) = (info.name.clone(), info.precision.to_string());
        report.versions = Versions::with_runtime(&info.runtime);
        contender.tunings.iter_mut().for_each(|tuning| tuning.threads = info.threads);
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
        Ok(DeviceBench {
            harness: Harness::warm_up(device, contender.samples.clone(), &plan, context)?,
            plan,
            elements: [0; 2],
        })
    }
}
