//! The conformance checks on one device.

use accelrig_bench::jobs::SelfTestReport;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::parts::{Source, badge, execution, provenance, simulated};

fn verdict(passed: bool) -> Markup {
    badge(passed, if passed { "pass" } else { "fail" })
}

pub fn section(source: &Source, test: &SelfTestReport) -> Markup {
    html! {
        section.devices {
            h1 { "Self-test of " (printable(&test.device)) " " (verdict(test.passed)) " " (simulated(test.execution.simulated)) }
            (execution(&test.execution))
            @for warning in &test.warnings { p { "Warning: " (printable(warning)) } }
            div.card.scroll {
                table {
                    thead { tr { th { "Feeding" } th { "Check" } th { "Result" } th { "Cause" } } }
                    tbody {
                        @for check in &test.checks {
                            tr {
                                th { (check.feeding.name()) }
                                td { (printable(&check.name)) }
                                td { (verdict(check.failure.is_none())) }
                                td.wide { @if let Some(cause) = &check.failure { (printable(cause)) } }
                            }
                        }
                    }
                }
            }
            (provenance(source))
        }
    }
}
