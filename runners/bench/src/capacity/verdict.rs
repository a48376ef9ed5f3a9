//! Which rate some runs confirm. All of the search's confidence comes from here.

use super::trial::{Probe, Run, Stage};
use crate::confidence::Tail;
use crate::gate::Slo;

/// In percent, for the whole search. One bound aims at 99, but the search takes five looks at several rates.
pub const CONFIDENCE: u32 = 95;
pub const FEWEST_RUNS: usize = 2;
const MISSES_ALLOWED_ONE_IN: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Confirmed {
    pub rate: f64,
    pub latency_ns: u64,
    pub upper_bound_ns: u64,
    /// The one run that was left out although queueing does not explain its miss.
    pub set_aside: Option<Probe>,
    /// Whether the ideal queue on the whole trace set the rate.
    pub is_capped: bool,
}

/// A confirming run at a higher rate is a harder test, so it may vouch for a lower one. Such runs are chosen by
/// their rates and never by their results. A miss counts as well if it was at a lower rate, or if the higher
/// rate does not explain it; a lone one of those may be set aside.
pub fn highest_confirmed(slo: Slo, runs: &[Run]) -> Option<Confirmed> {
    let is_confirming = |run: &Run| run.probe.stage == Stage::Confirm;
    let mut rates: Vec<_> = runs.iter().filter(|run| is_confirming(run)).map(|run| run.probe.rate).collect();
    rates.sort_by(|a, b| b.total_cmp(a));
    rates.dedup();
    (0..rates.len()).find_map(|low| {
        let rate = rates[low];
        let against: Vec<_> = runs.iter().filter(|run| run.counts_against(rate)).collect();
        let judge_with = |against: &[&Run]| {
            rates[..=low].iter().find_map(|&high| {
                let is_chosen = |run: &&Run| {
                    is_confirming(run)
                        && run.probe.rate <= high
                        && (run.probe.rate >= rate || !run.probe.held)
                };
                let others = against.iter().copied().filter(|run| !is_chosen(run));
                judge(slo, rate, &runs.iter().filter(is_chosen).chain(others).collect::<Vec<_>>())
            })
        };
        judge_with(&against).or_else(|| match against[..] {
            [lone] => Some(Confirmed { set_aside: Some(lone.probe), ..judge_with(&[])? }),
            _ => None,
        })
    })
}

/// A rate passes if its runs were steady, and the upper bound from all their blocks is within the limit.
fn judge(slo: Slo, rate: f64, runs: &[&Run]) -> Option<Confirmed> {
    if runs.len() < FEWEST_RUNS || !may_be_steady(runs, 0) {
        return None;
    }
    let (latency_ns, upper_bound_ns) = bounded(slo, runs)?;
    let confirmed = Confirmed { rate, latency_ns, upper_bound_ns, set_aside: None, is_capped: false };
    (upper_bound_ns <= slo.limit_ns).then_some(confirmed)
}

/// Whether the device keeps up and few runs miss the limit on their own, if `more` good ones follow.
pub fn may_be_steady(runs: &[&Run], more: usize) -> bool {
    let (count, missed) = (runs.len() + more, runs.iter().filter(|run| !run.probe.held).count());
    let overload: f64 = runs.iter().map(|run| run.utilisation - 1.0).sum();
    MISSES_ALLOWED_ONE_IN * missed <= count && overload <= 0.0 && runs.iter().all(|run| !run.gave_up)
}

/// The percentile over all runs, and its upper bound.
pub fn bounded(slo: Slo, runs: &[&Run]) -> Option<(u64, u64)> {
    let blocks: Vec<_> = runs.iter().flat_map(|run| &run.blocks).cloned().collect();
    let tail = Tail::of(&blocks);
    Some((tail.quantile(slo.quantile()), tail.bounds(slo.quantile())?.high))
}
