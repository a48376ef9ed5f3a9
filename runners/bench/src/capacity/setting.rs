//! One way of serving a load, and the limit that it must hold.

use std::sync::Arc;

use super::queue::share_over;
use crate::gate::Slo;
use crate::load::{Arrivals, Batching, Load, Size, Ticket};

/// A rate at which every arrival is due at once.
const FLOOD: f64 = 1e12;

#[derive(Clone)]
pub struct Setting {
    pub slo: Slo,
    pub streams: usize,
    /// Its rate is ignored.
    pub load: Load,
    pub size_of: Arc<dyn Fn(Ticket) -> Size + Send + Sync>,
}

impl Setting {
    pub fn batch(&self) -> usize {
        self.load.batching.map_or(1, |it| it.size)
    }

    /// The share of arrivals that may be late.
    pub fn allowed(&self) -> f64 {
        1.0 - self.slo.quantile()
    }

    pub fn is_held_by(&self, latencies: &[u64]) -> bool {
        share_over(latencies, self.slo.limit_ns) <= self.allowed()
    }

    pub fn at(&self, rate: f64) -> Load {
        Load { rate, ..self.load.clone() }
    }

    /// Batches of `size`, as fast as the device takes them.
    pub fn flood(&self, size: usize) -> Load {
        let batching = self.load.batching.map(|it| Batching { size, ..it });
        Load { arrivals: Arrivals::Constant, batching, patience: None, ..self.at(FLOOD) }
    }
}
