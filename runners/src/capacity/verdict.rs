//! Which rate some runs confirm. All of the search's confidence comes from here.

use super::trial::Run;
use crate::confidence::Tail;
use crate::gate::Slo;

pub const FEWEST_RUNS: usize = 2;
const MISSES_ALLOWED_ONE_IN: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Confirmed {
    pub rate: f64,
    pub latency_ns: u64,
    pub upper_bound_ns: u64,
}

/// A run at a higher rate is a harder test, so it may vouch for a lower one. Runs are chosen by their
/// rates and never by their results, except that one which missed the limit at a lower rate counts too.
pub fn highest_confirmed(slo: Slo, runs: &[Run]) -> Option<Confirmed> {
    let mut rates: Vec<_> = runs.iter().map(|run| run.probe.rate).collect();
    rates.sort_by(|a, b| b.total_cmp(a));
    rates.dedup();
    let mut ranges = (0..rates.len()).flat_map(|low| (0..=low).map(move |high| (low, high)));
    ranges.find_map(|(low, high)| {
        let counts =
            |run: &&Run| run.probe.rate <= rates[high] && (run.probe.rate >= rates[low] || !run.probe.held);
        judge(slo, rates[low], &runs.iter().filter(counts).collect::<Vec<_>>())
    })
}

/// A rate passes if its runs were steady, and the upper bound from all their blocks is within the limit.
fn judge(slo: Slo, rate: f64, runs: &[&Run]) -> Option<Confirmed> {
    if runs.len() < FEWEST_RUNS || !may_be_steady(runs, 0) {
        return None;
    }
    let (latency_ns, upper_bound_ns) = bounded(slo, runs)?;
    (upper_bound_ns <= slo.limit_ns).then_some(Confirmed { rate, latency_ns, upper_bound_ns })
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
