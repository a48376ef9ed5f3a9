//! Results as one self-contained page.

mod accuracy;
mod axis;
mod bench;
mod capacity;
mod chart;
mod compile;
mod devices;
mod dump;
mod parts;
mod self_test;

use maud::{DOCTYPE, PreEscaped, html};

use crate::view::AnyResult;
pub use parts::Source;

const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = concat!(
    "'use strict';\n",
    include_str!("assets/charts.js"),
    include_str!("assets/tree.js"),
    include_str!("assets/table.js"),
);
/// The browser itself then refuses any request.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

pub fn page(sources: &[Source]) -> String {
    let runs = sources.iter().filter_map(|source| match source.result {
        AnyResult::Bench(report) => Some((source, report)),
        _ => None,
    });
    let runs: Vec<_> = runs.collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "accelrig report" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                main {
                    @if !runs.is_empty() { (bench::section(runs)) }
                    @for source in sources {
                        @match source.result {
                            AnyResult::Bench(_) => {}
                            AnyResult::Capacity(search) => (capacity::section(source, search)),
                            AnyResult::Compare(comparison) => (accuracy::section(source, comparison)),
                            AnyResult::Compile(compiled) => (compile::section(source, compiled)),
                            AnyResult::Dump(tree) => (dump::section(source, tree)),
                            AnyResult::SelfTest(test) => (self_test::section(source, test)),
                            AnyResult::Devices(list) => (devices::section(source, list)),
                        }
                    }
                    footer { "Drawn by accelrig " (env!("CARGO_PKG_VERSION")) }
                }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}
