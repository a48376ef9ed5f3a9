//! The page of one benchmark, or of several together.

mod charts;

use accelrig_bench::confidence::PERCENTILES;
use accelrig_bench::result::BenchReport;
use accelrig_core::units::plural;
use accelrig_feeds::text::printable;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::chart::{PALETTE, css};
use super::parts::{
    Source, badge, duration, execution, figure, grouped, provenance, simulated, tiles, verdict, warnings,
};
use crate::text::AsText;

pub type Run<'a> = (&'a Source<'a>, &'a BenchReport);

pub fn section(mut runs: Vec<Run>) -> Markup {
    runs.sort_by(|a, b| a.1.window.start_unix_s.total_cmp(&b.1.window.start_unix_s));
    let overlaid = &runs[runs.len().saturating_sub(PALETTE.len())..];
    html! {
        section.bench {
            @if let [(_, only)] = runs[..] {
                h1 { "Benchmark " (badges(only)) }
                p.lead { (setting(only)) }
                (headline(only))
                (remarks(only))
            } @else {
                h1 { "Benchmarks" (doubts(&runs)) small { (runs.len()) " runs, in the order measured" } }
                (warnings(differences(&runs).as_slice()))
            }
            (table(&runs, runs.len() - overlaid.len()))
            @if runs.len() > 1 {
                div.pair { @for chart in charts::trend(&runs) { div.card { (chart) } } }
            }
            @if overlaid.len() < runs.len() { h2 { "The last " (overlaid.len()) " runs" } }
            div.card { (charts::percentiles(overlaid)) }
            div.pair { @for chart in charts::over_time(overlaid) { div.card { (chart) } } }
            @for (source, _) in &runs { (provenance(source)) }
        }
    }
}

fn badges(report: &BenchReport) -> Markup {
    html! {
        (simulated(report.setup.execution.simulated))
        @if !report.throughput.complete { (badge(false, "INCOMPLETE")) " " }
        @if !report.passed() { (badge(false, "FAILED A CHECK")) " " }
        @if report.open_loop.as_ref().is_some_and(|load| load.saturated) { span.badge.doubt { "saturated" } " " }
        @if report.steadiness.unstable { span.badge.doubt { "unstable" } }
    }
}

/// The table of many runs scrolls, and must not hide these.
fn doubts(runs: &[Run]) -> Markup {
    let count = |test: fn(&BenchReport) -> bool| runs.iter().filter(|run| test(run.1)).count();
    let counts = [
        (count(|report| !report.throughput.complete), "bad", "incomplete"),
        (count(|report| !report.passed()), "bad", "failed a check"),
        (count(|report| report.setup.execution.simulated), "doubt", "simulated"),
        (count(|report| !report.warnings.is_empty()), "doubt", "with warnings"),
    ];
    html! {
        @for (count, class, what) in counts {
            @if count > 0 { span class={ "badge " (class) } { (count) " " (what) } }
        }
    }
}

fn setting(report: &BenchReport) -> String {
    let load = match &report.open_loop {
        Some(load) => format!("{} arrivals at {} a second", load.arrivals, figure(load.offered_rate)),
        None => format!("{} in flight", report.setup.inflight),
    };
    let feeding = report.setup.feeding.name();
    let precision =
        format!("{}{}", report.setup.precision, if report.setup.quantised { ", quantised" } else { "" });
    let (model, device, batch, streams) = (
        &report.setup.model.path,
        &report.setup.device,
        report.setup.batch,
        plural(report.setup.streams, "stream"),
    );
    printable(&format!("{model} on {device} ({precision}); batch {batch}, {streams}, {feeding}, {load}"))
}

/// With a star where too few requests support report.
fn percentile(report: &BenchReport, name: &str, value: Option<u64>) -> String {
    let is_unsupported = value.is_some() && report.is_unsupported(name);
    format!("{}{}", duration(value), if is_unsupported { "*" } else { "" })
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
        let shares = [("top-1 accuracy", Some(accuracy.top1)), ("top-5 accuracy", accuracy.top5)];
        figures.extend(
            shares.iter().filter_map(|&(title, report)| Some((title, format!("{:.2}%", 100.0 * report?)))),
        );
    }
    tiles(&figures)
}

