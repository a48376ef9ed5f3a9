//! `--until-stable`: measuring window after window until the last few agree.

use serde::{Deserialize, Serialize};

use super::{Ending, Harness, Measurement, Plan};

const AGREEING: usize = 3;
const MOST_WINDOWS: usize = 10;
/// The largest figure over the smallest.
const MOST_RATIO: f64 = 1.10;
/// The same, where every step goes one way: a device that is still warming up or starting to throttle.
const MOST_DRIFT: f64 = 1.05;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settling {
    pub stable: bool,
    pub windows: Vec<Window>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Window {
    pub items_per_sec: f64,
    pub mean_latency_ns: f64,
}

fn agree(values: impl Iterator<Item = f64>) -> bool {
    let values: Vec<_> = values.collect();
    let drifts = values.is_sorted() || values.is_sorted_by(|a, b| a >= b);
    let most = if drifts { MOST_DRIFT } else { MOST_RATIO };
    values.iter().all(|a| *a > 0.0 && values.iter().all(|b| a / b <= most))
}

/// In an open loop the schedule sets the throughput, so only the latency can settle.
fn is_settled(windows: &[Window], is_open_loop: bool) -> bool {
    windows.last_chunk::<AGREEING>().is_some_and(|last| {
        agree(last.iter().map(|it| it.mean_latency_ns))
            && (is_open_loop || agree(last.iter().map(|it| it.items_per_sec)))
    })
}

impl Harness {
    /// Each window is one `plan`. The result covers those that agreed, or else all of them.
    pub fn measure_until_stable(&mut self, plan: &Plan) -> Measurement {
        let (mut plan, mut parts, mut windows) = (plan.clone(), Vec::new(), Vec::new());
        let (mut last, stable) = loop {
            let part = self.measure(&plan, None);
            let figures = &part.figures;
            windows.push(match figures.requests() {
                0 => Window { items_per_sec: 0.0, mean_latency_ns: 0.0 },
                _ => Window {
                    items_per_sec: figures.items as f64 / figures.elapsed_s(),
                    mean_latency_ns: figures.latency.mean(),
                },
            });
            let is_complete = matches!(part.ending, Ending::Complete);
            let stable = is_complete && is_settled(&windows, plan.load.is_some());
            if stable || !is_complete || windows.len() == MOST_WINDOWS {
                break (part, stable);
            }
            parts.push(part);
            plan.load.iter_mut().for_each(|load| load.round += 1);
        };
        for earlier in parts.into_iter().rev().take(if stable { AGREEING - 1 } else { MOST_WINDOWS }) {
            last = join(earlier, last);
        }
        Measurement { settling: Some(Settling { stable, windows }), ..last }
    }
}

fn join(mut first: Measurement, later: Measurement) -> Measurement {
    let offset = later.began.duration_since(first.began).unwrap_or_default();
    let items = first.figures.items;
    first
        .progress
        .extend(later.progress.iter().map(|&(at, done)| (at + offset.as_nanos() as u64, done + items)));
    first
        .intervals
        .extend(later.intervals.into_iter().map(|it| super::Interval { start: it.start + offset, ..it }));
    first.time_series.extend(later.time_series.iter().map(|it| it.later_by(offset.as_secs_f64())));
    first.figures.add(&later.figures);
    first.blocks.extend(later.blocks);
    first.stability.window_rates.extend(later.stability.window_rates);
    first.stability.service_split_ns = first.stability.service_split_ns.or(later.stability.service_split_ns);
    if let Some((pacing, later)) = first.pacing.as_mut().zip(later.pacing) {
        pacing.lateness.add(&later.lateness);
        pacing.schedule_ns += later.schedule_ns;
        pacing.gave_up |= later.gave_up;
    }
    Measurement { ending: later.ending, ..first }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_settle_only_when_the_last_three_agree_without_drifting() {
        let settled = |rates: &[f64]| {
            let window = |&rate: &f64| Window { items_per_sec: rate, mean_latency_ns: 1e9 / rate };
            is_settled(&rates.iter().map(window).collect::<Vec<_>>(), false)
        };
        assert!(settled(&[50.0, 100.0, 108.0, 101.0]) && settled(&[100.0, 100.0, 100.0]));
        for rates in [&[100.0, 100.0][..], &[100.0, 120.0, 100.0], &[100.0, 104.0, 108.0], &[0.0, 0.0, 0.0]] {
            assert!(!settled(rates), "{rates:?}");
        }
    }
}
