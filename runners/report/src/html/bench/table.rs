//! The table of runs, and what qualifies each run's figures.

use accelrig_bench::confidence::PERCENTILES;
use accelrig_bench::result::BenchReport;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::run::{Run, Setting, differences};
use crate::html::parts::{
    Badge, Tone, badges, date, duration, execution, figure, grouped, verdict, warnings,
};
use crate::text::AsText;

pub fn outcome(report: &BenchReport) -> Vec<Badge> {
    Badge::list([
        (!report.throughput.complete, Tone::Bad, "INCOMPLETE"),
        (!report.passed(), Tone::Bad, "FAILED A CHECK"),
        (report.setup.execution.simulated, Tone::Doubt, "simulated"),
        (report.open_loop.as_ref().is_some_and(|load| load.saturated), Tone::Doubt, "saturated"),
        (report.steadiness.unstable, Tone::Doubt, "unstable"),
    ])
}

/// With a star where too few requests support it.
pub fn percentile(report: &BenchReport, name: &str, value: Option<u64>) -> String {
    let is_unsupported = value.is_some() && report.is_unsupported(name);
    format!("{}{}", duration(value), if is_unsupported { "*" } else { "" })
}

pub fn remarks(report: &BenchReport) -> Markup {
    let (checks, cause) = (&report.checks, report.throughput.error.as_deref().unwrap_or("no cause recorded"));
    // The options are listed among the settings.
    let mut caveats = report.setup.execution.clone();
    caveats.provider_options.clear();
    html! {
        @if !report.throughput.complete {
            (verdict(false, &format!("Incomplete ({cause}; {} failed): these are the figures so far", report.throughput.failed)))
        }
        @for check in checks.check.iter().chain(&checks.verify) { (verdict(check.passed(), &AsText(check).to_string())) }
        @for slo in &checks.slo { (verdict(slo.met, &AsText(slo).to_string())) }
        @if let Some(baseline) = &checks.baseline { (verdict(!baseline.regressed, &AsText(baseline).to_string())) }
        (execution(&caveats))
        (warnings(&report.warnings))
    }
}

fn settings<'a>(settings: impl Iterator<Item = &'a Setting>) -> Markup {
    html! { @for (name, value) in settings { span.setting { (name) " " b { (printable(value)) } } " " } }
}

pub fn table(runs: &[Run]) -> Markup {
    let (are_several, differing) = (runs.len() > 1, differences(runs));
    let has_stars = runs.iter().any(|Run { report, .. }| {
        report.throughput.requests > 0 && !report.latency.unsupported_percentiles.is_empty()
    });
    html! {
        div.card {
            div.scroll {
                table.runs {
                    thead {
                        tr {
                            th.number { "#" } th { "Run" } th.number { "Requests" } th.number { "Items / sec" }
                            @for (_, quantile) in PERCENTILES { th.number { "p" (quantile * 100.0) } }
                            th.number { "max" }
                        }
                    }
                    tbody {
                        @for (at, run) in runs.iter().enumerate() {
                            tr {
                                td.number.faint { (at + 1) }
                                td.wide { @if are_several { (run.key()) } (run.name) }
                                (figures(run.report))
                            }
                            @if are_several {
                                tr.remarks {
                                    td {}
                                    td colspan="8" {
                                        p.faint {
                                            (badges(&outcome(run.report))) " "
                                            (settings(run.settings.iter().filter(|it| differing.contains(&it.0))))
                                            span.setting { (date(run.report.window.start_unix_s).unwrap_or_default()) }
                                        }
                                        (remarks(run.report))
                                    }
                                }
                            }
                            @for (index, part) in run.report.sharing.parts.iter().enumerate() {
                                tr {
                                    td {}
                                    td.faint.wide { (printable(&part.title(index))) (badges(&outcome(part))) }
                                    (figures(part))
                                }
                            }
                        }
                    }
                }
            }
            @if has_stars { p.note { "* Too few requests support this percentile." } }
            p.note.shared {
                @if are_several { "In all runs: " }
                (settings(runs[0].settings.iter().filter(|it| !differing.contains(&it.0))))
            }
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
