//! What a dump tree holds.

use accelrig_accuracy::dump::DumpReport;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::parts::{Source, execution, grouped, provenance, simulated, tiles, warnings};

pub fn section(source: &Source, dump: &DumpReport) -> Markup {
    let manifest = &dump.manifest;
    let tensors: usize = manifest.samples.iter().map(|sample| sample.tensors.len()).sum();
    html! {
        section.devices {
            h1 { "Dump " (simulated(manifest.execution.simulated)) }
            p.lead {
                b { (printable(&dump.path.to_string_lossy())) }
                " from " (printable(&manifest.device)) " (" (printable(&manifest.precision)) ")"
            }
            (tiles(&[("samples", grouped(manifest.samples.len())), ("tensors", grouped(tensors))]))
            (execution(&manifest.execution))
            (warnings(&manifest.warnings))
            (provenance(source))
        }
    }
}
