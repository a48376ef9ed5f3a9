//! Which run is faster and by how much: in words, and as bars or a trend.

use accelrig_bench::gate::speed_noise;
use accelrig_bench::result::BenchReport;
use maud::{Markup, html};

use super::run::{Run, differences};
use crate::html::axis::{Axis, Scale, plain, round_time};
use crate::html::chart::{Chart, GREY, Mark, Point, Size, css};
use crate::html::parts::{duration, figure};

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Throughput,
    Median,
    Tail,
}

impl Measure {
    const ALL: [Self; 3] = [Self::Throughput, Self::Median, Self::Tail];

    fn title(self) -> &'static str {
        match self {
            Self::Throughput => "Throughput",
            Self::Median => "Median latency",
            Self::Tail => "p99 latency",
        }
    }

    fn percentile(self) -> Option<&'static str> {
        match self {
            Self::Throughput => None,
            Self::Median => Some("p50"),
            Self::Tail => Some("p99"),
        }
    }

    fn of(self, report: &BenchReport) -> Option<f64> {
        let value = match self {
            Self::Throughput => report.throughput.items_per_sec,
            Self::Median => report.latency.latency_ns.p50? as f64,
            Self::Tail => report.latency.latency_ns.p99? as f64,
        };
        (value.is_finite() && value > 0.0).then_some(value)
    }

    fn is_unsupported(self, report: &BenchReport) -> bool {
        self.percentile().is_some_and(|name| report.is_unsupported(name))
    }

    fn shown(self, value: f64, report: &BenchReport) -> String {
        match self {
            Self::Throughput if report.open_loop.is_some() => {
                format!("{} items / sec (paced)", figure(value))
            }
            Self::Throughput => format!("{} items / sec", figure(value)),
            _ => duration(Some(value as u64)) + if self.is_unsupported(report) { "*" } else { "" },
        }
    }

    /// The margin of error, as a fraction.
    fn noise(self, value: f64, report: &BenchReport) -> f64 {
        match self.percentile().and_then(|name| *report.latency.latency_bounds_ns.get(name)?) {
            Some(bounds) => bounds.high.abs_diff(bounds.low) as f64 / (2.0 * value),
            None => speed_noise(&serde_json::to_value(report).unwrap_or_default()),
        }
    }

    /// Of runs of one thing, the last is set against the first. Otherwise the fastest is set against the best
    /// and the worst of those with other settings.
    fn findings(self, runs: &[Run]) -> Vec<String> {
        // In an open loop the schedule sets the throughput.
        let is_ranked = |run: &&Run| {
            run.caveat().is_none() && (self != Self::Throughput || run.report.open_loop.is_none())
        };
        let mut ranked =
            Vec::from_iter(runs.iter().filter(is_ranked).filter_map(|run| Some((run, self.of(run.report)?))));
        let are_alike = differences(runs).is_empty();
        if are_alike && ranked.len() > 2 {
            ranked.drain(1..ranked.len() - 1);
        }
        ranked
            .sort_by(|a, b| if self == Self::Throughput { b.1.total_cmp(&a.1) } else { a.1.total_cmp(&b.1) });
        let against = |&(slow, theirs): &(&Run, f64)| {
            let (fast, ours) = ranked[0];
            let factor = (ours / theirs).max(theirs / ours);
            if factor < 1.005 {
                return format!("{}: {} and {} are level.", self.title(), fast.name, slow.name);
            }
            let is_clear =
                factor - 1.0 > self.noise(ours, fast.report).hypot(self.noise(theirs, slow.report)).min(1.0);
            let (verb, doubt) =
                if is_clear { ("faster than", "") } else { ("ahead of", ", but that is within the noise") };
            format!(
                "{}: {}{} is {verb} {} by a factor of {} ({} against {}){doubt}.",
                self.title(),
                fast.name,
                if fast.report.passed() { "" } else { ", which failed a check," },
                slow.name,
                figure(factor),
                self.shown(ours, fast.report).trim_end_matches(" items / sec"),
                self.shown(theirs, slow.report),
            )
        };
        let mut rivals =
            ranked.iter().skip(1).filter(|it| are_alike || it.0.settings != ranked[0].0.settings);
        [rivals.next(), rivals.next_back()].into_iter().flatten().map(against).collect()
    }

    fn bars(self, runs: &[Run]) -> Markup {
        let longest = runs.iter().filter_map(|run| self.of(run.report)).fold(0.0, f64::max);
        html! {
            figure.bars {
                figcaption { (self.title()) " " small { (self.direction()) } }
                @for run in runs {
                    @let value = self.of(run.report);
                    div {
                        span.name { (run.label()) }
                        span.number { (value.map_or("–".into(), |it| self.shown(it, run.report))) }
                    }
                    div.bar style=(format!("{};width:{:.1}%", css(run.colour), value.map_or(0.0, |it| 100.0 * it / longest))) {}
                }
            }
        }
    }

    fn direction(self) -> &'static str {
        if self == Self::Throughput { "more is faster" } else { "less is faster" }
    }

    fn trend(self, runs: &[Run], groups: &[Vec<usize>]) -> Markup {
        let y = match self {
            Self::Throughput => Axis::new("items / sec", Scale::Linear, plain),
            _ => Axis::new("latency", Scale::Linear, round_time),
        };
        let mut chart = Chart::new(self.title(), Size::Small, Axis::new("run", Scale::Ordinal, plain), y);
        let is_sound =
            |at: usize| runs[at].report.throughput.complete && !self.is_unsupported(runs[at].report);
        let point = |at: usize, tip: bool| {
            let (run, value) = (&runs[at], self.of(runs[at].report)?);
            let tip = if tip {
                format!("{}\n{}", run.label(), self.shown(value, run.report))
            } else {
                String::new()
            };
            Some(Point::new((at + 1) as f64, value, tip))
        };
        for group in groups {
            chart.add(
                "",
                GREY,
                Mark::Faint,
                group.iter().filter(|&&at| is_sound(at)).filter_map(|&at| point(at, false)),
            );
        }
        for (at, run) in runs.iter().enumerate() {
            chart.add("", run.colour, if is_sound(at) { Mark::Dots } else { Mark::Crosses }, point(at, true));
        }
        chart.figure("")
    }
}

/// A sentence for each comparison; none if fewer than two runs can be ranked.
pub fn findings(runs: &[Run]) -> Vec<String> {
    [Measure::Throughput, Measure::Median].iter().flat_map(|measure| measure.findings(runs)).collect()
}

/// A line through unlike runs would be no trend, so only runs of one thing are joined.
pub fn charts(runs: &[Run]) -> Markup {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for (at, run) in runs.iter().enumerate() {
        match groups.iter_mut().find(|group| runs[group[0]].settings == run.settings) {
            Some(group) => group.push(at),
            None => groups.push(vec![at]),
        }
    }
    groups.retain(|group| group.len() > 1);
    html! {
        @if groups.is_empty() {
            div.card.trio { @for measure in Measure::ALL { (measure.bars(runs)) } }
        } @else {
            h2 { "Across runs" small { "a line joins runs with equal settings; ✕ is incomplete, or has too few requests" } }
            div.card.trend {
                ul.legend {
                    @if runs[0].colour == GREY { li { (runs[0].key()) "earlier runs" } }
                    @for run in runs.iter().filter(|run| run.colour != GREY) { li { (run.key()) (run.label()) } }
                }
                div.trio { @for measure in Measure::ALL { (measure.trend(runs, &groups)) } }
            }
        }
    }
}
