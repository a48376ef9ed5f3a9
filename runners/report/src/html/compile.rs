//! What a model was compiled for.

use accelrig_core::compile::CompileReport;
use accelrig_feeds::text::printable;
use maud::html;

use super::parts::{Badge, Section, Tone, duration, execution, warnings};

pub fn section(report: &CompileReport) -> Section {
    let CompileReport { model, output, device, precision, .. } = report;
    let body = html! {
        dl.card.facts {
            dt { "Saved as" } dd { (printable(&output.path)) }
            dt { "SHA-256" } dd { (printable(&output.sha256)) }
            @if let Some(hardware) = &report.hardware { dt { "Hardware" } dd { (printable(hardware)) } }
            dt { "Time taken" } dd { (duration(Some((report.elapsed_s * 1e9) as u64))) }
        }
        (execution(&report.execution))
        (warnings(&report.warnings))
    };
    Section {
        kind: "Compiled model",
        badges: Badge::list([(report.execution.simulated, Tone::Doubt, "simulated")]),
        subject: format!("{} for {device} ({precision})", model.path),
        finding: format!("saved as {}", output.path),
        body,
    }
}
