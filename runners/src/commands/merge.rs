//! merge: one result, and one output feed, from those of all ranks.

use std::path::{Path, PathBuf};

use accelrig_feeds::{Error, Result};

use super::outputs;
use crate::cli::MergeArgs;
use crate::console;
use crate::gate::Gates;
use crate::paths::has_extension;
use crate::process::Exit;
use crate::ranks;
use crate::report::{self, BenchReport};

pub fn run(args: &MergeArgs) -> Result<Exit> {
    let gates = Gates::new(&args.gates)?;
    // A rank's feed stands for the result beside it, so that `out.rank*` names each rank once.
    let is_feed = |path: &Path| has_extension(path, &["npz", "popef", "safetensors"]);
    let (feeds, mut paths): (Vec<_>, Vec<_>) = args.results.iter().cloned().partition(|path| is_feed(path));
    for beside in feeds.iter().map(|feed| feed.with_extension("json")) {
        if !paths.contains(&beside) {
            paths.push(beside);
        }
    }
    let mut results = paths.iter().map(|path| Ok((path.clone(), read(path)?))).collect::<Result<Vec<_>>>()?;
    ranks::order_ranks(&mut results)?;

    let written: Vec<_> = results
        .iter()
        .filter_map(|(path, it)| it.output.as_ref().map(|output| (output.locate(path), output, it.requests)))
        .collect();
    let inputs: Vec<PathBuf> = paths
        .into_iter()
        .chain(written.iter().map(|it| it.0.clone()))
        .chain(args.gates.baseline.clone())
        .collect();
    outputs::check(args.output.iter().chain(args.saved.paths()), &inputs)?;
    if let Some(output) = &args.output {
        if let Some((path, _)) = results.iter().find(|(_, report)| report.output.is_none()) {
            return Err(Error::in_file(
                path,
                "this rank wrote no output feed for -o to join; a result goes to --json",
            ));
        }
        ranks::join_feeds(&written, output, &results[0].1.device)?;
    }

    let mut report = ranks::merge(results.into_iter().map(|(_, report)| report).collect());
    gates.judge(&mut report);
    report.warnings.iter().for_each(console::warn);
    let saved = report::save(&args.saved, "bench", &report);
    console::say(&report).and(saved)?;
    Ok(if report.passed() { Exit::Success } else { Exit::CheckFailed })
}

fn read(path: &Path) -> Result<BenchReport> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::in_file(path, format!("is not a rank's whole result: {cause}"))
    };
    let report: BenchReport =
        serde_json::from_value(report::read_result(path)?).map_err(|cause| damaged(&cause))?;
    match report.histograms.latency.count() == report.requests {
        true => Ok(report),
        false => Err(damaged(&"its histogram does not hold its requests")),
    }
}
