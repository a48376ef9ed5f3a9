//! The page of a capacity search.

use accelrig_bench::capacity::{CONFIDENCE, Probe};
use accelrig_bench::jobs::{CapacityReport, ProbeRow, Tuning, WorkloadAnswer};
use accelrig_core::units::plural;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::axis::{Axis, Scale, plain, round_time};
use super::chart::{AMBER, BLUE, Chart, GREEN, GREY, Mark, Point, RED, Size};
use super::parts::{Badge, Section, Tone, duration, execution, figure, grouped, tiles, verdict, warnings};
use crate::text::{AsText, fleet, padding, prediction, trace_use};

fn name(tuning: &Tuning) -> String {
    printable(&tuning.to_string())
}

pub fn section(search: &CapacityReport) -> Section {
    let CapacityReport { model, device, precision, slo, arrivals, .. } = search;
    let body = html! {
        @if let Some(rate) = search.max_rate {
            (answer(search, rate))
            @if let Some(best) = &search.best { p { "Best setting: " b { (name(best)) } } }
        }
        @if let Some(reason) = &search.reason { (verdict(false, reason)) }
        @if let Some(text) = prediction(search) { p { "Predicted: " (text) } }
        @if let Some(counts) = search.fleet { p { "Fleet, simulated: " (fleet(counts)) } }
        @if let Some(share) = search.padding_share.filter(|&share| share > 0.0) { p { (padding(share)) } }
        @if !search.workloads.is_empty() { (workloads(search)) }
        @if let Some(share) = search.trace_replayed { p { "Trace: " (trace_use(share, search.capped_by_trace)) } }
        @if let Some(check) = &search.verify { (verdict(check.passed(), &AsText(check).to_string())) }
        (execution(&search.execution))
        (warnings(&search.warnings))
        @if !search.probes.is_empty() { div.card { (chart(search)) } }
        @if !search.settings.is_empty() { (settings(search)) }
    };
    Section {
        kind: "Capacity",
        badges: Badge::list([
            (!search.complete, Tone::Bad, "INCOMPLETE"),
            (search.max_rate.is_none(), Tone::Bad, "NO RATE"),
            (search.execution.simulated, Tone::Doubt, "simulated"),
        ]),
        subject: format!(
            "{} on {device} ({precision}), with the limit {slo} under {arrivals} arrivals",
            model.path
        ),
        finding: finding(search),
        body,
    }
}

fn finding(search: &CapacityReport) -> String {
    let Some(rate) = search.max_rate else { return search.reason.clone().unwrap_or_default() };
    let fleet = search.devices_needed.zip(search.demand);
    let fleet = fleet
        .map(|(count, demand)| format!("; {} for {} items / sec", plural(count, "device"), plain(demand)));
    format!("{} items / sec a device{}", figure(rate), fleet.unwrap_or_default())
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
    let mut chart = Chart::new("Throughput against latency", Size::Tall, x, y);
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
    let outcome =
        if search.max_rate.is_some() { "the chosen rate is confirmed" } else { "no rate was chosen" };
    chart.figure(&format!("Each mark is a trial. A short one can hold the limit by luck; {outcome}."))
}

fn workloads(search: &CapacityReport) -> Markup {
    html! {
        h2 { "Workloads" small { "rates in items a second; the figures above are for the most demanding" } }
        div.card.scroll {
            table {
                thead {
                    tr { th { "Workload" } @for title in ["Confirmed", "Predicted", "Devices"] { th.number { (title) } } th { "Best setting" } }
                }
                tbody {
                    @for WorkloadAnswer { dims, answer, .. } in &search.workloads {
                        tr {
                            td { (printable(&dims.join(", "))) }
                            @for rate in [answer.max_rate, answer.predicted_rate] { td.number { (figure(rate.unwrap_or(f64::NAN))) } }
                            td.number { (answer.devices_needed.map_or("–".into(), grouped)) }
                            td.wide { (answer.best.as_ref().map(name).or(answer.reason.as_deref().map(printable)).unwrap_or_default()) }
                        }
                    }
                }
            }
        }
    }
}

fn settings(search: &CapacityReport) -> Markup {
    let answers = search.workloads.iter().map(|it| &it.answer).chain([&search.answer]);
    let chosen = Vec::from_iter(answers.filter_map(|it| it.max_rate.and(it.best.as_ref())));
    html! {
        h2 { "Settings" small { "rates in items a second; a prediction comes from a simulated queue" } }
        div.card.scroll {
            table {
                thead {
                    tr { th { "Setting" } @for title in ["Peak", "Predicted", "Service time"] { th.number { (title) } } }
                }
                tbody {
                    @for setting in &search.settings {
                        tr {
                            td.wide {
                                (name(&setting.tuning)) " "
                                @if chosen.contains(&&setting.tuning) {
                                    (Badge(Tone::Good, "chosen".into()))
                                }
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
