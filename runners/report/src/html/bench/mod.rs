//! The page of one benchmark, or of several together.

mod charts;
mod run;
mod speed;
mod table;

use accelrig_bench::result::BenchReport;
use accelrig_core::units::plural;
use maud::{Markup, html};

use super::chart::PALETTE;
use super::parts::{Badge, Section, Tone, duration, figure, tiles};
use super::source::Source;
use run::Run;
use table::percentile;

const MOST_NAMED: usize = 3;

/// Takes the results in the order measured.
pub fn section(results: &[(&Source, &BenchReport)]) -> Section {
    let runs = run::runs(results);
    if runs.len() == 1 { single(&runs) } else { several(&runs) }
}

fn single(runs: &[Run]) -> Section {
    let report = runs[0].report;
    let setup = &report.setup;
    let median = percentile(report, "p50", report.latency.latency_ns.p50);
    Section {
        kind: "Benchmark",
        badges: table::outcome(report),
        subject: format!(
            "{} on {} ({}); batch {}, {}, {}",
            setup.model.path,
            setup.device,
            run::precision(report),
            setup.batch,
            plural(setup.streams, "stream"),
            run::load(report)
        ),
        finding: format!("{} items / sec, median latency {median}", figure(report.throughput.items_per_sec)),
        body: html! { (headline(report)) (table::remarks(report)) (table::table(runs)) (overlaid(runs)) },
    }
}

fn several(runs: &[Run]) -> Section {
    let (findings, differing) = (speed::findings(runs), run::differences(runs));
    let unranked = runs.iter().filter(|run| run.caveat().is_some()).count();
    let last = &runs[runs.len().saturating_sub(PALETTE.len())..];
    let body = html! {
        div.card.findings {
            @for finding in &findings { p { (finding) } }
            @if unranked > 0 { p { "Not ranked, being incomplete or simulated: " (plural(unranked, "run")) "." } }
            @if differing.is_empty() {
                p { "The runs have equal settings" @if runs.len() > 2 { ", so the last is set against the first" } "." }
            } @else {
                p { "The runs differ in: " b { (differing.join(", ")) } "." }
            }
        }
        (speed::charts(runs))
        (table::table(runs))
        @if last.len() < runs.len() { h2 { "The last " (last.len()) " runs" } }
        (overlaid(last))
    };
    let models = distinct(runs.iter().map(|run| &*run.report.setup.model.path), "model");
    let devices = distinct(runs.iter().map(|run| &*run.report.setup.device), "device");
    Section {
        kind: "Benchmarks",
        badges: doubts(runs),
        subject: format!("{} runs of {models} on {devices}", runs.len()),
        finding: findings.into_iter().next().unwrap_or_default(),
        body,
    }
}

/// The names, or their number if there are many.
fn distinct<'a>(names: impl Iterator<Item = &'a str>, noun: &str) -> String {
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    names.dedup();
    if names.len() > MOST_NAMED { plural(names.len(), noun) } else { names.join(" and ") }
}

fn overlaid(runs: &[Run]) -> Markup {
    html! {
        div.card { (charts::percentiles(runs)) }
        div.pair { @for chart in charts::over_time(runs) { div.card { (chart) } } }
    }
}

/// The ranking comes before the runs' own warnings, so the heading counts those.
fn doubts(runs: &[Run]) -> Vec<Badge> {
    let badge = |test: fn(&BenchReport) -> bool, tone, what| {
        let count = runs.iter().filter(|run| test(run.report)).count();
        (count > 0).then(|| Badge(tone, format!("{count} {what}")))
    };
    let badges = [
        badge(|report| !report.throughput.complete, Tone::Bad, "incomplete"),
        badge(|report| !report.passed(), Tone::Bad, "failed a check"),
        badge(|report| report.setup.execution.simulated, Tone::Doubt, "simulated"),
        badge(|report| !report.warnings.is_empty(), Tone::Doubt, "with warnings"),
    ];
    badges.into_iter().flatten().collect()
}

fn headline(report: &BenchReport) -> Markup {
    let mut figures = vec![
        ("items / sec", figure(report.throughput.items_per_sec)),
        ("median latency", percentile(report, "p50", report.latency.latency_ns.p50)),
        ("p99 latency", percentile(report, "p99", report.latency.latency_ns.p99)),
        ("median wait in the queue", percentile(report, "p50", report.latency.waiting_ns.p50)),
        ("elapsed", duration(Some((report.throughput.elapsed_s * 1e9) as u64))),
    ];
    if let Some(accuracy) = &report.checks.accuracy {
        let top5 = accuracy.top5.filter(|_| accuracy.has_over_five_classes());
        for (title, share) in [("top-1 accuracy", Some(accuracy.top1)), ("top-5 accuracy", top5)] {
            figures.extend(share.map(|share| (title, format!("{:.2}%", 100.0 * share))));
        }
    }
    let padding = report.throughput.padding_share;
    figures.extend((padding > 0.0).then(|| ("padding", format!("{:.1}%", 100.0 * padding))));
    tiles(&figures)
}
