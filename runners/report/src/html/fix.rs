//! The page of a fix.

use accelrig_accuracy::fix::{FixReport, FrontierPoint, Mending};
use accelrig_core::metrics::FAR;
use accelrig_core::units::plural;
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::axis::{Axis, ERROR_FLOOR, Scale, plain};
use super::chart::{BLUE, Chart, GREEN, GREY, Mark, Point, RED, Size};
use super::parts::{Badge, Section, Tone, execution, verdict, warnings};
use crate::text::AsText;
use crate::text::fix::{cells, error, remedy, share};

pub fn section(report: &FixReport) -> Section {
    let (mending, text) = (&report.mending, AsText(report));
    let body = html! {
        (verdict(mending.met, &text.verdict()))
        div.card.scroll {
            table {
                thead { tr { th { "Model" } @for title in ["Relative L2", "Flips", "Accuracy", "Latency"] { th.number { (title) } } } }
                tbody {
                    @for (title, figures) in [("before", &mending.before), ("after", &mending.after)] {
                        tr { td.wide { (title) } @for cell in cells(figures) { td.number { (cell) } } }
                    }
                }
            }
        }
        @for line in text.changes() { p { (printable(&line)) "." } }
        (execution(&report.execution))
        (warnings(&report.warnings))
        @if mending.frontier.len() > 1 { div.card { (chart(mending)) } }
        @if !mending.advice.is_empty() {
            h2 { "To lose less when quantising" }
            @for line in &mending.advice { p { (printable(line)) } }
        }
        @if !mending.kept.is_empty() { (kept(mending)) }
    };
    let [before, after] = [mending.before, mending.after].map(|it| error(it.rel_l2));
    Section {
        kind: "Fix",
        badges: Badge::list([
            (mending.met, Tone::Good, "MET"),
            (!mending.met, Tone::Bad, "NOT MET"),
            (!mending.complete, Tone::Bad, "INCOMPLETE"),
            (report.execution.simulated, Tone::Doubt, "simulated"),
            (mending.emulated, Tone::Doubt, "emulated"),
        ]),
        subject: format!(
            "{} on {} ({}), saved as {}",
            report.target.as_ref().unwrap_or(&report.model).path,
            report.device,
            report.precision,
            report.output.path
        ),
        finding: format!(
            "relative L2 from {before} to {after}, with {} kept",
            plural(mending.kept.len(), "node")
        ),
        body,
    }
}

fn chart(mending: &Mending) -> Markup {
    let point = |kept: usize, work: f64, rel_l2: f64| {
        let tip = format!(
            "{} kept, {} of the work\nrelative L2 {}",
            plural(kept, "node"),
            share(work),
            error(rel_l2)
        );
        (rel_l2 < FAR).then(|| Point::new(kept as f64, rel_l2.max(ERROR_FLOOR), tip))
    };
    let those = |measured: bool| {
        let points = mending.frontier.iter().filter(move |it| it.measured == measured);
        points.filter_map(move |it: &FrontierPoint| point(it.kept, it.kept_work, it.rel_l2))
    };
    let x = Axis::new("nodes kept", Scale::Linear, plain);
    let y = Axis::of_errors("relative L2 of the outputs", Scale::Log);
    let mut chart = Chart::new("Error against the nodes kept", Size::Tall, x, y);
    chart.add("predicted", GREY, Mark::Dashes, those(false));
    chart.add("measured", BLUE, Mark::Dots, those(true));
    chart.add(
        "written",
        GREEN,
        Mark::Rings,
        point(mending.kept.len(), mending.kept_work, mending.after.rel_l2),
    );
    mending
        .limits
        .max_rel_l2
        .into_iter()
        .for_each(|limit| chart.add_limit(&format!("limit: {limit}"), RED, limit.max(ERROR_FLOOR)));
    chart.figure("Trials run on the samples of the search, and the model that was written on all. Point at a mark for its share of the work.")
}

fn kept(mending: &Mending) -> Markup {
    html! {
        h2 { "Kept" small { "an effect is the error that a region alone would cause in the outputs" } }
        div.card.scroll {
            table {
                thead { tr { th { "Nodes" } th { "Now" } th.number { "Effect" } } }
                tbody {
                    @for region in mending.kept.chunk_by(|a, b| a.region == b.region) {
                        tr {
                            td.wide {
                                @for it in region {
                                    div {
                                        (printable(&it.node)) " "
                                        span.faint { (printable(&it.op)) @if let Some(reason) = &it.reason { ": " (printable(reason)) } }
                                    }
                                }
                            }
                            td { (remedy(&region[0])) }
                            td.number { (region[0].effect.map_or("–".into(), error)) }
                        }
                    }
                }
            }
        }
    }
}
