//! Where profiles meet accuracy: errors beside times, and times as the costs of a fix.

use std::collections::HashMap;

use accelrig_accuracy::options::{CompareOptions, FixOptions};
use accelrig_bench::jobs::{ProfileOptions, quick_times};
use accelrig_bench::profile::ProfileReport;
use accelrig_core::Context;
use accelrig_feeds::Result;

/// Under this, a kernel's time is mostly the profiler's noise.
const SHORTEST_RUN_NS: u64 = 1_000_000;

pub fn add_errors(report: &mut ProfileReport, options: &ProfileOptions, context: &Context) -> Result<()> {
    let mut compare = CompareOptions::new(&options.model, &options.model);
    (compare.device, compare.inputs, compare.timeout) =
        (options.device.clone(), options.inputs.clone(), options.timeout);
    compare.inputs.input_data.extend(options.feed.clone());
    let comparison = accelrig_accuracy::jobs::compare(&compare, context)?.comparison;
    let mut errors = HashMap::<&str, f64>::new();
    for (node, error) in
        comparison.tensors.iter().filter_map(|it| Some((it.node.as_deref()?, it.local_error?)))
    {
        errors.entry(node).and_modify(|it| *it = it.max(error)).or_insert(error);
    }
    for row in report.operators.iter_mut().filter(|it| !it.added) {
        row.local_error = row.nodes.iter().filter_map(|it| errors.get(it.as_str()).copied()).reduce(f64::max);
        for culprit in &comparison.culprits {
            if culprit.nodes.iter().chain([&culprit.node]).any(|it| row.nodes.contains(it)) {
                (row.culprit, row.local_error) =
                    (true, Some(culprit.local_error.max(row.local_error.unwrap_or(0.0))));
            }
        }
    }
    report.check_passed = Some(comparison.verdict == accelrig_accuracy::compare::Verdict::Pass);
    let warnings = Vec::from_iter(comparison.warnings.into_iter().filter(|it| !report.warnings.contains(it)));
    report.warnings.extend(warnings);
    Ok(())
}

/// Each node's share of the reference's time on the device. Empty where no profiler gives times that mean something.
pub fn costs(fix: &FixOptions, context: &Context) -> HashMap<String, f64> {
    let mut options = ProfileOptions::new(&fix.reference);
    (options.device, options.inputs, options.timeout) = (fix.device.clone(), fix.inputs.clone(), fix.timeout);
    options.device.precision = None;
    // Its remarks would repeat those of the fix.
    let times = quick_times(&options, &context.quiet()).unwrap_or_default();
    let (total, mut shares) = (times.iter().map(|it| it.1).sum::<u64>(), HashMap::new());
    for (node, time) in times.into_iter().filter(|_| total >= SHORTEST_RUN_NS) {
        *shares.entry(node).or_default() += time as f64 / total as f64;
    }
    shares
}
