//! Drives a device and records what happens. Nothing here prints a result.

mod callbacks;
#[cfg(test)]
mod faults;
mod histogram;
mod phase;
mod queues;
mod recorder;
mod samples;
mod stability;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::{Device, Slot};
use serde::Serialize;

pub use histogram::Distribution;
use phase::Phase;
pub use recorder::Figures;
pub use samples::Samples;
pub use stability::Stability;
pub use watch::Interval;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Feeding {
    Callbacks,
    Queues,
}

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Requests(u64),
    Time(Duration),
}

/// Receives each request that succeeded, in input order, on the collector thread.
pub type Sink = Box<dyn FnMut(&Slot) -> Result<()> + Send>;

pub struct Plan {
    pub feeding: Feeding,
    pub limit: Limit,
    pub warmup: u64,
    pub inflight: usize,
    pub timeout: Duration,
    pub keep_intervals: bool,
}

#[derive(Clone, Debug)]
pub enum Ending {
    Complete,
    Interrupted,
    /// The device reported a failed request.
    RequestFailed(Error),
    /// A time-out, a lost request, or trouble reading inputs or writing outputs.
    Aborted(Error),
}

pub struct Measurement {
    pub ending: Ending,
    pub figures: Figures,
    pub first_request_ns: Option<u64>,
    pub stability: Stability,
    pub intervals: Vec<Interval>,
    /// The slots that ran, with their last outputs; none if the device had to be abandoned.
    pub slots: Vec<Box<Slot>>,
}

/// Warms the device up, then measures. Only the queues can feed a `sink`.
pub fn run(
    device: &Arc<dyn Device>,
    mut samples: Samples,
    plan: &Plan,
    sink: Option<Sink>,
) -> Result<Measurement> {
    let mut slots = Vec::new();
    for index in 0..plan.inflight {
        let mut slot = samples.new_slot(index)?;
        device.bind(&mut slot)?;
        slots.push(slot);
    }
    let samples = Arc::new(samples);
    let run_phase = |limit, slots, sink, title| {
        let phase = Arc::new(Phase::new(limit, samples.clone(), plan.inflight));
        let (device, feeding, driven) = (device.clone(), plan.feeding, phase.clone());
        let drive = move || match feeding {
            Feeding::Callbacks => callbacks::drive(&*device, &driven, slots),
            Feeding::Queues => queues::drive(&*device, &driven, slots, sink),
        };
        watch::supervise(&phase, plan, title, drive)
    };

    let mut warmup = run_phase(Limit::Requests(plan.warmup), slots, None, "warming up");
    let mut measured = match warmup.ending {
        Ending::Complete => run_phase(plan.limit, std::mem::take(&mut warmup.slots), sink, "measuring"),
        ending => Measurement {
            ending,
            figures: Figures { failed: warmup.figures.failed, ..Figures::default() },
            first_request_ns: None,
            stability: Stability::default(),
            intervals: Vec::new(),
            slots: Vec::new(),
        },
    };
    measured.first_request_ns = warmup.first_request_ns.or(measured.first_request_ns);
    measured.slots.retain(|slot| slot.finished_at > 0 && slot.error.is_none());
    Ok(measured)
}
