//! The conformance checks on one device.

use accelrig_bench::jobs::SelfTestReport;
use accelrig_feeds::text::printable;
use maud::html;

use super::parts::{Badge, Section, Tone, execution, warnings};

pub fn section(test: &SelfTestReport) -> Section {
    let body = html! {
        (execution(&test.execution))
        (warnings(&test.warnings))
        div.card.scroll {
            table {
                thead { tr { th { "Feeding" } th { "Check" } th { "Result" } } }
                tbody {
                    @for check in &test.checks {
                        tr {
                            th { (check.feeding.name()) }
                            td.wide {
                                (printable(&check.name))
                                @if let Some(cause) = &check.failure { p.reason { (printable(cause)) } }
                            }
                            td {
                                @if check.failure.is_none() { (Badge(Tone::Good, "pass".into())) }
                                @else { (Badge(Tone::Bad, "fail".into())) }
                            }
                        }
                    }
                }
            }
        }
    };
    let passed = test.checks.iter().filter(|check| check.failure.is_none()).count();
    Section {
        kind: "Self-test",
        badges: Badge::list([
            (test.passed, Tone::Good, "PASS"),
            (!test.passed, Tone::Bad, "FAIL"),
            (test.execution.simulated, Tone::Doubt, "simulated"),
        ]),
        subject: format!("{} ({}), with {}", test.device, test.precision, test.model.path),
        finding: format!("{passed} of {} checks passed", test.checks.len()),
        body,
    }
}
