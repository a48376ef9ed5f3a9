//! The course of a fix: rank, keep, prune, and confirm on the samples that were held out.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::time::Instant;

use accelrig_core::metrics::FAR;
use accelrig_feeds::{Error, Result};

use super::effects::Effects;
use super::judge::Judge;
use super::plan::{Plan, Restore, Way, widened};
use super::result::Remedy;
use super::samples::{Samples, spread};
use super::score::{Limits, Score};
use super::search::{Outcome, Prospect, Search};
use super::session::Runtime;

const MOST_SEARCHED: usize = 256;
pub const MOST_SURVEYED: usize = 16;
/// A few scores say little of an effect, so more samples are ranked until their outputs have this many.
const TELLING_ELEMENTS: usize = 4096;
const MOST_RANKED: usize = 8;
/// Once a result has failed on the samples that were held out, one that only just meets the limit would fail again.
const MARGIN: f64 = 1.1;
/// Leaving the device splits the compiled graph, and copies tensors both ways.
const COST_ON_CPU: f64 = 8.0;

/// Measures each node's share of the time. It may give none, and multiply-adds then stand for time.
pub type Costs<'a> = &'a dyn Fn() -> HashMap<String, f64>;

pub struct Mender<'a> {
    pub samples: &'a Samples<'a>,
    /// Where the regions' errors are measured.
    pub prober: &'a Runtime,
    pub judge: Judge<'a>,
    pub plan: Plan,
    pub limits: Limits,
    /// The search aims this many times below the limits.
    pub margin: f64,
    pub deadline: Option<Instant>,
    pub costs: LazyCell<HashMap<String, f64>, Costs<'a>>,
    pub searched: Vec<u64>,
    pub held_out: Vec<u64>,
    /// The regions to keep, and how that does on the samples of the search.
    pub best: (Vec<usize>, Outcome),
    /// Empty until they have been ranked.
    pub prospects: Vec<Prospect>,
    pub widened: Vec<String>,
    pub history: Vec<(Vec<usize>, Score)>,
}

/// The samples of the search, and those that are held out.
pub fn divided(count: u64) -> (Vec<u64>, Vec<u64>) {
    let searched = spread(&Vec::from_iter(0..count), MOST_SEARCHED.min(count.div_ceil(2) as usize));
    let held_out = (0..count).filter(|it| searched.binary_search(it).is_err()).collect();
    (searched, held_out)
}

