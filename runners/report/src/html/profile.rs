//! The page of a profile.

use accelrig_bench::profile::{Operator, Peak, ProfileBaseline, ProfileMethod, ProfileReport};
use accelrig_feeds::text::printable;
use maud::{Markup, html};

use super::axis::{Axis, Scale, plain};
use super::chart::{AMBER, BLUE, Chart, GREY, Mark, Point, Size};
use super::parts::{Badge, Section, Tone, duration, execution, grouped, tiles, verdict, warnings};
use crate::text::AsText;
use crate::text::fix::share;
use crate::text::profile::{change, count, remarks};

const MOST_ROWS: usize = 200;
const MOST_CHANGES: usize = 20;
const MOST_TYPES: usize = 12;
const DEEPEST: usize = 8;
/// A narrower box could not be seen.
const LEAST_SHARE: f64 = 0.002;

pub fn section(profile: &ProfileReport) -> Section {
    let text = AsText(profile);
    let mut ordered = Vec::from_iter(&profile.operators);
    ordered.sort_by_key(|it| it.order);
    let body = html! {
        (tiles(&[("service time", duration(Some(profile.total_ns))), ("runs", grouped(profile.runs)), ("unattributed", share(profile.unattributed_share))]))
        @if let Some(line) = text.check_verdict() { (verdict(profile.check_passed == Some(true), &line)) }
        @for line in text.notes() { p.note { (line) "." } }
        (execution(&profile.execution))
        (warnings(&profile.warnings))
        @if let Some(baseline) = &profile.baseline {
            (verdict(!baseline.regressed, &text.baseline_verdict(baseline)))
            (changes(baseline))
        }
        figure.card.icicle {
            figcaption { "Time by name scope" }
            (icicle(&ordered, 0, 1.0))
            p.note { "A box is as wide as its share of the time, and holds those below it. Yellow ones are rows. Point at one for its figures." }
        }
        div.pair {
            @if let Some(peak) = profile.peak { div.card { (roofline(&profile.operators, peak)) } }
            figure.card.bars {
                figcaption { "Time by operator type" }
                @for total in profile.by_op.iter().take(MOST_TYPES) {
                    div { span.label { (printable(&total.name)) } span { (share(total.share)) } }
                    div.bar style={ "color:var(--blue);width:" (format!("{:.2}%", 100.0 * total.share)) } {}
                }
            }
        }
        (table(profile))
    };
    let slowest =
        profile.operators.first().map(|it| format!(", of which {} in {}", share(it.share), it.name));
    Section {
        kind: "Profile",
        badges: Badge::list([
            (!profile.passed(), Tone::Bad, "FAIL"),
            (profile.method == ProfileMethod::Estimate, Tone::Doubt, "estimate"),
            (profile.execution.simulated, Tone::Doubt, "simulated"),
        ]),
        subject: format!(
            "{} on {} ({}); {:.200}",
            profile.model.path,
            profile.device,
            profile.precision,
            profile.inputs.join(", ")
        ),
        finding: duration(Some(profile.total_ns)) + &slowest.unwrap_or_default(),
        body,
    }
}

/// `rows` share their first `depth` scopes, and a share of `whole`.
fn icicle(rows: &[&Operator], depth: usize, whole: f64) -> Markup {
    let mut boxes = Vec::<(&str, bool, Vec<&Operator>)>::new();
    for &row in rows {
        let scope = row.scopes().nth(depth).filter(|_| depth < DEEPEST);
        let (name, is_scope) = (scope.unwrap_or(&row.name), scope.is_some());
        match boxes.iter_mut().find(|it| (it.0, it.1) == (name, is_scope)) {
            Some(known) => known.2.push(row),
            None => boxes.push((name, is_scope, vec![row])),
        }
    }
    html! {
        div.floor {
            @for (name, is_scope, rows) in boxes {
                @let part = rows.iter().map(|it| it.share).sum::<f64>();
                @let time = duration(Some(rows.iter().fold(0, |sum, it| it.time_ns.saturating_add(sum))));
                @let own = name.rsplit(if name.contains('/') || depth == 0 { '/' } else { '.' }).next().unwrap_or(name);
                div style={ "width:" (format!("{:.3}%", 100.0 * part / whole)) } {
                    @if part >= LEAST_SHARE {
                        div.box.kernel[!is_scope] title=(printable(&format!("{name}: {time}, {}", share(part)))) {
                            @if part >= 0.02 { (printable(own)) }
                        }
                        @if is_scope { (icicle(&rows, depth + 1, part)) }
                    }
                }
            }
        }
    }
}

