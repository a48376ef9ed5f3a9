//! How many devices a demand needs, by how its requests reach them.

use serde::{Deserialize, Serialize};

use super::model::{MOST_UTILISATION, Model};
use super::queue::first_of;
use crate::load::{Arrivals, Schedule, scrambled};

/// A larger fleet is counted as several of these, which errs towards more devices.
const MOST_BEHIND_A_QUEUE: u64 = 256;
const MOST_SPREAD_OVER: u64 = 32;

/// Null where no number of devices meets the limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fleet {
    /// Any free device takes the next request.
    pub shared_queue: Option<u64>,
    /// Each request goes to a device chosen at random.
    pub random_spread: Option<u64>,
}

impl Fleet {
    /// One device is worth `usable` arrivals a second, where the simulation gives it `predicted`. Each simulated
    /// fleet gets as much more than `demand`.
    pub fn of(model: &Model, demand: f64, usable: f64, predicted: f64) -> Self {
        let (setting, alone) = (model.setting, (demand / usable).ceil() as u64);
        let each = |count: u64| demand * (predicted / usable).max(1.0) / count as f64;
        let holds = |count, latencies: &dyn Fn() -> Vec<u64>| {
            each(count) <= MOST_UTILISATION * model.peak && setting.is_held_by(&latencies())
        };
        let shared = |count: u64| {
            let devices = count
                .min(MOST_BEHIND_A_QUEUE)
                .min(model.arrivals / 200 / (setting.streams * setting.batch()) as u64)
                .max(1);
            let load = setting.at(each(count) * devices as f64);
            holds(count, &|| model.run(first_of(&load, model.arrivals), &load, (devices as usize, 1.0), 0).0)
        };
        let spread = |count: u64| {
            let devices = count.min(MOST_SPREAD_OVER);
            let load = setting.at(each(count) * devices as f64);
            let own = || -> Schedule {
                let all = first_of(&load, model.arrivals.max(model.arrivals.min(50_000) * devices)).zip(1..);
                Box::new(all.filter(move |it| scrambled(it.1).is_multiple_of(devices)).map(|it| it.0))
            };
            holds(count, &|| model.run(own(), &load, (1, 1.0), 0).0)
        };
        if alone <= 1 {
            return Self { shared_queue: Some(1), random_spread: Some(1) };
        }
        let fewest = ((each(1) / model.peak) as u64).clamp(2, alone);
        // A random part of Poisson arrivals is Poisson again, which is what was confirmed.
        let random_spread = if matches!(setting.load.arrivals, Arrivals::Poisson) {
            Some(alone)
        } else {
            least(fewest, &spread)
        };
        Self { shared_queue: least(fewest, &shared), random_spread }
    }
}

/// From below, since with batching too many devices may miss as well.
fn least(first: u64, holds: &dyn Fn(u64) -> bool) -> Option<u64> {
    let counts = std::iter::successors(Some((first - 1, first)), |&(_, count)| {
        Some((count, count.checked_add(count.div_ceil(5))?))
    });
    let (mut low, mut high) = counts.take(40).find(|it| holds(it.1))?;
    while high - low > 1 + high / 1000 {
        let middle = low + (high - low) / 2;
        (low, high) = if holds(middle) { (low, middle) } else { (middle, high) };
    }
    Some(high)
}
