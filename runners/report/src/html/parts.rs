//! Pieces that every kind of result uses.
//!
//! Maud escapes markup. A string from a result also goes through `printable`, which spells out the characters
//! that would hide or reorder it.

use accelrig_core::document::Execution;
use accelrig_core::units::{significant, time};
use accelrig_feeds::text::printable;
use maud::{Markup, PreEscaped, Render, html};
use serde::Serialize;

/// What a page shows of one result, or of several benchmarks. Its strings are plain text, as the result has them.
pub struct Section {
    pub kind: &'static str,
    pub badges: Vec<Badge>,
    /// What ran, and where.
    pub subject: String,
    /// The answer in a few words, for the summary of several results.
    pub finding: String,
    pub body: Markup,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Bad,
    Doubt,
}

pub struct Badge(pub Tone, pub String);

impl Badge {
    /// Those whose condition holds.
    pub fn list<const N: usize>(candidates: [(bool, Tone, &str); N]) -> Vec<Self> {
        candidates.into_iter().filter(|it| it.0).map(|(_, tone, word)| Self(tone, word.into())).collect()
    }
}

impl Render for Badge {
    fn render(&self) -> Markup {
        let Self(tone, word) = self;
        html! { span.badge.good[*tone == Tone::Good].bad[*tone == Tone::Bad].doubt[*tone == Tone::Doubt] { (word) } }
    }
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

/// In UTC, so that a page reads the same wherever it is made.
pub fn date(unix_s: f64) -> Option<String> {
    let time = jiff::Timestamp::from_second(unix_s as i64).ok()?;
    Some(time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())
}

pub fn badges(all: &[Badge]) -> Markup {
    html! { @for badge in all { " " (badge) } }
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

pub fn execution(it: &Execution) -> Markup {
    html! { @for line in it.to_string().lines() { p.note { (printable(line)) } } }
}
