//! The list of devices.

use accelrig_core::survey::Survey;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::parts::{Source, badge, provenance, simulated};

pub fn section(source: &Source, list: &Survey) -> Markup {
    html! {
        section.devices {
            h1 { "Devices" }
            div.card.scroll {
                table {
                    thead { tr { th { "Device" } th { "State" } th { "Detail" } } }
                    tbody {
                        @for it in &list.devices {
                            tr {
                                th { (printable(&it.device)) }
                                td { (badge(it.usable, if it.usable { "usable" } else { "missing" })) " " (simulated(it.simulated)) }
                                td.wide {
                                    @for line in it.detail.lines() { div { (printable(line)) } }
                                    @if let Some(library) = &it.library { div.faint { (printable(library)) } }
                                }
                            }
                        }
                    }
                }
            }
            (provenance(source))
        }
    }
}
