//! Results as one self-contained page.

mod accuracy;
mod axis;
mod bench;
mod capacity;
mod chart;
mod compile;
mod devices;
mod dump;
mod fix;
mod parts;
mod profile;
mod self_test;
mod source;

use accelrig_feeds::text::printable;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::view::AnyResult;
use parts::{Section, Tone, badges};
pub use source::Source;
use source::{measured, provenance};

const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("assets/charts.js"),
    include_str!("assets/tree.js"),
    include_str!("assets/tensor.js"),
    include_str!("assets/table.js"),
);
/// The browser itself then refuses any request.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// A section, and the results that it shows.
type Entry<'a> = (Section, Vec<&'a Source<'a>>);

pub fn page(sources: &[Source]) -> String {
    let entries = entries(sources);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (printable(&title(&entries))) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                main {
                    @if entries.len() > 1 { (summary(&entries)) }
                    @for (at, entry) in entries.iter().enumerate() { (section(at, entry, entries.len() > 1)) }
                    footer { "Drawn by accelrig " (env!("CARGO_PKG_VERSION")) }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

/// All benchmarks share the first section.
fn entries<'a>(sources: &'a [Source]) -> Vec<Entry<'a>> {
    let (mut runs, mut entries) = (Vec::new(), Vec::new());
    for source in sources {
        let section = match source.result {
            AnyResult::Bench(report) => {
                runs.push((source, report));
                continue;
            }
            AnyResult::Capacity(search) => capacity::section(search),
            AnyResult::Compare(comparison) => accuracy::section(comparison),
            AnyResult::Compile(compiled) => compile::section(compiled),
            AnyResult::Dump(tree) => dump::section(tree),
            AnyResult::Fix(fixed) => fix::section(fixed),
            AnyResult::Profile(times) => profile::section(times),
            AnyResult::SelfTest(test) => self_test::section(test),
            AnyResult::Devices(list) => devices::section(list, source.provenance.host.as_ref()),
        };
        entries.push((section, vec![source]));
    }
    runs.sort_by(|a, b| a.1.window.start_unix_s.total_cmp(&b.1.window.start_unix_s));
    if !runs.is_empty() {
        entries.insert(0, (bench::section(&runs), runs.iter().map(|run| run.0).collect()));
    }
    entries
}

/// A tab shows only the start, so that holds what tells pages apart.
fn title(entries: &[Entry]) -> String {
    let [(section, sources)] = entries else {
        let names = Vec::from_iter(entries.iter().flat_map(|entry| &entry.1).map(|source| source.name));
        return format!("{} results: {:.200}", names.len(), names.join(", "));
    };
    let failure = section.badges.iter().find(|badge| badge.0 == Tone::Bad);
    let failure = failure.map_or(String::new(), |badge| format!("{} · ", badge.1));
    let time = measured(sources).map_or(String::new(), |time| format!(" · {time}"));
    format!("{failure}{}: {}{time}", section.kind, section.subject)
}

fn name(sources: &[&Source]) -> String {
    if let [only] = sources { printable(only.name) } else { format!("{} files", sources.len()) }
}

fn summary(entries: &[Entry]) -> Markup {
    html! {
        section.summary {
            h1 { "Summary" }
            div.card.scroll {
                table {
                    thead { tr { th { "Result" } th { "Outcome" } th { "Measured" } } }
                    tbody {
                        @for (at, (section, sources)) in entries.iter().enumerate() {
                            tr {
                                td.wide { a href={ "#result-" (at + 1) } { (section.kind) } div.faint { (name(sources)) } }
                                td.wide {
                                    (badges(&section.badges)) " " span.outcome { (printable(&section.finding)) }
                                    div.faint { (printable(&section.subject)) }
                                }
                                td.faint.time { (measured(sources).as_deref().unwrap_or("not recorded")) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn section(at: usize, (section, sources): &Entry, is_named: bool) -> Markup {
    html! {
        section id={ "result-" (at + 1) } {
            header {
                h1 { (section.kind) (badges(&section.badges)) @if is_named { " " small { (name(sources)) } } }
                p.faint.measured {
                    @if let Some(time) = measured(sources) { "Measured " (time) } @else { "Time of measurement not recorded" }
                }
            }
            p.lead { (printable(&section.subject)) }
            (section.body)
            @for source in sources { (provenance(source)) }
        }
    }
}