/// Everything that qualifies a run's figures.
fn remarks(report: &BenchReport) -> Markup {
    let cause = report.throughput.error.as_deref().unwrap_or("no cause recorded");
    let ending =
        format!("Incomplete ({cause}; {} failed): these are the figures so far", report.throughput.failed);
    let checks = report
        .checks
        .check
        .iter()
        .chain(&report.checks.verify)
        .map(|check| (check.passed(), AsText(check).to_string()));
    let verdicts = ((!report.throughput.complete).then_some((false, ending)).into_iter().chain(checks))
        .chain(report.checks.slo.iter().map(|slo| (slo.met, AsText(slo).to_string())))
        .chain(
            report.checks.baseline.iter().map(|baseline| (!baseline.regressed, AsText(baseline).to_string())),
        );
    html! {
        @for (holds, text) in verdicts { (verdict(holds, &text)) }
        (execution(&report.setup.execution))
        (warnings(&report.warnings))
    }
}

/// A line through unlike runs is no trend, and the reader must know.
fn differences(runs: &[Run]) -> Option<String> {
    let facts = |(source, report): &Run| -> [(&str, Value); 10] {
        [
            ("model", json!(report.setup.model.sha256)),
            ("inputs", json!(report.setup.inputs)),
            ("device", json!((&report.setup.device, report.sharing.parts.len()))),
            (
                "hardware",
                json!((&report.setup.hardware, source.provenance.host.as_ref().map(|host| &host.cpu))),
            ),
            ("runtime", json!(report.runtime())),
            ("precision", json!(report.setup.precision)),
            ("provider options", json!(report.setup.execution.provider_options)),
            ("feeding", json!(report.setup.feeding)),
            ("streams or threads", json!((report.setup.streams, report.setup.threads))),
            (
                "load",
                json!((
                    report.setup.inflight,
                    report.open_loop.as_ref().map(|load| (&load.arrivals, load.offered_rate))
                )),
            ),
        ]
    };
    let all: Vec<_> = runs.iter().map(facts).collect();
    let differing = all.first()?.iter().filter(|fact| all.iter().any(|other| !other.contains(fact)));
    let names: Vec<_> = differing.map(|(name, _)| *name).collect();
    (!names.is_empty()).then(|| format!("These runs differ in: {}", names.join(", ")))
}

fn table(runs: &[Run], first_overlaid: usize) -> Markup {
    let has_stars = runs.iter().any(|(_, report)| {
        report.throughput.requests > 0 && !report.latency.unsupported_percentiles.is_empty()
    });
    html! {
        div.card.scroll.bounded {
            table.runs {
                thead {
                    tr {
                        th.number { "#" } th { "Run" } th.number { "Requests" } th.number { "Items / sec" }
                        @for (_, quantile) in PERCENTILES { th.number { "p" (quantile * 100.0) } }
                        th.number { "max" }
                    }
                }
                tbody {
                    @for (at, (source, report)) in runs.iter().enumerate() {
                        tr {
                            td.number.faint { (at + 1) }
                            td.wide {
                                @if let Some(place) = at.checked_sub(first_overlaid) {
                                    span.key style=(css(PALETTE[place])) { "●" }
                                }
                                (printable(source.name))
                                @if runs.len() > 1 { " " (badges(report)) div.faint { (setting(report)) } }
                            }
                            (figures(report))
                        }
                        @if runs.len() > 1 { tr.remarks { td {} td colspan="8" { (remarks(report)) } } }
                        @for (index, part) in report.sharing.parts.iter().enumerate() {
                            tr { td {} td.faint { (printable(&part.title(index))) " " (badges(part)) } (figures(part)) }
                        }
                    }
                }
            }
            @if has_stars { p.note { "* Too few requests support this percentile." } }
        }
    }
}

fn figures(report: &BenchReport) -> Markup {
    let times = &report.latency.latency_ns;
    html! {
        td.number { (grouped(report.throughput.requests)) }
        td.number { (figure(report.throughput.items_per_sec)) }
        @for ((name, _), value) in PERCENTILES.iter().zip([times.p50, times.p90, times.p99, times.p999]) {
            td.number.unsupported[report.is_unsupported(name)] { (percentile(report, name, value)) }
        }
        td.number { (duration(times.max)) }
    }
}
