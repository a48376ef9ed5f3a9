//! Latency by percentile, and a run's course over time.

use accelrig_bench::confidence::samples_needed;
use accelrig_bench::measure::{Distribution, TimeSlice};
use accelrig_feeds::text::printable;
use maud::Markup;

use super::run::Run;
use crate::html::axis::{Axis, Scale, plain, round_time};
use crate::html::chart::{Chart, GREY, Mark, PALETTE, Point, RED, Size};
use crate::html::parts::{duration, figure, grouped};

const POINTS_A_DECADE: f64 = 24.0;

/// The axis counts "one request in so many", so that each further nine takes the same room.
fn percentile_name(one_in: f64) -> String {
    let name = format!("p{:.*}", one_in.log10().round() as usize, 100.0 - 100.0 / one_in);
    match name.contains('.') {
        _ if one_in <= 1.0 => "min".into(),
        true => name.trim_end_matches('0').trim_end_matches('.').into(),
        false => name,
    }
}

/// The points that the number of requests supports, and the rest up to the maximum.
fn curve(name: &str, times: &Distribution) -> [Vec<Point>; 2] {
    let (count, mut supported, mut rest) = (times.count(), Vec::new(), Vec::new());
    let steps = (0_u32..).map(|step| 10_f64.powf(f64::from(step) / POINTS_A_DECADE));
    for one_in in steps.take_while(|&it| it < count as f64) {
        let quantile = 1.0 - 1.0 / one_in;
        let (time, is_supported) = (times.quantile(quantile), count >= samples_needed(quantile));
        let doubt = if is_supported { "" } else { " (unsupported)" };
        let tip = format!("{name}\n{}: {}{doubt}", percentile_name(one_in), duration(Some(time)));
        if is_supported { &mut supported } else { &mut rest }.push(Point::new(one_in, time as f64, tip));
    }
    rest.splice(..0, supported.last().cloned());
    rest.push(Point::new(
        count as f64,
        times.max as f64,
        format!("{name}\nmax: {}", duration(Some(times.max))),
    ));
    [supported, rest]
}

pub fn percentiles(runs: &[Run]) -> Markup {
    let x = Axis::new("percentile", Scale::Decades, percentile_name);
    let mut chart =
        Chart::new("Latency by percentile", Size::Wide, x, Axis::new("latency", Scale::Log, round_time));
    let curves: Vec<_> = match runs {
        [only] => vec![
            ("latency".into(), &only.report.histograms.latency, only.colour),
            ("service time, without the wait".into(), &only.report.histograms.service, GREY),
        ],
        _ => runs.iter().map(|run| (run.label(), &run.report.histograms.latency, run.colour)).collect(),
    };
    for (name, times, colour) in curves {
        let [supported, rest] = curve(&name, times);
        chart.add(if supported.is_empty() { &name } else { "" }, colour, Mark::Dashes, rest);
        chart.add(&name, colour, Mark::Line, supported);
    }
    add_limits(&mut chart, runs);
    chart.figure(
        "A curve is dashed where too few requests support the percentile, and ends at the slowest request.",
    )
}

/// Each limit once, and named by its runs unless all have it.
fn add_limits(chart: &mut Chart, runs: &[Run]) {
    let mut drawn = Vec::new();
    for slo in runs.iter().flat_map(|run| &run.report.checks.slo).map(|verdict| verdict.slo) {
        if drawn.contains(&slo) {
            continue;
        }
        drawn.push(slo);
        let owners =
            Vec::from_iter(runs.iter().filter(|run| run.report.checks.slo.iter().any(|it| it.slo == slo)));
        let names = Vec::from_iter(owners.iter().map(|run| &*run.name)).join(", ");
        let (name, colour) = match owners[..] {
            _ if owners.len() == runs.len() => (format!("limit: {slo}"), RED),
            [only] => (format!("limit of {names}: {slo}"), only.colour),
            _ => (format!("limit of {names}: {slo}"), RED),
        };
        chart.add_limit(&name, colour, slo.limit_ns as f64);
    }
}

/// A level for each stretch, so that nothing is implied between them.
fn steps(name: &str, course: &[TimeSlice], value: fn(&TimeSlice) -> f64) -> Vec<Point> {
    let step = |it: &TimeSlice| {
        let [median, slowest] = [it.p50_ns, it.max_ns].map(|time| duration(Some(time)));
        let (requests, rate) = (grouped(it.requests), figure(it.items_per_sec));
        let tip =
            format!("{name}\n{requests} requests, {rate} items / sec\nmedian {median}, slowest {slowest}");
        let corners =
            [(it.start_s, String::new()), ((it.start_s + it.end_s) / 2.0, tip), (it.end_s, String::new())];
        corners.map(|(seconds, tip)| Point::new(seconds * 1e9, value(it), tip))
    };
    course.iter().flat_map(step).collect()
}

pub fn over_time(runs: &[Run]) -> [Markup; 2] {
    let x = || Axis::new("time since the start", Scale::Linear, round_time);
    let mut latency =
        Chart::new("Latency over time", Size::Small, x(), Axis::new("latency", Scale::Log, round_time));
    let mut rate =
        Chart::new("Throughput over time", Size::Small, x(), Axis::new("items / sec", Scale::Linear, plain));
    for run in runs {
        let (name, mut lines) = (if runs.len() > 1 { run.label() } else { String::new() }, Vec::new());
        lines.push((name.clone(), &run.report.time_series, run.colour));
        for (index, part) in run.report.sharing.parts.iter().enumerate() {
            // The first colour stands for the whole run.
            let colour = if runs.len() > 1 { run.colour } else { PALETTE[1 + index % (PALETTE.len() - 1)] };
            lines.push((format!("{name} {}", printable(&part.title(index))), &part.time_series, colour));
        }
        for (name, course, colour) in lines {
            latency.add("", colour, Mark::Faint, steps(&name, course, |it| it.max_ns as f64));
            latency.add(&name, colour, Mark::Line, steps(&name, course, |it| it.p50_ns as f64));
            rate.add(&name, colour, Mark::Line, steps(&name, course, |it| it.items_per_sec));
        }
    }
    [latency.figure("The median of each stretch, and faintly its slowest request."), rate.figure("")]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_named_by_their_nines() {
        let names = [1.0, 2.0, 10.0, 100.0, 1000.0, 1e6].map(percentile_name);
        assert_eq!(names, ["min", "p50", "p90", "p99", "p99.9", "p99.9999"]);
    }
}
