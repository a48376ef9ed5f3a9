//! The page of a capacity search.

use accelrig_bench::capacity::{CONFIDENCE, Probe};
use accelrig_bench::jobs::{CapacityReport, ProbeRow, Tuning};
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::axis::{Axis, Scale, plain, round_time};
use super::chart::{AMBER, BLUE, Chart, GREEN, GREY, Mark, Point, RED, TALL};
use super::parts::{
    Source, badge, duration, execution, figure, grouped, provenance, tiles, verdict, warnings,
};
use crate::text::{AsText, trace_use};

fn name(tuning: &Tuning) -> String {
    printable(&tuning.to_string())
}

pub fn section(source: &Source, search: &CapacityReport) -> Markup {
    html! {
        section.capacity {
            h1 {
                "Capacity "
                @if !search.complete { (badge(false, "INCOMPLETE")) }
                @if search.max_rate.is_none() { (badge(false, "NO RATE")) }
                @if let Some(best) = &search.best { small { "best with " (name(best)) } }
            }
            p.lead {
                b { (printable(&search.model.path)) } " on "
                (printable(&search.device)) " (" (printable(&search.precision)) "), holding " b { (search.slo) } " under " (printable(&search.arrivals)) " arrivals"
            }
            @if let Some(rate) = search.max_rate { (answer(search, rate)) }
            @if let Some(share) = search.trace_replayed { p { "Trace: " (trace_use(share, search.capped_by_trace)) } }
            @if let Some(reason) = &search.reason { (verdict(false, reason)) }
            @if let Some(check) = &search.verify { (verdict(check.passed(), &AsText(check).to_string())) }
            (execution(&search.execution))
            (warnings(&search.warnings))
            div.card { (chart(search)) }
            h2 { "Settings" small { "in items a second; only the chosen rate is confirmed" } }
            (settings(search))
            (provenance(source))
        }
    }
}

fn answer(search: &CapacityReport, rate: f64) -> Markup {
    let headroom = format!("{:.0}% headroom", 100.0 * search.headroom);
    let at_rate = format!("{} at that rate", search.slo.name());
    let devices = format!("devices for {} items / sec, {headroom}", plain(search.demand.unwrap_or_default()));
    let at_most = format!("at most, with {CONFIDENCE}% confidence");
    let mut figures = vec![
        ("items / sec a device", figure(rate)),
        (&at_rate, duration(search.latency_ns)),
        (&at_most, duration(search.upper_bound_ns)),
    ];
    figures.extend(search.devices_needed.map(|count| (devices.as_str(), grouped(count))));
    figures.extend(search.cost_per_million_items.map(|cost| ("cost per million items", figure(cost))));
    tiles(&figures)
}

fn chart(search: &CapacityReport) -> Markup {
    let point = |ProbeRow { tuning, probe, .. }: &ProbeRow| {
        let (rate, latency, arrivals) =
            (figure(probe.rate), duration(Some(probe.latency_ns)), grouped(probe.arrivals));
        let tip = format!("{}\n{rate} items / sec: {latency}, from {arrivals} arrivals", name(tuning));
        Point::new(probe.rate, probe.latency_ns as f64, tip)
    };
    let those =
        |test: fn(&Probe) -> bool| search.probes.iter().filter(move |row| test(&row.probe)).map(point);
    let x = Axis::new("offered items / sec", Scale::Linear, plain);
    let y = Axis::new("latency at the limit's percentile", Scale::Log, round_time);
    let mut chart = Chart::new("Throughput against latency", TALL, x, y);
    chart.add("frontier", GREY, Mark::Faint, search.frontier.iter().map(point));
    chart.add("held the limit", BLUE, Mark::Dots, those(|probe| probe.held));
    chart.add("missed it", AMBER, Mark::Dots, those(|probe| !probe.held && !probe.saturated));
    chart.add("saturated", RED, Mark::Crosses, those(|probe| !probe.held && probe.saturated));
    chart.add_limit(&format!("limit: {}", search.slo), RED, search.slo.limit_ns as f64);
    let chosen = search.max_rate.zip(search.latency_ns).map(|(rate, latency)| {
        let tip = format!("chosen\n{} items / sec: {}", figure(rate), duration(Some(latency)));
        Point::new(rate, latency as f64, tip)
    });
    chart.add("chosen", GREEN, Mark::Rings, chosen);
    chart
        .figure("Each mark is a probe. A short one can hold the limit by luck; the chosen rate is confirmed.")
}

fn settings(search: &CapacityReport) -> Markup {
    html! {
        div.card.scroll {
            table {
                thead {
                    tr { th { "Setting" } @for title in ["Peak", "Estimate", "Service time"] { th.number { (title) } } }
                }
                tbody {
                    @for setting in &search.settings {
                        tr {
                            td.wide {
                                (name(&setting.tuning)) " "
                                @if search.best.as_ref() == Some(&setting.tuning) { (badge(true, "chosen")) }
                            }
                            @for rate in [Some(setting.peak_rate), setting.estimated_rate] {
                                td.number { (figure(rate.unwrap_or(f64::NAN))) }
                            }
                            td.number { (duration(Some(setting.service_ns))) }
                        }
                    }
                }
            }
        }
    }
}
