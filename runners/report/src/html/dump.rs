//! What a dump tree holds.

use accelrig_accuracy::dump::DumpReport;
use accelrig_feeds::text::printable;
use maud::html;

use super::parts::{Badge, Section, Tone, execution, grouped, tiles, warnings};

pub fn section(dump: &DumpReport) -> Section {
    let (manifest, folder) = (&dump.manifest, dump.path.to_string_lossy());
    let samples = manifest.samples.len();
    let tensors: usize = manifest.samples.iter().map(|sample| sample.tensors.len()).sum();
    let body = html! {
        (tiles(&[(if samples == 1 { "sample" } else { "samples" }, grouped(samples)), ("tensors", grouped(tensors))]))
        p { "Saved in " code { (printable(&folder)) } }
        (execution(&manifest.execution))
        (warnings(&manifest.warnings))
    };
    Section {
        kind: "Dump",
        badges: Badge::list([(manifest.execution.simulated, Tone::Doubt, "simulated")]),
        subject: format!("{} on {} ({})", dump.model.path, manifest.device, manifest.precision),
        finding: format!("saved in {folder}"),
        body,
    }
}
