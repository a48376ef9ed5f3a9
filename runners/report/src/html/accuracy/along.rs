//! Accumulated and local error along the graph.

use maud::Markup;

use super::rows::Row;
use crate::html::axis::{Axis, ERROR_FLOOR, Scale, plain};
use crate::html::chart::{AMBER, BLUE, Chart, GREY, Mark, Point, RED, Size};
use crate::html::parts::figure;

/// About one for each pixel across.
const MOST_POINTS: usize = 1000;

pub fn chart(rows: &[Row], limit: Option<f64>) -> Markup {
    let errors = rows.iter().flat_map(|row| [row.accumulated, row.local]).flatten().chain(limit);
    let top = errors.filter(|it| it.is_finite()).fold(1.0, f64::max) * 3.0;
    let group = rows.len().div_ceil(MOST_POINTS).max(1);
    // The worst of each group, so that no spike is lost.
    let points = |error_of: &dyn Fn(&Row) -> Option<f64>| -> Vec<Point> {
        let worst = |start: usize| {
            let errors =
                (start..).zip(&rows[start..]).take(group).filter_map(|(at, row)| Some((at, error_of(row)?)));
            errors.max_by(|a, b| a.1.total_cmp(&b.1))
        };
        let point = |(at, error): (usize, f64)| {
            let row = &rows[at];
            let [accumulated, local] = [row.accumulated, row.local].map(|it| figure(it.unwrap_or(f64::NAN)));
            let tip = format!("{:.200}\naccumulated {accumulated}, local {local}", row.name);
            Point { at: ((at + 1) as f64, error.max(ERROR_FLOOR).min(top)), tip, tensor: Some(at) }
        };
        (0..rows.len()).step_by(group).filter_map(worst).map(point).collect()
    };

    let x = Axis::new("tensor, in graph order", Scale::Ordinal, plain);
    let mut chart =
        Chart::new("Error along the graph", Size::Wide, x, Axis::of_errors("relative L2", Scale::Decades));
    let finite = |error: Option<f64>| error.filter(|it| it.is_finite());
    // Shapes and constants are exact, and would pull the line down between every two other tensors.
    let is_exact = |row: &Row| row.accumulated == Some(0.0);
    chart.add("exact", GREY, Mark::Dots, points(&|row| is_exact(row).then_some(0.0)));
    let accumulated = points(&|row| finite(row.accumulated).filter(|_| !is_exact(row)));
    chart.add("accumulated: against the reference", BLUE, Mark::Line, accumulated);
    let local = points(&|row| finite(row.local).filter(|it| *it > 0.0));
    chart.add("local: the operator's own", AMBER, Mark::Dots, local);
    let unbounded = points(&|row| row.accumulated.filter(|it| it.is_infinite()));
    chart.add("fails with no figure", RED, Mark::Crosses, unbounded);
    chart.add("culprit", RED, Mark::Rings, points(&|row| row.local.filter(|_| row.status == "culprit")));
    if let Some(limit) = limit {
        chart.add_limit(&format!("limit {}", plain(limit)), GREY, limit.max(ERROR_FLOOR));
    }
    chart.figure(&if group > 1 {
        format!("Each point is the worst of {group} tensors.")
    } else {
        String::new()
    })
}
