//! One benchmark among those of a page: its name, its colour and its settings.

use accelrig_bench::result::{BatchingSummary, BenchReport, Input};
use accelrig_core::units::time;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use crate::html::chart::{Colour, GREY, PALETTE, css};
use crate::html::parts::figure;
use crate::html::source::Source;

/// A setting's name and value.
pub type Setting = (&'static str, String);

pub struct Run<'a> {
    pub report: &'a BenchReport,
    /// Printable. Every chart calls the run so, and draws it in its colour.
    pub name: String,
    pub colour: Colour,
    /// Runs with equal settings are runs of one thing.
    pub settings: Vec<Setting>,
}

/// The last runs get the colours.
pub fn runs<'a>(results: &[(&Source, &'a BenchReport)]) -> Vec<Run<'a>> {
    let grey = results.len().saturating_sub(PALETTE.len());
    let run = |(at, &(source, report)): (usize, &(&Source, &'a BenchReport))| {
        // A copy of a model under another name is the same model.
        let mut models = results.iter().map(|other| &other.1.setup.model);
        let model =
            models.find(|model| model.sha256 == report.setup.model.sha256).unwrap_or(&report.setup.model);
        let mut settings = vec![("model", format!("{} ({:.8})", model.path, model.sha256))];
        settings.extend(other_settings(source, report));
        let colour = at.checked_sub(grey).map_or(GREY, |place| PALETTE[place]);
        Run { report, name: printable(source.name), colour, settings }
    };
    results.iter().enumerate().map(run).collect()
}

fn other_settings(source: &Source, report: &BenchReport) -> [Setting; 11] {
    let setup = &report.setup;
    let processor = source.provenance.host.as_ref().and_then(|host| host.cpu.as_deref());
    let mut hardware = Vec::from_iter(setup.hardware.as_deref().into_iter().chain(processor).map(str::trim));
    hardware.dedup();
    let copies = report.sharing.parts.len();
    [
        ("batch", setup.batch.to_string()),
        ("inputs", Vec::from_iter(setup.inputs.iter().map(input)).join(", ")),
        (
            "device",
            if copies > 1 { format!("{} ({copies} parts)", setup.device) } else { setup.device.clone() },
        ),
        ("hardware", if hardware.is_empty() { "unknown".into() } else { hardware.join(" with ") }),
        ("runtime", report.runtime().into()),
        ("precision", precision(report)),
        ("provider options", setup.execution.options().unwrap_or("none".into())),
        ("feeding", setup.feeding.name().into()),
        ("streams", setup.streams.to_string()),
        ("threads", setup.threads.map_or("default".into(), |threads| threads.to_string())),
        ("load", load(report)),
    ]
}

fn input(input: &Input) -> String {
    let sizes = input.shape.iter().flatten().map(|size| size.map_or("?".into(), |size| size.to_string()));
    format!("{} {} [{}]", input.name, input.dtype, Vec::from_iter(sizes).join(", "))
}

pub fn precision(report: &BenchReport) -> String {
    format!("{}{}", report.setup.precision, if report.setup.quantised { ", quantised" } else { "" })
}

pub fn load(report: &BenchReport) -> String {
    let batched = |it: &BatchingSummary| format!(", batched for up to {}", time(it.max_delay_ns as f64));
    let inflight = format!(
        "{} in flight{}",
        report.setup.inflight,
        report.throughput.batching.as_ref().map(batched).unwrap_or_default()
    );
    report.open_loop.as_ref().map_or(inflight.clone(), |load| {
        format!("{} arrivals at {} a second, up to {inflight}", load.arrivals, figure(load.offered_rate))
    })
}

/// The names of the settings that are not the same in all runs.
pub fn differences(runs: &[Run]) -> Vec<&'static str> {
    let settings = runs.iter().take(1).flat_map(|first| &first.settings);
    settings
        .filter(|setting| runs.iter().any(|run| !run.settings.contains(setting)))
        .map(|setting| setting.0)
        .collect()
}

impl Run<'_> {
    /// Why its times say nothing of a device's speed.
    pub fn caveat(&self) -> Option<&'static str> {
        let incomplete = (!self.report.throughput.complete).then_some("incomplete");
        incomplete.or(self.report.setup.execution.simulated.then_some("simulated"))
    }

    pub fn label(&self) -> String {
        self.caveat().map_or(self.name.clone(), |caveat| format!("{} ({caveat})", self.name))
    }

    pub fn key(&self) -> Markup {
        html! { span.key style=(css(self.colour)) { "●" } }
    }
}
