//! Results read back from their JSON, to be drawn.

use std::path::Path;

use accelrig_accuracy::compare::{Gate, Status, Verdict};
use accelrig_accuracy::fix::FixReport;
use accelrig_accuracy::jobs::CompareReport;
use accelrig_bench::jobs::{CapacityReport, SelfTestReport};
use accelrig_bench::profile::ProfileReport;
use accelrig_bench::result::BenchReport;
use accelrig_core::compile::CompileReport;
use accelrig_core::document::{Provenance, SCHEMA};
use accelrig_core::survey::Survey;
use accelrig_feeds::text::{self, printable};
use accelrig_feeds::{AtomicFile, Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::html::{self, Source};
use crate::view::View;

const ADVICE: &str = "name a file that accelrig wrote with --json";

pub struct SavedResult {
    name: String,
    provenance: Provenance,
    result: Box<dyn View>,
}

/// Read first and alone, because a newer schema may change everything else.
#[derive(Deserialize)]
struct Heading {
    schema: u64,
    kind: Option<String>,
}

/// Benchmarks are drawn together.
pub fn save_page(path: &Path, results: &[SavedResult]) -> Result<()> {
    let sources = results.iter().map(|saved| Source {
        name: &saved.name,
        provenance: &saved.provenance,
        result: saved.result.view(),
    });
    AtomicFile::save(path, html::page(&Vec::from_iter(sources)).as_bytes())
}

impl SavedResult {
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Err(Error::in_file(path, "is a folder").advice(ADVICE));
        }
        Self::parse(&text::read(path)?, path.display().to_string())
            .map_err(|error| error.context(path.display()))
    }

    fn parse(json: &str, name: String) -> Result<Self> {
        if !json.trim_start().starts_with('{') {
            return Err(Error::input("is not a result").advice(ADVICE));
        }
        let Heading { schema, kind } = typed(json)?;
        match schema {
            0 => return Err(damaged("there is no schema 0")),
            1..=SCHEMA => {}
            newer => return Err(Error::too_new("schema", newer, SCHEMA)),
        }
        let result: Box<dyn View> = match kind.as_deref().unwrap_or_default() {
            "bench" => Box::new(checked_bench(typed(json)?)?),
            "capacity" => Box::new(typed::<CapacityReport>(json)?),
            "compare" => Box::new(checked_comparison(typed(json)?)?),
            "compile" => Box::new(typed::<CompileReport>(json)?),
            "devices" => Box::new(typed::<Survey>(json)?),
            "fix" => Box::new(checked_fix(typed(json)?)?),
            "profile" => Box::new(typed::<ProfileReport>(json)?),
            "self-test" => Box::new(typed::<SelfTestReport>(json)?),
            other => {
                return Err(Error::input(format!("a result of kind '{:.40}' has no page", printable(other)))
                    .advice("the kinds are bench, capacity, compare, compile, devices, fix, profile and self-test"));
            }
        };
        Ok(Self { name, provenance: typed(json)?, result })
    }
}

fn checked_bench(report: BenchReport) -> Result<BenchReport> {
    let is_whole = report.histograms.latency.count() == report.throughput.requests;
    if is_whole { Ok(report) } else { Err(damaged("its histogram does not hold its requests")) }
}

/// A page must never say "pass" over a failure.
fn checked_comparison(report: CompareReport) -> Result<CompareReport> {
    let has_failure = !report.culprits.is_empty()
        || report.outputs.iter().any(|output| output.status == Status::Fail)
        || report.gate == Gate::All && report.tensors.iter().any(|row| row.status == Status::Fail);
    if report.verdict == Verdict::Pass && has_failure {
        Err(damaged("it passes, yet lists failures"))
    } else {
        Ok(report)
    }
}

fn checked_fix(report: FixReport) -> Result<FixReport> {
    let is_whole = report.mending.met == report.mending.reason.is_none();
    if is_whole { Ok(report) } else { Err(damaged("its `met` and its `reason` disagree")) }
}

fn damaged(cause: impl ToString) -> Error {
    Error::input(format!("is damaged: {:.200}", printable(&cause.to_string()))).advice(ADVICE)
}

fn typed<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(damaged)
}
