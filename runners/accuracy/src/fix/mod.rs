//! Finds the cheapest model that meets a limit on the outputs. docs/fixing.md explains the method.

mod effects;
mod judge;
mod mender;
mod plan;
mod ranking;
mod regions;
mod result;
mod samples;
mod score;
mod search;
mod session;
mod summary;
mod survey;

use std::cell::LazyCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use accelrig_feeds::{Error, Fault, Result};
use accelrig_graph::OnnxModel;

use judge::Judge;
pub use mender::Costs;
use mender::{MOST_SURVEYED, Mender, divided};
pub(crate) use plan::Approach;
use plan::{Plan, Way, advice};
pub(crate) use ranking::largest_effects;
pub use result::{Figures, FixReport, FrontierPoint, Kept, Mending, Method, Remedy};
pub(crate) use samples::Samples;
use samples::spread;
pub use score::Limits;
use score::Score;
use search::Outcome;
pub(crate) use session::Runtime;

pub(crate) struct Task<'a> {
    pub approach: Approach,
    /// A converted model, which only shows how things stood before.
    pub converted: Option<&'a OnnxModel>,
    pub limits: Limits,
    pub deadline: Option<Instant>,
    pub costs: Costs<'a>,
}

/// The best model found. It is returned after an interruption too, once the first has been measured.
pub(crate) fn mend(task: &Task, samples: &Samples, device: &Rc<Runtime>) -> Result<(OnnxModel, Mending)> {
    let (context, emulator) =
        (samples.context, Rc::new(Runtime::plain(samples.reference).with_files(device.uses_files)));
    let (searched, held_out) = divided(samples.count);
    let plan = Plan::new(&task.approach, samples, &spread(&searched, MOST_SURVEYED))?;
    plan.check(context)?;
    let mut mender = Mender {
        samples,
        prober: if plan.is_emulated() { &emulator } else { device },
        judge: Judge::new(samples, device, &emulator),
        plan,
        limits: task.limits,
        margin: 1.0,
        deadline: task.deadline,
        costs: LazyCell::new(task.costs),
        searched,
        held_out,
        best: (Vec::new(), Outcome { rel_l2: 0.0, excess: 0.0 }),
        prospects: Vec::new(),
        widened: Vec::new(),
        history: Vec::new(),
    };
    let is_targets = matches!(task.approach, Approach::Restore(_));
    let before = before(&mut mender, task.converted, device)
        .map_err(|it| if is_targets { it.context("the target") } else { it })?;
    mender.best.1 = mender.outcome(&[])?;

    context.observer().measuring_begins();
    let is_stopped = |outcome: Result<()>| match outcome {
        Err(error) if error.fault() != Fault::Cancelled => Err(error),
        outcome => Ok(outcome.is_err()),
    };
    let was_cut_short = is_stopped(mender.search())?;
    let (kept, overflowing) = (mender.best.0.clone(), mender.overflowing());
    let (mut latency, mut unchecked, mut cures) = (None, HashMap::new(), Vec::new());
    is_stopped((|| {
        mender.judge.scores(&mender.plan, Some(&kept), &Vec::from_iter(0..samples.count))?;
        let is_as_before = kept.is_empty() && overflowing.is_empty() && mender.widened.is_empty();
        latency = match is_as_before && task.converted.is_none() {
            true => before.latency_ns,
            false => mender.judge.latency(&mender.plan, Some(&kept))?,
        };
        if let Way::Restore(restore) = &mender.plan.way {
            cures = advice(restore, &kept, samples, &mender.plan.survey, &device.device)?;
        }
        if !overflowing.is_empty() {
            let effects = mender.effects(|plan, effects| {
                let Way::Convert(convert) = &plan.way else { return Ok(Vec::new()) };
                convert.effects(
                    effects,
                    &Vec::from_iter(overflowing.iter().map(|&it| &convert.regions[it])),
                    true,
                )
            });
            unchecked.extend(overflowing.iter().copied().zip(effects.unwrap_or_default()));
        }
        Ok(())
    })())?;
    let complete = !context.is_cancelled();
    if !complete {
        context.watchdog().take_failure();
    }

    let scores = mender.judge.known(Some(&kept));
    let (is_confirmed, score) = (scores.len() as u64 == samples.count, scores.into_iter().sum::<Score>());
    let (plan, met) = (&mender.plan, is_confirmed && task.limits.excess(&score) <= 1.0);
    let reason = (!met).then(|| match plan.method() {
        _ if !complete => "the search was interrupted".into(),
        _ if was_cut_short => "--budget ran out".into(),
        Method::Repair if mender.shares() => {
            "no fusions to break or nodes to leave to the CPU were found that are enough".into()
        }
        Method::Repair => {
            format!("breaking fusions is not enough, and {} leaves no node to the CPU", device.device)
        }
        _ => "it is not enough to keep every node in float32".into(),
    });
    // The report tells how the model that is written ran, and not the last that was tried.
    if let Some(info) = mender.judge.info(Some(&kept)) {
        device.info.replace(Some(info.clone()));
    }
    let (unconverted, kept_nodes) = (plan.unconverted(), plan.kept_nodes(&kept));
    let mending = Mending {
        method: plan.method(),
        emulated: plan.is_emulated(),
        limits: task.limits,
        met,
        reason,
        complete,
        samples: samples.count,
        held_out: mender.held_out.len() as u64,
        before,
        after: Figures::new(score, latency),
        kept: mender.kept(&unchecked),
        kept_work: plan.work(kept_nodes.iter().chain(&unconverted).copied()),
        unconverted: unconverted.into_iter().map(|it| plan.model.nodes()[it].name().into()).collect(),
        widened: mender.widened.clone(),
        advice: cures,
        trials: device.loads.get(),
        frontier: mender.frontier(),
    };
    Ok((plan.build(Some(&kept), false)?.sorted_throughout()?, mending))
}

/// The figures of the target, or else of the model in which nothing is kept.
fn before(mender: &mut Mender, converted: Option<&OnnxModel>, device: &Rc<Runtime>) -> Result<Figures> {
    let (samples, all) = (mender.samples, Vec::from_iter(0..mender.samples.count));
    /// Running node by node takes long.
    const MOST_STEPPED: u64 = 4;
    let is_emulated = mender.plan.is_emulated();
    let measure = |model: &OnnxModel| {
        let mut session = device.session(model)?;
        let scores = all.iter().map(|&it| {
            let score = samples.score(it, &session.run(&samples.inputs(it)?)?)?;
            let is_stepped = is_emulated && it < MOST_STEPPED;
            Ok(if is_stepped {
                score.worse(samples.score(it, &samples.node_by_node(model, it)?)?)
            } else {
                score
            })
        });
        let score = scores.sum::<Result<Score>>()?;
        Ok::<_, Error>(Figures::new(score, Some(session.latency(&samples.inputs(0)?)?)))
    };
    match converted.map(measure) {
        Some(Ok(figures)) => return Ok(figures),
        Some(Err(error)) => samples
            .context
            .warn(format!("the target does not run, so a plain conversion stands for it: {error}")),
        None => {}
    }
    let choice = mender.overflowing().is_empty().then_some(&[][..]);
    let score = mender.judge.scores(&mender.plan, choice, &all)?.into_iter().sum();
    Ok(Figures::new(score, mender.judge.latency(&mender.plan, choice)?))
}
