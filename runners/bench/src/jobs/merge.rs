//! One result, and one output feed, from those of all ranks.

use std::path::{Path, PathBuf};

use accelrig_core::document::ResultFiles;
use accelrig_core::paths::has_extension;
use accelrig_core::trust::NamedFiles;
use accelrig_core::warnings::grouped;
use accelrig_core::{Context, outputs};
use accelrig_feeds::{Error, Result};

use crate::gate::{GateOptions, Gates, read_result};
use crate::ranks;
use crate::result::{self, BenchReport};

pub struct MergeOptions {
    /// Every rank's JSON, or the output feed beside it.
    pub results: Vec<PathBuf>,
    /// Where the ranks' output feeds are joined.
    pub output: Option<PathBuf>,
    pub saved: ResultFiles,
    pub gates: GateOptions,
}

pub fn merge(options: &MergeOptions, context: &Context) -> Result<BenchReport> {
    let files = NamedFiles::default().data(options.results.iter().chain(&options.gates.baseline));
    context.job(&files, |context| run(options, context))
}

fn run(options: &MergeOptions, context: &Context) -> Result<BenchReport> {
    let gates = Gates::new(&options.gates)?;
    // A rank's feed stands for the result beside it, so that `out.rank*` names each rank once.
    let is_feed = |path: &Path| has_extension(path, &["npz", "popef", "safetensors"]);
    let (feeds, mut paths): (Vec<_>, Vec<_>) =
        options.results.iter().cloned().partition(|path| is_feed(path));
    for beside in feeds.iter().map(|feed| feed.with_extension("json")) {
        if !paths.contains(&beside) {
            paths.push(beside);
        }
    }
    let mut results = paths.iter().map(|path| Ok((path.clone(), read(path)?))).collect::<Result<Vec<_>>>()?;
    result::order_ranks(&mut results)?;

    let written: Vec<_> = results
        .iter()
        .filter_map(|(path, it)| {
            it.sharing.output.as_ref().map(|output| (output.locate(path), output, it.throughput.requests))
        })
        .collect();
    let inputs: Vec<PathBuf> = paths
        .into_iter()
        .chain(written.iter().map(|it| it.0.clone()))
        .chain(options.gates.baseline.clone())
        .collect();
    outputs::check(options.output.iter().chain(options.saved.paths()), &inputs, context)?;
    if let Some(output) = &options.output {
        if let Some((path, _)) = results.iter().find(|(_, report)| report.sharing.output.is_none()) {
            return Err(Error::in_file(
                path,
                "this rank wrote no output feed for -o to join; a result goes to --json",
            ));
        }
        ranks::join_feeds(&written, output, &results[0].1.setup.device, context)?;
    }

    let mut report = result::merge(results.into_iter().map(|(_, report)| report).collect());
    report.judge(&gates);
    report.warnings = grouped([report.warnings, context.take_warnings()].concat());
    Ok(report)
}

fn read(path: &Path) -> Result<BenchReport> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::in_file(path, format!("is not a rank's whole result: {cause}"))
    };
    let report: BenchReport = serde_json::from_value(read_result(path)?).map_err(|cause| damaged(&cause))?;
    match report.histograms.latency.count() == report.throughput.requests {
        true => Ok(report),
        false => Err(damaged(&"its histogram does not hold its requests")),
    }
}
