//! One setting, simulated from the device's service times.

use super::queue::{State, first_of, quantile_of, share_over, simulate};
use super::service::Service;
use super::setting::Setting;
use crate::load::{Load, Schedule, Ticket};

/// Nearer to the peak than this, no simulation or trial is long enough to reach its steady state.
pub const MOST_UTILISATION: f64 = 0.98;
const STEP_DOWN: f64 = 0.75;
const MOST_STEPS: i32 = 24;

pub struct Model<'a> {
    pub setting: &'a Setting,
    pub service: &'a Service,
    /// Of each simulation.
    pub arrivals: u64,
    /// Arrivals a second, with the device never idle.
    pub peak: f64,
}

impl<'a> Model<'a> {
    /// It simulates at least `arrivals`, and a trace in whole passes.
    pub fn new(setting: &'a Setting, service: &'a Service, arrivals: u64) -> Self {
        let width = (setting.streams * setting.batch()) as u64;
        let arrivals =
            arrivals.max((100.0 / setting.allowed()).min(2e6) as u64).max((200 * width).min(2_000_000));
        let flood = setting.flood(setting.batch());
        let model = Self { setting, service, arrivals, peak: 0.0 };
        let peak = 1e9 * arrivals as f64
            / model.run(first_of(&flood, arrivals), &flood, (1, 1.0), 0).1.max(1) as f64;
        let arrivals =
            setting.load.arrivals.trace().map_or(arrivals, |it| arrivals.next_multiple_of(it.arrivals()));
        Self { arrivals, peak, ..model }
    }

    /// On some `devices` behind one queue, each slower than it was measured by a factor.
    pub fn run(
        &self,
        schedule: Schedule,
        load: &Load,
        (devices, slowdown): (usize, f64),
        seed: u64,
    ) -> (Vec<u64>, u64) {
        let mut replay = self.service.replay(seed, slowdown);
        simulate(schedule, load, devices * self.setting.streams, |ticket, state, [_, began_ns]| {
            replay((self.setting.size_of)(ticket), state, began_ns)
        })
    }

    pub fn latencies(&self, rate: f64, slowdown: f64) -> Vec<u64> {
        let load = self.setting.at(rate);
        self.run(first_of(&load, self.arrivals), &load, (1, slowdown), 0).0
    }

    /// The highest rate at which `room` times the share that the limit allows is late.
    pub fn rate(&self, slowdown: f64, room: f64, bisections: u32) -> Option<f64> {
        let holds = |rate| {
            share_over(&self.latencies(rate, slowdown), self.setting.slo.limit_ns)
                <= room * self.setting.allowed()
        };
        highest(MOST_UTILISATION * self.peak / slowdown, bisections, holds)
    }

    /// The usual time of a full batch.
    pub fn service_ns(&self) -> u64 {
        let size = |request| (self.setting.size_of)(Ticket::in_turn(request, self.setting.batch()));
        quantile_of(
            &mut Vec::from_iter((0..101).map(|it| self.service.usual_ns(size(it), State::Queued))),
            0.5,
        ) as u64
    }

    /// Whether too many requests are late though none waits, for a stream or for company.
    pub fn is_too_slow(&self) -> bool {
        let mut replay = self.service.replay(0, 1.0);
        let alone = |request| replay((self.setting.size_of)(Ticket::in_turn(request, 1)), State::Idle, 0);
        !self.setting.is_held_by(&Vec::from_iter((0..self.arrivals.min(100_000)).map(alone)))
    }
}

/// The highest rate up to `top` that holds. From the top, since with batching the lowest rates may miss too.
pub fn highest(top: f64, bisections: u32, holds: impl Fn(f64) -> bool) -> Option<f64> {
    let mut low = (0..MOST_STEPS).map(|step| top * STEP_DOWN.powi(step)).find(|&rate| holds(rate))?;
    let mut high = low / STEP_DOWN;
    for _ in 0..if low < top { bisections } else { 0 } {
        let middle = (low + high) / 2.0;
        (low, high) = if holds(middle) { (middle, high) } else { (low, middle) };
    }
    Some(low)
}
