//! One result from those of several devices or ranks.

use std::path::PathBuf;

use accelrig_core::document::Versions;
use accelrig_feeds::{Error, Result};
use serde_json::{Value, json};

use crate::confidence::Bounds;
use crate::result::{Accuracy, BenchReport, OpenLoop, StageMeans, Window};
use crate::verify::Check;

/// Below this part of the whole time, the overlap says little about the devices working together.
const LEAST_OVERLAP: f64 = 0.5;

/// What all ranks of one launch have in common.
fn common(report: &BenchReport) -> [(&'static str, Value); 11] {
    let load = report.open_loop.as_ref();
    [
        ("launch", json!(report.sharing.rank.as_ref().map(|rank| (rank.size, &rank.launch)))),
        ("model", json!(report.setup.model.sha256)),
        ("inputs", json!(report.setup.inputs)),
        ("precision", json!(report.setup.precision)),
        ("seed", json!(report.setup.seed)),
        ("feeding", json!(report.setup.feeding)),
        ("streams", json!(report.setup.streams)),
        ("inflight", json!(report.setup.inflight)),
        // Each rank's share of a trace has a rate of its own.
        ("load", json!(load.map(|it| (&it.arrivals, (it.arrivals != "trace").then_some(it.offered_rate))))),
        ("batching", json!(report.throughput.batching.as_ref().map(|it| (it.max_delay_ns, &it.buckets)))),
        ("feed", json!(report.sharing.feed_share.map(|share| share.of))),
    ]
}

/// Sorts by rank. Fails unless the results are exactly those of one launch.
pub fn order_ranks(results: &mut [(PathBuf, BenchReport)]) -> Result<()> {
    let index = |report: &BenchReport| report.sharing.rank.as_ref().map(|rank| rank.index);
    results.sort_by_key(|(_, report)| index(report));
    let Some((first_path, first)) = results.first() else { return Ok(()) };
    let Some(size) = first.sharing.rank.as_ref().map(|rank| rank.size) else {
        return Err(Error::in_file(first_path, "was not written by a rank under mpirun or srun"));
    };
    for (path, report) in results.iter() {
        if let Some((ours, theirs)) = common(report).into_iter().zip(common(first)).find(|(a, b)| a != b) {
            let (what, other) = (ours.0, first_path.display());
            let cause = format!("its {what} is {}, but that of {other} is {}", ours.1, theirs.1);
            return Err(Error::in_file(path, cause).advice("merge the results of one launch"));
        }
        if !report.throughput.complete || index(report) >= Some(size) {
            return Err(Error::in_file(path, "this rank did not finish; run the ranks again"));
        }
    }
    if let Some(pair) = results.windows(2).find(|pair| index(&pair[0].1) == index(&pair[1].1)) {
        return Err(Error::in_file(&pair[1].0, format!("is the same rank as {}", pair[0].0.display())));
    }
    match (0..size).find(|&rank| results.get(rank as usize).is_none_or(|(_, it)| index(it) != Some(rank))) {
        Some(rank) => {
            Err(Error::input(format!("rank {rank} of {size} is missing; name every rank's result")))
        }
        None => Ok(()),
    }
}

/// The items that a part had done at a wall-clock time, taking its speed as even between two looks.
fn items_by(part: &BenchReport, unix_s: f64) -> f64 {
    let at = (unix_s - part.window.start_unix_s) * 1e9;
    let next = part.sharing.progress.partition_point(|point| point.0 as f64 <= at);
    match (next.checked_sub(1).map(|before| part.sharing.progress[before]), part.sharing.progress.get(next)) {
        (Some((from, done)), Some(&(to, later))) => {
            done as f64 + (later as f64 - done as f64) * (at - from as f64) / (to as f64 - from as f64)
        }
        (before, _) => before.map_or(0.0, |(_, done)| done as f64),
    }
}

/// `parts` is not empty.
pub fn merge(mut parts: Vec<BenchReport>) -> BenchReport {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let mut all = parts[0].clone();
    let (mut overlap, mut whole) = (all.window, all.window);
    for part in &parts[1..] {
        add(&mut all, part);
        let Window { start_unix_s: start, end_unix_s: end } = part.window;
        overlap =
            Window { start_unix_s: overlap.start_unix_s.max(start), end_unix_s: overlap.end_unix_s.min(end) };
        whole = Window { start_unix_s: whole.start_unix_s.min(start), end_unix_s: whole.end_unix_s.max(end) };
    }
    all.summarise();
    let seconds = |window: Window| (window.end_unix_s - window.start_unix_s).max(0.0);
    let rate = |part: &BenchReport| match seconds(overlap) {
        0.0 => f64::NAN,
        length => (items_by(part, overlap.end_unix_s) - items_by(part, overlap.start_unix_s)) / length,
    };
    all.throughput.items_per_sec = parts.iter().map(rate).sum();
    all.throughput.requests_per_sec = parts
        .iter()
        .map(|part| rate(part) * part.throughput.requests as f64 / part.throughput.items as f64)
        .sum();
    (all.window, all.throughput.elapsed_s, all.sharing.overlap_s) =
        (whole, seconds(whole), Some(seconds(overlap)));
    if let Some(load) = &mut all.open_loop {
        load.achieved_rate = all.throughput.requests_per_sec;
    }

    let joined = |name: fn(&BenchReport) -> &str| {
        let mut names: Vec<_> = parts.iter().map(name).collect();
        names.dedup();
        names.join(" + ")
    };
    (all.setup.device, all.setup.versions) =
        (joined(|part| &part.setup.device), Versions::with_runtime(joined(BenchReport::runtime)));
    all.warnings = warnings(&parts);
    let advice = "measure for longer, and check that the hosts' clocks agree";
    if seconds(overlap) == 0.0 {
        all.warnings
            .push(format!("the parts never all ran at once, so there is no joint throughput; {advice}"));
    } else if seconds(overlap) < LEAST_OVERLAP * seconds(whole) {
        let percent = 100.0 * seconds(overlap) / seconds(whole);
        all.warnings.push(format!("all parts ran at once for only {percent:.0}% of the time; {advice}"));
    }
    (all.sharing.rank, all.sharing.feed_share, all.sharing.output, all.steadiness.until_stable) =
        (None, None, None, None);
    (all.sharing.progress, all.steadiness.window_requests_per_sec, all.latency.overhead_ns) =
        (Vec::new(), Vec::new(), f64::NAN);
    (all.checks.slo, all.checks.baseline) = (Vec::new(), None);
    parts.iter_mut().for_each(|part| part.sharing.progress.clear());
    (all.sharing.parts, all.time_series) = (parts, Vec::new());
    all
}

/// Each once, naming the part unless all gave it.
fn warnings(parts: &[BenchReport]) -> Vec<String> {
    let mut warnings = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        for warning in &part.warnings {
            if !parts.iter().all(|other| other.warnings.contains(warning)) {
                warnings.push(format!("{}: {warning}", part.title(index)));
            } else if index == 0 {
                warnings.push(warning.clone());
            }
        }
    }
    warnings
}

