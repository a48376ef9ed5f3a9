//! What a model was compiled for.

use accelrig_core::compile::CompileReport;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::parts::{Source, execution, provenance, simulated, warnings};

pub fn section(source: &Source, it: &CompileReport) -> Markup {
    html! {
        section.devices {
            h1 { "Compiled model " (simulated(it.execution.simulated)) }
            p.lead { b { (printable(&it.output.path)) } " for " (printable(&it.device)) " (" (printable(&it.precision)) ")" }
            p.note { "SHA-256 " code { (printable(&it.output.sha256)) } }
            (execution(&it.execution))
            (warnings(&it.warnings))
            (provenance(source))
        }
    }
}