fn roofline(rows: &[Operator], peak: Peak) -> Markup {
    let point = |row: &Operator| {
        let (flops, bytes) = (row.flops? as f64, row.bytes? as f64);
        let (rate, roof) = (flops / row.time_ns as f64, share(row.roofline_share?));
        let tip = format!("{}\n{}FLOP/s, {roof} of its roofline", printable(&row.name), count(1e9 * rate));
        (flops > 0.0).then(|| Point::new(flops / bytes, rate, tip))
    };
    let ridge = peak.flops_per_s / peak.bytes_per_s;
    let intensities = || rows.iter().filter_map(point).map(|it| it.at.0).chain([ridge]);
    let ends =
        [intensities().fold(f64::INFINITY, f64::min) / 2.0, ridge, intensities().fold(0.0, f64::max) * 2.0];
    let roof = |x: f64| {
        let rate = peak.flops_per_s.min(x * peak.bytes_per_s);
        Point::new(x, rate / 1e9, format!("roofline\n{}FLOP/s", count(rate)))
    };
    let (x, y) = (Axis::new("FLOPs a byte", Scale::Log, plain), Axis::new("GFLOP/s", Scale::Log, plain));
    let mut chart = Chart::new("Roofline", Size::Wide, x, y);
    chart.add("the device's peak", GREY, Mark::Line, ends.map(roof));
    chart.add(
        "under 2% of the time",
        BLUE,
        Mark::Dots,
        rows.iter().filter(|it| it.share < 0.02).filter_map(point),
    );
    chart.add("2% or more", AMBER, Mark::Dots, rows.iter().filter(|it| it.share >= 0.02).filter_map(point));
    chart.figure("Each mark is a product. One above the slope finds its data in a cache.")
}

fn changes(baseline: &ProfileBaseline) -> Markup {
    html! {
        div.card.scroll {
            table {
                thead { tr { th { "Largest changes" } @for title in ["Before", "After", "Change"] { th.number { (title) } } } }
                tbody {
                    @for it in baseline.groups.iter().take(MOST_CHANGES) {
                        tr {
                            td.wide { (printable(&it.name)) " " @if it.regressed { (Badge(Tone::Bad, "slower".into())) } }
                            @for time in [it.before_ns, it.after_ns] { td.number { (duration(Some(time))) } }
                            td.number { (change(it.before_ns, it.after_ns)) }
                        }
                    }
                }
            }
            p.note { "A group is slower only if it stands out from the others, and by 0.3% of the whole." }
        }
    }
}

fn table(profile: &ProfileReport) -> Markup {
    let (columns, rows) = (AsText(profile).columns(), &profile.operators);
    html! {
        h2 { "Operators" @if rows.len() > MOST_ROWS { small { "the slowest " (MOST_ROWS) " of " (grouped(rows.len())) } } }
        div.card.scroll {
            table {
                thead { tr { th { "node" } @for (title, _) in &columns { th.number { (title) } } } }
                tbody {
                    @for row in rows.iter().take(MOST_ROWS) {
                        tr {
                            td.wide title=(printable(&row.nodes.join(", "))) {
                                (printable(&row.name)) " "
                                span.faint { (printable(&[vec![row.op.clone()], remarks(row)].concat().join(", "))) }
                            }
                            @for (_, cell) in &columns { td.number { (cell(row).unwrap_or("–".into()).replace("us", "µs")) } }
                        }
                    }
                }
            }
        }
    }
}
