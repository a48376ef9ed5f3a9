//! The usual time of a request of any size, by local regression on those that were seen.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use super::queue::quantile_of;
use crate::load::Size;

/// Sizes within about 4% of each other count as one.
const STEPS: f64 = 25.0;
/// The square of the distance, between the logarithms of sizes, at which a neighbour's weight has fallen to a
/// quarter: in the fit, and in the rough one that tells a stall among a size's few requests.
const WIDTHS: [f64; 2] = [0.01, 1.0];
const FEW: f64 = 3.0;
const FURTHEST_FROM_ROUGH: f64 = 0.4;
const RIDGE: f64 = 1e-3;

type Step = [i16; 2];

/// The logarithms of rows, length and time, and how many requests it stands for.
type Point = ([f64; 3], f64);

pub struct SizeCurve {
    points: Vec<Point>,
    known: RefCell<BTreeMap<Step, f64>>,
    last: Cell<Option<(Size, f64)>>,
}

fn step_of(size: Size) -> Step {
    [size.rows, size.length].map(|it| ((it.max(1) as f32).ln() * STEPS as f32 + 0.5) as i16)
}

impl SizeCurve {
    pub fn fit(times: impl Iterator<Item = (Size, f64)>) -> Self {
        let (mut by_step, mut last) = (BTreeMap::<Step, Vec<f64>>::new(), None);
        for (size, time) in times {
            let (_, step) = *last.insert(
                last.filter(|it: &(Size, Step)| it.0 == size).unwrap_or_else(|| (size, step_of(size))),
            );
            by_step.entry(step).or_default().push(time);
        }
        let point = |([rows, length], mut times): (Step, Vec<f64>)| {
            (
                [f64::from(rows) / STEPS, f64::from(length) / STEPS, quantile_of(&mut times, 0.5).ln()],
                times.len() as f64,
            )
        };
        let raw = Vec::from_iter(by_step.into_iter().map(point));
        let tamed = |&([rows, length, time], count): &Point| {
            let rough = if count < FEW { regress(&raw, [rows, length], WIDTHS[1]) } else { time };
            ([rows, length, time.min(rough + FURTHEST_FROM_ROUGH)], count)
        };
        Self { points: raw.iter().map(tamed).collect(), known: RefCell::default(), last: Cell::new(None) }
    }

    #[inline]
    pub fn time_of(&self, size: Size) -> f64 {
        if let Some((_, time)) = self.last.get().filter(|last| last.0 == size) {
            return time;
        }
        let step = step_of(size);
        let fit = || regress(&self.points, step.map(|it| f64::from(it) / STEPS), WIDTHS[0]).exp();
        let time = *self.known.borrow_mut().entry(step).or_insert_with(fit);
        self.last.set(Some((size, time)));
        time
    }
}

/// The height at `at` of a plane through the points near it.
fn regress(points: &[Point], at: [f64; 2], width: f64) -> f64 {
    let weight = |&([x, y, _], count): &Point| {
        count.sqrt() / ((x - at[0]).powi(2) + (y - at[1]).powi(2) + width).powi(2)
    };
    let weights = Vec::from_iter(points.iter().map(weight));
    let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let average = |of: &dyn Fn(&[f64; 3]) -> f64| {
        points.iter().zip(&weights).map(|(it, weight)| weight * of(&it.0)).sum::<f64>() / total
    };
    let mean = [0, 1, 2].map(|axis| average(&|it| it[axis]));
    let [xx, xy, yy, xt, yt] = [(0, 0), (0, 1), (1, 1), (0, 2), (1, 2)]
        .map(|(a, b)| average(&|it| (it[a] - mean[a]) * (it[b] - mean[b])));
    let (xx, yy) = (xx + RIDGE * width, yy + RIDGE * width);
    // More work does not take less time, and no operator is worse than cubic.
    let slopes = [yy * xt - xy * yt, xx * yt - xy * xt].map(|it| (it / (xx * yy - xy * xy)).clamp(0.0, 3.0));
    mean[2] + slopes[0] * (at[0] - mean[0]) + slopes[1] * (at[1] - mean[1])
}
