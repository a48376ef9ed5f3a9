//! A culprit, with its neighbourhood and the sizes of its errors.

use accelrig_accuracy::compare::{Culprit, ErrorHistogram, Neighbour};
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::rows::{Row, Rows};
use crate::html::axis::{Axis, Scale, plain};
use crate::html::chart::{AMBER, Chart, Mark, Point, Size};
use crate::html::parts::{figure, grouped};

const MOST_NEIGHBOURS: usize = 6;

pub fn card(culprit: &Culprit, rows: &Rows, is_open: bool) -> Markup {
    let local = local_error(culprit);
    html! {
        details.card.culprit open[is_open] {
            summary {
                b.name { (printable(&culprit.node)) } span.op { (printable(&culprit.op)) }
                span.figure { "local error " b { (local) } }
            }
            p.reason {
                (printable(&culprit.reason))
                @if let Some(sample) = &culprit.sample { " [sample " (printable(sample)) "]" }
            }
            @if let [earlier @ .., _] = &culprit.nodes[..] {
                @if !earlier.is_empty() {
                    p.note { "Replayed together with " @for name in earlier { code { (printable(name)) } " " } }
                }
            }
            @if let Some(folder) = &culprit.repro { p.note { "Test case: " code { (printable(folder)) } " (" (crate::text::compare::reproduction(culprit)) ")" } }
            div.pair {
                @if let Some(around) = &culprit.neighbourhood {
                    figure.neighbourhood {
                        figcaption { "Neighbourhood, with each relative L2" }
                        (neighbours(&around.inputs, rows, "reads nothing"))
                        div.arrow { "↓" }
                        div.level {
                            div.node.culprit {
                                b { (printable(&culprit.op)) }
                                (accumulated(culprit.tensor.as_deref().and_then(|name| rows.get(&*printable(name)).copied())))
                                div { (printable(&culprit.node)) }
                            }
                        }
                        div.arrow { "↓" }
                        (neighbours(&around.readers, rows, "no operator reads it"))
                    }
                }
                @if let Some(errors) = &culprit.error_histogram { (histogram(errors)) }
            }
        }
    }
}

pub fn local_error(culprit: &Culprit) -> String {
    figure(if culprit.local_error.is_finite() { culprit.local_error } else { f64::NAN })
}

fn accumulated(row: Option<&Row>) -> Markup {
    html! { span.figure { (figure(row.and_then(|it| it.accumulated).unwrap_or(f64::NAN))) } }
}

fn neighbours(all: &[Neighbour], rows: &Rows, if_none: &str) -> Markup {
    html! {
        div.level {
            @for it in all.iter().take(MOST_NEIGHBOURS) {
                @let row = rows.get(&*printable(&it.tensor)).copied();
                @let title = it.op.as_deref().unwrap_or(if it.is_weight { "weight" } else { "model input" });
                div class={ "node " (row.map_or("unknown", |it| it.status)) } {
                    b { (printable(title)) }
                    @if row.is_some() { (accumulated(row)) }
                    div { (printable(it.node.as_deref().unwrap_or(&it.tensor))) }
                }
            }
            @if all.len() > MOST_NEIGHBOURS { span.faint { "and " (all.len() - MOST_NEIGHBOURS) " more" } }
            @if all.is_empty() { span.faint { (if_none) } }
        }
    }
}

fn histogram(errors: &ErrorHistogram) -> Markup {
    let x = Axis::new("|target − replay|", Scale::Decades, plain);
    let mut chart =
        Chart::new("Its own errors, by size", Size::Small, x, Axis::new("elements", Scale::Decades, plain));
    let bars = errors.bins.iter().enumerate().map(|(at, bin)| {
        let from = figure(if at == 0 { 0.0 } else { bin.below / 2.0 });
        let tip = format!("{} off by {from} to {}", grouped(bin.count), figure(bin.below));
        Point::new(bin.below, bin.count as f64, tip)
    });
    chart.add("", AMBER, Mark::Octaves, bars);
    let finite = errors.bins.iter().fold(0_u64, |sum, bin| sum.saturating_add(bin.count));
    let [equal, finite, nonfinite] = [errors.equal, finite, errors.nonfinite].map(grouped);
    chart.figure(&format!(
        "Elements: {equal} equal, {finite} in the bars, {nonfinite} off by NaN or infinity."
    ))
}
