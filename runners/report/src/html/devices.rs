//! The list of devices.

use accelrig_core::document::Host;
use accelrig_core::survey::Survey;
use accelrig_feeds::text::printable;
use maud::html;

use super::parts::{Badge, Section, Tone, badges};

pub fn section(list: &Survey, host: Option<&Host>) -> Section {
    let body = html! {
        div.card.scroll {
            table.devices {
                thead { tr { th { "Device" } th { "State" } th { "Detail" } } }
                tbody {
                    @for it in &list.devices {
                        tr {
                            th { (printable(&it.device)) }
                            td {
                                (badges(&Badge::list([
                                    (it.usable, Tone::Good, "usable"),
                                    (!it.usable, Tone::Bad, "missing"),
                                    (it.simulated, Tone::Doubt, "simulated"),
                                ])))
                            }
                            td.wide {
                                @for line in it.detail.lines() { div { (printable(line)) } }
                                @if let Some(library) = &it.library { div.faint { (printable(library)) } }
                            }
                        }
                    }
                }
            }
        }
    };
    let usable = list.devices.iter().filter(|device| device.usable).count();
    Section {
        kind: "Devices",
        badges: Vec::new(),
        subject: format!("on {}", host.map_or("an unknown host", |host| &host.name)),
        finding: format!("{usable} of {} usable", list.devices.len()),
        body,
    }
}
