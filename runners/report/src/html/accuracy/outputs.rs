//! The model's outputs: what its users get.

use accelrig_accuracy::compare::{Comparison, OutputSummary, Status};
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::rows::Rows;
use crate::html::parts::{figure, grouped};
use crate::text::compare::worst_outputs;

const MOST_OUTPUTS: usize = 20;

pub fn table(comparison: &Comparison, rows: &Rows) -> Markup {
    let outputs = worst_outputs(comparison);
    let shown = &outputs[..outputs.len().min(MOST_OUTPUTS)];
    let has_labels = shown.iter().any(|output| output.accuracy.is_some());
    html! {
        @if !shown.is_empty() {
            div.card.scroll {
                table.outputs {
                    thead {
                        tr {
                            th { "Model output" } th { "Status" } th.number { "Relative L2" }
                            th.number { "Expected" br; " from rounding" } th.number { "Flipped" br; " predictions" }
                            @if has_labels { th.number { "Reference" br; " accuracy" } th.number { "Target" br; " accuracy" } }
                        }
                    }
                    tbody { @for output in shown { (row(output, rows, has_labels)) } }
                }
                @if outputs.len() > shown.len() {
                    p.note { "And " (grouped(outputs.len() - shown.len())) " more, in the table of tensors." }
                }
                p.note {
                    "A prediction flips if the top score on the last axis moves, or an integer differs."
                    @if has_labels { " Accuracy is top-1, against the labels." }
                    @if shown.iter().any(|output| output.expected_rel_l2.is_none()) {
                        " No expected error is worked out where the error is tiny, or the pass rule alone decides."
                    }
                }
            }
        }
    }
}

fn row(output: &OutputSummary, rows: &Rows, has_labels: bool) -> Markup {
    let (name, status) = (printable(&output.name), output.status.name());
    let flips = output.flips.map(|flips| format!("{} of {}", grouped(flips), grouped(output.predictions)));
    let no_figure = if output.status == Status::Fail { f64::INFINITY } else { f64::NAN };
    html! {
        tr {
            td.wide { b { (name) } @if let Some(row) = rows.get(&*name) { " " span.faint { (row.form) } } }
            td { span class={ "badge " (status) } { (status) } }
            td.number { b { (figure(output.rel_l2.unwrap_or(no_figure))) } }
            td.number { (figure(output.expected_rel_l2.filter(|it| it.is_finite()).unwrap_or(f64::NAN))) }
            td.number { (flips.as_deref().unwrap_or("–")) }
            @if has_labels {
                @for side in 0..2 {
                    td.number { (output.accuracy.map_or("–".into(), |shares| format!("{:.2}%", 100.0 * shares[side]))) }
                }
            }
        }
        @if let Some(reason) = &output.reason {
            tr.remarks { td.faint colspan=(if has_labels { 7 } else { 5 }) { (printable(reason)) } }
        }
    }
}
