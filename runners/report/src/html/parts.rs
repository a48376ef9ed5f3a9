//! Pieces that every kind of result uses.
//!
//! Maud escapes markup. A string from a result also goes through `printable`, which spells out the characters
//! that would hide or reorder it.

use accelrig_bench::result::BenchReport;
use accelrig_core::document::{Execution, Provenance, SIMULATED};
use accelrig_core::units::{significant, time};
use accelrig_feeds::text::printable;
use maud::{Markup, PreEscaped, html};
use serde::Serialize;

use crate::view::AnyResult;

/// One result on a page, and where it comes from.
pub struct Source<'a> {
    pub name: &'a str,
    pub provenance: &'a Provenance,
    pub result: AnyResult<'a>,
}

/// In three digits. NaN stands for a figure that there is none of.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if size.is_nan() => "–".into(),
        f64::INFINITY => "∞".into(),
        0.001..1e9 => grouped(significant(value, 3)),
        _ => format!("{value:.2e}"),
    }
}

pub fn duration(nanoseconds: Option<u64>) -> String {
    nanoseconds.map_or("–".into(), |it| time(it as f64).replace("us", "µs"))
}

/// With commas between the thousands.
pub fn grouped(number: impl ToString) -> String {
    let mut text = number.to_string();
    let (start, mut end) = (usize::from(text.starts_with('-')), text.find('.').unwrap_or(text.len()));
    while end > start + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

/// Data for the page's script. With no `<` in it, nothing can end the element early.
pub fn data(class: &str, content: &impl Serialize) -> Markup {
    let json = serde_json::to_string(content).expect("lists of strings and numbers").replace('<', "\\u003c");
    html! { script type="application/json" class=(class) { (PreEscaped(json)) } }
}

pub fn badge(is_good: bool, word: &str) -> Markup {
    html! { span.badge.good[is_good].bad[!is_good] { (word) } }
}

pub fn tiles(tiles: &[(&str, String)]) -> Markup {
    html! { dl.tiles { @for (title, value) in tiles { div { dt { (title) } dd { (value) } } } } }
}

pub fn warnings(warnings: &[String]) -> Markup {
    html! { @for warning in warnings { p.warning { (printable(warning)) } } }
}

/// The outcome of a check, in the lines that the terminal shows.
pub fn verdict(holds: bool, text: &str) -> Markup {
    html! { div.warning.good[holds].bad[!holds] { @for line in text.lines() { div { (printable(line)) } } } }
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
        AnyResult::SelfTest(result) => (Some(&result.model), Some(&result.versions), Some(result.seed)),
    };
    html! {
        details.provenance {
            summary { "How " (printable(source.name)) " was made" }
            dl {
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

pub fn simulated(is_simulated: bool) -> Markup {
    html! { @if is_simulated { span.badge.doubt title=(SIMULATED) { "simulated" } " " } }
}

pub fn execution(it: &Execution) -> Markup {
    html! { @for line in it.to_string().lines() { p.note { (printable(line)) } } }
}
