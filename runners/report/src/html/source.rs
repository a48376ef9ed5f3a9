//! Where a result comes from, and when it was measured.

use accelrig_bench::result::BenchReport;
use accelrig_core::document::Provenance;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::parts::date;
use crate::view::AnyResult;

/// One result on a page.
pub struct Source<'a> {
    pub name: &'a str,
    pub provenance: &'a Provenance,
    pub result: AnyResult<'a>,
}

impl Source<'_> {
    fn measured_unix_s(&self) -> Option<f64> {
        match self.result {
            // A merged result is made later than it was measured.
            AnyResult::Bench(report) => Some(report.window.start_unix_s),
            _ => self.provenance.created_unix_s.map(|seconds| seconds as f64),
        }
    }
}

/// The time, or the first and the last, of sources in the order measured.
pub fn measured(sources: &[&Source]) -> Option<String> {
    let [first, last] = [sources.first()?, sources.last()?].map(|it| it.measured_unix_s().and_then(date));
    first.zip(last).map(|(first, last)| if first == last { first } else { format!("{first} to {last}") })
}

pub fn provenance(source: &Source) -> Markup {
    let (model, versions, seed) = match source.result {
        AnyResult::Bench(BenchReport { setup, .. }) => {
            (Some(&setup.model), Some(&setup.versions), Some(setup.seed))
        }
        AnyResult::Capacity(result) => (Some(&result.model), Some(&result.versions), Some(result.seed)),
        AnyResult::Compare(result) => (result.model.as_ref(), Some(&result.versions), Some(result.seed)),
        AnyResult::Compile(result) => (Some(&result.model), Some(&result.versions), None),
        AnyResult::Devices(_) => (None, None, None),
        AnyResult::Dump(result) => (Some(&result.model), Some(&result.versions), Some(result.manifest.seed)),
        AnyResult::Fix(result) => (Some(&result.model), Some(&result.versions), Some(result.seed)),
        AnyResult::Profile(result) => (Some(&result.model), Some(&result.versions), Some(result.seed)),
        AnyResult::SelfTest(result) => (Some(&result.model), Some(&result.versions), Some(result.seed)),
    };
    html! {
        details.provenance {
            summary { "How " (printable(source.name)) " was made" }
            dl {
                @if let Some(time) = source.measured_unix_s().and_then(date) { dt { "Measured" } dd { (time) } }
                dt { "Command" }
                dd { @for word in &source.provenance.command { code { (printable(word)) } " " } }
                @if let Some(model) = model {
                    dt { "Model" } dd { (printable(&model.path)) ", SHA-256 " (printable(&model.sha256)) }
                }
                @if let Some(host) = &source.provenance.host {
                    dt { "Host" }
                    dd {
                        (printable(&host.name))
                        @if let Some(cpu) = &host.cpu { ", " (printable(cpu)) }
                        @if let Some(cores) = host.cores { ", " (cores) " cores" }
                    }
                }
                @if let Some(versions) = versions {
                    dt { "Versions" }
                    dd { "accelrig " (printable(&versions.accelrig)) ", runtime " (printable(&versions.runtime)) }
                }
                @if let Some(seed) = seed { dt { "Seed" } dd { (seed) } }
            }
        }
    }
}
