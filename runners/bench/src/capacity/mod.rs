//! How much load a device takes within a latency limit. See docs/capacity.md.

mod fleet;
mod host;
mod model;
mod queue;
mod search;
mod service;
mod setting;
mod sizes;
mod stalls;
#[cfg(test)]
mod tests;
mod trial;
mod verdict;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::now_ns;

use crate::load::Load;
use crate::measure::{Ending, Harness, Limit, Plan};
pub use fleet::Fleet;
pub use search::{Finding, Obstacle, Promise, Search};
pub use setting::Setting;
pub use stalls::{Cause, Stalls};
use trial::{Bench, Trial};
pub use trial::{Probe, Stage};
pub use verdict::{Agreement, CONFIDENCE, Confirmed};

/// A real device, on the real clock.
pub struct DeviceBench {
    pub harness: Harness,
    pub plan: Plan,
    /// Since it was last reset: the anchor input's padding, and all its elements.
    pub elements: [u64; 2],
}

impl Bench for DeviceBench {
    fn offer(&mut self, load: &Load, count: u64) -> Result<Trial> {
        let plan = Plan {
            limit: Limit::Requests(count),
            load: Some(load.clone()),
            keep_latencies: true,
            ..self.plan.clone()
        };
        let (measurement, mut host) = host::watch(|| self.harness.measure(&plan, None));
        let pacing = match measurement.ending {
            Ending::RequestFailed(error) | Ending::Aborted(error) => Err(error),
            Ending::Interrupted => Err(Error::cancelled()),
            // How fast a device gives wrong answers is of no use.
            _ if plan.verifier.as_ref().is_some_and(|it| it.has_failed()) => {
                Err(Error::system("wrong outputs"))
            }
            Ending::Complete => measurement.pacing.ok_or_else(|| Error::system("the trial was not paced")),
        }?;
        self.elements[0] += measurement.figures.batches.padding;
        self.elements[1] += measurement.figures.batches.elements;
        host.iter_mut().for_each(|look| look.at_ns = look.at_ns.saturating_sub(pacing.began_at));
        Ok(Trial { latencies: pacing.latencies, served: pacing.served, gave_up: pacing.gave_up, host })
    }

    fn now_s(&self) -> f64 {
        now_s()
    }
}

pub fn now_s() -> f64 {
    now_ns() as f64 / 1e9
}