fn add(all: &mut BenchReport, part: &BenchReport) {
    all.histograms.latency.add(&part.histograms.latency);
    all.histograms.waiting.add(&part.histograms.waiting);
    all.histograms.service.add(&part.histograms.service);
    // The parts run the same samples, so their items stand for their real elements.
    let [ours, theirs] = [&*all, part]
        .map(|it| it.throughput.items as f64 / (1.0 - it.throughput.padding_share).max(f64::EPSILON));
    all.throughput.padding_share = (ours * all.throughput.padding_share
        + theirs * part.throughput.padding_share)
        / (ours + theirs).max(1.0);
    all.throughput.items = all.throughput.items.saturating_add(part.throughput.items);
    all.throughput.failed = all.throughput.failed.saturating_add(part.throughput.failed);
    all.throughput.complete &= part.throughput.complete;
    all.steadiness.unstable |= part.steadiness.unstable;
    all.throughput.error = all.throughput.error.take().or(part.throughput.error.clone());
    all.startup.load_s = all.startup.load_s.max(part.startup.load_s);
    all.startup.cold_load_s =
        all.startup.cold_load_s.zip(part.startup.cold_load_s).map(|(ours, theirs)| ours.max(theirs));
    all.startup.cached_load_s =
        all.startup.cached_load_s.zip(part.startup.cached_load_s).map(|(ours, theirs)| ours.max(theirs));
    all.setup.execution.add(&part.setup.execution);
    all.startup.first_request_ns = all.startup.first_request_ns.max(part.startup.first_request_ns);
    all.startup.peak_memory_bytes = all.startup.peak_memory_bytes.max(part.startup.peak_memory_bytes);
    if all.setup.hardware != part.setup.hardware {
        all.setup.hardware = None;
    }
    if !all.setup.precision.split(" + ").any(|precision| precision == part.setup.precision) {
        all.setup.precision += &format!(" + {}", part.setup.precision);
    }
    // The percentile of a mixture lies between those of its parts.
    for (name, bounds) in &mut all.latency.latency_bounds_ns {
        let theirs = part.latency.latency_bounds_ns.get(name).copied().flatten();
        *bounds = bounds.zip(theirs).map(|(a, b)| Bounds { low: a.low.min(b.low), high: a.high.max(b.high) });
    }
    combine(&mut all.latency.stages_ns, &part.latency.stages_ns, StageMeans::add);
    combine(&mut all.throughput.batching, &part.throughput.batching, |all, part| {
        let items = all.mean_items * all.batches as f64 + part.mean_items * part.batches as f64;
        all.batches = all.batches.saturating_add(part.batches);
        all.mean_items = items / all.batches.max(1) as f64;
    });
    combine(&mut all.open_loop, &part.open_loop, OpenLoop::add);
    combine(&mut all.checks.accuracy, &part.checks.accuracy, Accuracy::add);
    combine(&mut all.checks.check, &part.checks.check, Check::add);
    combine(&mut all.checks.verify, &part.checks.verify, Check::add);
}

/// What only some parts have does not describe the whole.
fn combine<T>(all: &mut Option<T>, part: &Option<T>, add: fn(&mut T, &T)) {
    match all.as_mut().zip(part.as_ref()) {
        Some((all, part)) => add(all, part),
        None => *all = None,
    }
}
