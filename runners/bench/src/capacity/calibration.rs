//! What a setting does at full speed.

use crate::gate::Slo;

#[derive(Clone, Copy)]
pub struct Calibration {
    /// Arrivals a second, with the device never idle.
    pub peak_rate: f64,
    /// The median.
    pub service_ns: u64,
    pub fastest_ns: u64,
    /// What a request takes of a stream beyond its service time, as for `--verify`.
    pub overhead_ns: f64,
    pub streams: usize,
    /// The most arrivals that one request serves.
    pub batch: usize,
}

impl Calibration {
    /// How many arrivals are served at once.
    pub fn width(&self) -> usize {
        self.streams * self.batch
    }

    /// How far a latency lies beyond the service time.
    pub fn excess(&self, slo: Slo, latency_ns: u64) -> f64 {
        latency_ns.saturating_sub(self.service_ns.min(slo.limit_ns / 10 * 9)).max(1) as f64
    }
}
