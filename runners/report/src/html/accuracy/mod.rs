//! The page of a comparison.

mod along;
mod culprit;

mod rows;

use accelrig_accuracy::compare::{Comparison, Culprit, NodeRemark, SideInfo, Verdict};
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::parts::{Source, badge, data, execution, grouped, provenance, simulated, tiles, warnings};

use crate::text::compare::{output_cells, worst_outputs};

const MOST_CULPRITS: usize = 20;
const MOST_LOSSES: usize = 20;
const MOST_LISTED: usize = 20;
const MOST_SAMPLES: usize = 20;

/// The key of each in a row, and its heading.
const COLUMNS: [(&str, &str); 8] = [
    ("index", "#"),
    ("name", "Tensor"),
    ("op", "Operator"),
    ("status", "Status"),
    ("accumulated", "Accumulated"),
    ("local", "Local"),
    ("cosine", "Cosine"),
    ("max_abs", "Max abs"),
];

pub fn section(source: &Source, comparison: &Comparison) -> Markup {
    let rows = rows::rows(comparison);
    let by_name = rows.iter().map(|row| (&*row.name, row)).collect();
    let on_graph = rows.iter().take_while(|row| row.status != "unmatched").count();
    let passes = comparison.verdict == Verdict::Pass;

    html! {
        section.accuracy {
            h1 { "Accuracy " (badge(passes, if passes { "PASS" } else { "FAIL" })) " " (simulated(comparison.execution.simulated)) small { (printable(&comparison.causes.join(", "))) } }
            p.lead { (side(&comparison.target)) " against the reference " (side(&comparison.reference)) }
            (outputs(comparison))
            (counts(comparison))
            (execution(&comparison.execution))
            (warnings(&comparison.warnings))
            (samples("Missing samples", &comparison.missing_samples))
            (samples("Failing samples", &comparison.failing_samples))
            div.card { (along::chart(&rows[..on_graph], Some(comparison.rule.max_rel_l2))) }
            @if !comparison.culprits.is_empty() { h2 { "Culprits" small { "the largest local error first" } } }
            @for (rank, blamed) in comparison.culprits.iter().take(MOST_CULPRITS).enumerate() {
                (culprit::card(blamed, &by_name, rank == 0))
            }
            @if comparison.culprits.len() > MOST_CULPRITS {
                p.note { "And " (grouped(comparison.culprits.len() - MOST_CULPRITS)) " more, in the table below." }
            }
            (remarks("No operator is at fault. The error grows most at", comparison.amplifier.as_slice()))
            (remarks("The reference is at fault, not the target", &comparison.reference_faults))
            (remarks("Undecided", &comparison.undecided))
            @if let Some(node) = &comparison.first_divergence {
                p.note { "The first tensor to fail comes from " code { (printable(node)) } "." }
            }
            (losses(&comparison.quantisation_loss))
            (explorer())
            p.note {
                "Accumulated and local errors are relative L2, in each tensor's worst sample "
                "and without mask-sized values. "
                "∞ marks a failure that no norm covers, such as a NaN or a wrong shape."
                " A cosine below " (comparison.rule.min_cosine) " fails too."
            }
            (data("rows", &rows))
            (provenance(source))
        }
    }
}

fn side(side: &SideInfo) -> Markup {
    let details = [Some(&*side.kind), side.device.as_deref(), side.precision.as_deref()];
    html! { b { (printable(&side.path)) } " (" (printable(&Vec::from_iter(details.into_iter().flatten()).join(", "))) ")" }
}

fn outputs(comparison: &Comparison) -> Markup {
    html! {
        @if !comparison.outputs.is_empty() {
            div.card.scroll {
                table.outputs {
                    thead { tr { th { "Output" } th { "Status" } @for title in ["Relative L2", "Expected", "Flips"] { th.number { (title) } } th {} } }
                    tbody {
                        @for output in worst_outputs(comparison).into_iter().take(MOST_LISTED) {
                            @let [error, expected, flips, accuracy] = output_cells(output);
                            tr {
                                td { (printable(&output.name)) } td { span class={ "badge " (output.status.name()) } { (output.status.name()) } }
                                td.number { (error) } td.number { (expected) } td.number { (flips) }
                                td.wide { (printable(output.reason.as_deref().unwrap_or_default())) " " (accuracy) }
                            }
                        }
                    }
                }
                @if comparison.outputs.len() > MOST_LISTED { p.note { "And " (grouped(comparison.outputs.len() - MOST_LISTED)) " more, in the table below." } }
            }
        }
    }
}

fn remarks(title: &str, remarks: &[NodeRemark]) -> Markup {
    html! {
        @if !remarks.is_empty() {
            h2 { (title) @if remarks.len() > MOST_LISTED { small { "the first " (MOST_LISTED) " of " (grouped(remarks.len())) } } }
            div.card { @for it in remarks.iter().take(MOST_LISTED) { p { code { (printable(&it.node)) } " " (printable(&it.reason)) } } }
        }
    }
}

fn counts(comparison: &Comparison) -> Markup {
    let always = [
        ("tensors compared", comparison.compared),
        ("failed", comparison.failed),
        ("unmatched", comparison.unmatched.len()),
        ("operators replayed", comparison.replayed),
        (if comparison.samples == 1 { "sample" } else { "samples" }, comparison.samples),
    ];
    let if_any = [
        ("inherited", comparison.inherited),
        ("unchecked", comparison.unchecked),
        ("operators undecided", comparison.undecided.len()),
    ]
    .into_iter()
    .filter(|it| it.1 > 0);
    tiles(&Vec::from_iter(always.into_iter().chain(if_any).map(|(title, count)| (title, grouped(count)))))
}

fn samples(title: &str, names: &[String]) -> Markup {
    html! {
        @if !names.is_empty() {
            p.warning {
                (title) ": " @for name in names.iter().take(MOST_SAMPLES) { code { (printable(name)) } " " }
                @if names.len() > MOST_SAMPLES { "and " (grouped(names.len() - MOST_SAMPLES)) " more" }
            }
        }
    }
}

fn losses(losses: &[Culprit]) -> Markup {
    html! {
        @if !losses.is_empty() {
            h2 {
                "Quantisation loss"
                small { "the largest " (losses.len().min(MOST_LOSSES)) " of " (grouped(losses.len())) }
            }
            div.card.scroll {
                table.losses {
                    thead { tr { th { "Node" } th { "Operator" } th.number { "Local" } th {} } }
                    tbody {
                        @for loss in losses.iter().take(MOST_LOSSES) {
                            tr {
                                td.wide { (printable(&loss.node)) } td { (printable(&loss.op)) }
                                td.number { (culprit::local_error(loss)) } td { (printable(&loss.reason)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The frames that the script fills, a little at a time.
fn explorer() -> Markup {
    html! {
        noscript { p.warning { "The tree and the table need JavaScript." } }
        h2 { "Model by name scope" small { "each scope shows its worst tensor" } }
        div.card {
            div.line.heading { span.label { "Scope" } span.heat { "Accumulated" } span.heat { "Local" } }
            div.tree {}
        }
        h2 { "Tensors" }
        div.card.tensors {
            div.controls {
                input type="search" placeholder="Search names, operators and reasons" aria-label="Search";
                select aria-label="Status" { option value="" { "every status" } }
                output {}
            }
            div.scroll {
                table {
                    thead { tr { @for (key, title) in COLUMNS { th class=(key) { button value=(key) { (title) } } } } }
                    tbody {}
                }
            }
            button.more { "Show more" }
        }
    }
}
