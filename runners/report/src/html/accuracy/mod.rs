//! The page of a comparison.

mod along;
mod culprit;
mod outputs;
mod rows;

use accelrig_accuracy::compare::{Comparison, Culprit, Effect, Gate, NodeRemark, Verdict};
use accelrig_core::units::plural;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::parts::{Badge, Section, Tone, data, execution, figure, grouped, tiles, warnings};
use crate::text::AsText;
use crate::text::compare::EFFECTS;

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
    ("accumulated", "Relative L2"),
    ("local", "Local error"),
    ("cosine", "Cosine"),
    ("max_abs", "Max abs"),
];

pub fn section(comparison: &Comparison) -> Section {
    let passes = comparison.verdict == Verdict::Pass;
    Section {
        kind: "Accuracy",
        badges: Badge::list([
            (passes, Tone::Good, "PASS"),
            (!passes, Tone::Bad, "FAIL"),
            (comparison.execution.simulated, Tone::Doubt, "simulated"),
        ]),
        subject: format!(
            "{} against the reference {}",
            AsText(&comparison.target),
            AsText(&comparison.reference)
        ),
        finding: finding(comparison),
        body: html! { div.accuracy { (body(comparison)) } },
    }
}

/// Why it fails, or what a pass rests on.
fn finding(comparison: &Comparison) -> String {
    let mut parts = vec![match comparison.verdict {
        Verdict::Fail => comparison.causes.join(", "),
        Verdict::Pass => format!("{} compared", plural(comparison.compared, "tensor")),
    }];
    parts.extend(comparison.culprits.first().map(|culprit| format!("look first at {}", culprit.node)));
    if !comparison.undecided.is_empty() {
        parts.push(format!("{} undecided", plural(comparison.undecided.len(), "operator")));
    }
    if comparison.gate == Gate::Outputs {
        parts.push("only culprits and outputs decide".into());
    }
    parts.join("; ")
}

fn body(comparison: &Comparison) -> Markup {
    let rows = rows::rows(comparison);
    let by_name = rows.iter().map(|row| (&*row.name, row)).collect();
    let on_graph = rows.iter().take_while(|row| row.status != "unmatched").count();
    html! {
        p.finding { (printable(&finding(comparison))) }
        (outputs::table(comparison, &by_name))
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
        @if !comparison.effects.is_empty() { (effects(&comparison.effects)) }
        (remarks("The reference is at fault, not the target", &comparison.reference_faults))
        (remarks("Undecided", &comparison.undecided))
        @if let Some(node) = &comparison.first_divergence {
            p.note { "The first tensor to fail comes from " code { (printable(node)) } "." }
        }
        (losses(&comparison.quantisation_loss))
        (explorer())
        p.note {
            "Relative L2 is a tensor's error against the reference, with all that it inherits. "
            "Local error is the relative L2 that its own operator adds. "
            "Both are of the worst sample, and leave out mask-sized values. "
            "∞ marks a failure that no norm covers, such as a NaN or a wrong shape. "
            "A cosine below " (comparison.rule.min_cosine) " fails too."
        }
        (data("rows", &rows))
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
                    thead { tr { th { "Node" } th { "Operator" } th.number { "Local error" } th {} } }
                    tbody {
                        @for loss in losses.iter().take(MOST_LOSSES) {
                            tr {
                                td.wide { (printable(&loss.node)) } td { (printable(&loss.op)) }
                                td.number { (culprit::local_error(loss)) } td.wide { (printable(&loss.reason)) }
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
            div.line.heading { span.label { "Scope" } span.heat { "Relative L2" } span.heat { "Local error" } }
            div.tree {}
        }
        h2 { "Tensors" small { "a name opens its worst values" } }
        div.card.tensors {
            div.controls {
                input type="search" placeholder="Search names, operators and reasons" aria-label="Search" autocomplete="off";
                select aria-label="Status" autocomplete="off" { option value="" { "all tensors" } }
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

fn effects(effects: &[Effect]) -> Markup {
    html! {
        h2 { (EFFECTS.replace('`', "")) }
        div.card.scroll {
            table {
                thead { tr { th { "Nodes" } th.number { "Effect" } } }
                tbody {
                    @for it in effects {
                        tr {
                            td.wide { (printable(&it.nodes.join(", "))) " " span.faint { (printable(&it.ops.join(", "))) } }
                            td.number { (figure(it.effect)) }
                        }
                    }
                }
            }
        }
    }
}