impl Mender<'_> {
    /// Fails as cancelled, also when the time is up.
    fn check(&self) -> Result<()> {
        self.samples.context.watchdog().check()?;
        let is_late = self.deadline.is_some_and(|it| Instant::now() >= it);
        if is_late { Err(Error::cancelled()) } else { self.samples.context.check_cancelled() }
    }

    pub fn outcome(&mut self, kept: &[usize]) -> Result<Outcome> {
        let score: Score = self.judge.scores(&self.plan, Some(kept), &self.searched)?.into_iter().sum();
        self.history.push((kept.to_vec(), score));
        Ok(Outcome { rel_l2: score.rel_l2, excess: self.margin * self.limits.excess(&score) })
    }

    /// A model that the device cannot run is one more that misses the limit.
    fn trial(&mut self, kept: &[usize]) -> Result<Outcome> {
        self.check()?;
        self.outcome(kept).or_else(|error| {
            self.check()?;
            self.samples.context.warn(format!("a trial failed, and was passed over: {error}"));
            Ok(Outcome { rel_l2: FAR, excess: FAR })
        })
    }

    /// If it fails, `best` is still the best so far.
    pub fn search(&mut self) -> Result<()> {
        loop {
            if self.best.1.excess > 1.0 && self.best.0.is_empty() {
                self.widen()?;
            }
            if self.best.1.excess > 1.0 {
                // Samples that were held out may show an overflow that the others did not.
                if self.prospects.is_empty() || self.best.1.excess > 2.0 {
                    self.rank()?;
                }
                let (prospects, mut best) = (self.prospects.clone(), self.best.clone());
                let mut search =
                    Search { prospects: &prospects, trial: &mut |it| self.trial(it), best: &mut best };
                let ended = search.grow().and_then(|()| search.prune());
                self.best = best;
                ended?;
            }
            if self.best.1.excess > 1.0 || self.held_out.is_empty() {
                return Ok(());
            }
            let kept = self.best.0.clone();
            let scores = self.judge.scores(&self.plan, Some(&kept), &self.held_out)?;
            let sums = [scores.clone(), self.judge.known(Some(&kept))].map(|it| it.into_iter().sum());
            if sums.iter().all(|it| self.limits.excess(it) <= 1.0) {
                return Ok(());
            }
            self.check()?;
            // The worst joins the search, with half of the others. The rest still confirm its result.
            let worst = self.worst_first(&self.held_out, &scores)[0];
            let joining = std::mem::take(&mut self.held_out).into_iter().enumerate();
            for (position, sample) in joining {
                if sample == worst || position % 2 == 0 { &mut self.searched } else { &mut self.held_out }
                    .push(sample);
            }
            self.history.clear();
            self.margin = if self.held_out.is_empty() { 1.0 } else { MARGIN };
            self.best.1 = self.outcome(&kept)?;
        }
    }

    fn worst_first(&self, samples: &[u64], scores: &[Score]) -> Vec<u64> {
        let mut pairs = Vec::from_iter(samples.iter().zip(scores));
        let badness = |it: &Score| (self.limits.excess(it), it.rel_l2);
        pairs.sort_by(|a, b| badness(b.1).partial_cmp(&badness(a.1)).unwrap_or(std::cmp::Ordering::Equal));
        pairs.into_iter().map(|it| *it.0).collect()
    }

    /// A calibration may clip on purpose, so the wider quantisers stay only if the outputs gain.
    fn widen(&mut self) -> Result<()> {
        let (Plan { model, survey, way: Way::Restore(restore) }, true) =
            (&self.plan, self.widened.is_empty())
        else {
            return Ok(());
        };
        let surveyed = spread(&self.searched, MOST_SURVEYED);
        let Some((target, names)) = widened(restore, self.samples, survey, &surveyed)? else { return Ok(()) };
        let wider = Way::Restore(Restore::new(model, target, survey));
        let former = (std::mem::replace(&mut self.plan.way, wider), self.judge.replace(Default::default()));
        match self.trial(&[]) {
            Ok(outcome) if outcome.excess < self.best.1.excess => {
                (self.best.1, self.widened) = (outcome, names)
            }
            other => {
                self.history.truncate(1);
                self.plan.way = former.0;
                self.judge.replace(former.1);
                other?;
            }
        }
        Ok(())
    }

    /// On the samples that the best model does worst on.
    pub fn effects<T>(&mut self, measure: impl FnOnce(&Plan, &Effects) -> Result<T>) -> Result<T> {
        let scores = self.judge.scores(&self.plan, Some(&self.best.0), &self.searched)?;
        let mut chosen = self.worst_first(&self.searched, &scores);
        let elements: usize = self.samples.expected(chosen[0])?.iter().map(|it| it.1.len()).sum();
        let most = if self.prober.capabilities.compiles { 1 } else { MOST_RANKED };
        chosen.truncate(TELLING_ELEMENTS.div_ceil(elements.max(1)).min(most));
        if !self.prober.capabilities.holds_many_models {
            self.judge.unload();
        }
        let (Self { samples, prober, plan, .. }, check) = (&*self, || self.check());
        let (exact, survey) = (&plan.model, &plan.survey);
        measure(plan, &Effects { samples, exact, survey, runtime: prober, chosen: &chosen, check: &check })
    }

    /// Whether the runtime shares a model between the device and the CPU.
    pub fn shares(&self) -> bool {
        self.prober.info.borrow().as_ref().is_some_and(|it| it.placement.is_some())
    }

    fn rank(&mut self) -> Result<()> {
        let (count, shares) = (self.plan.regions().len(), self.shares());
        let error = self.best.1.rel_l2;
        let ranking = self.effects(|plan, effects| {
            let measured = plan.effects(effects)?;
            let Way::Repair(repair) = &plan.way else {
                return Ok(Some((vec![(Remedy::Float32, 0.0); count], measured)));
            };
            // What no region shows alone comes from a wider fusion, which only trials can find.
            let is_explained = 3.0 * measured.iter().fold(0.0, |sum, it| it.hypot(sum)) > error.min(1.0);
            is_explained.then(|| Ok((repair.choose(effects, &measured, shares)?, measured))).transpose()
        });
        let ranking = ranking.or_else(|error| {
            self.check()?;
            self.samples
                .context
                .warn(format!("the nodes could not be ranked, so they are found by halving: {error}"));
            Ok::<_, Error>(None)
        });
        let unranked = || ((0..count).map(|it| (self.plan.remedy(it), 0.0)).collect(), vec![0.0; count]);
        let (remedies, measured) = ranking?.unwrap_or_else(unranked);
        let wrong = (0..count).filter(|&it| measured[it] > 0.0);
        let nodes = wrong.map(|it| self.plan.regions()[it].nodes.len()).sum::<usize>().max(1);
        self.prospects.resize(count, Prospect::default());
        for (region, ((remedy, left), effect)) in remedies.into_iter().zip(measured).enumerate() {
            if self.best.0.contains(&region) {
                continue;
            }
            // Each node that is kept costs conversions at its borders, beside its own work.
            let own = &self.plan.regions()[region].nodes;
            let times = own.iter().filter_map(|&it| self.costs.get(self.plan.model.nodes()[it].name()));
            let work = if self.costs.is_empty() { self.plan.work(own.iter().copied()) } else { times.sum() };
            let cost = work + own.len() as f64 / nodes as f64;
            let cost = if remedy == Remedy::Cpu { COST_ON_CPU * cost } else { cost };
            self.prospects[region] = Prospect { squares: [effect * effect, left * left], cost };
            if let Way::Repair(repair) = &mut self.plan.way
                && std::mem::replace(&mut repair.remedies[region], remedy) != remedy
            {
                self.judge.forget(region);
            }
        }
        Ok(())
    }
}
