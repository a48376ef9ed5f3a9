//! Drives a device and records what happens. Nothing here prints a result.

mod blocks;
mod callbacks;
mod encoding;
mod histogram;
mod paced;
mod pacer;
mod phase;
mod queues;
mod recorder;
mod request_log;
mod samples;
mod stability;
mod time_series;
mod watch;
mod windows;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use accelrig_core::Context;
use accelrig_feeds::{Error, Result, check_memory};
use accelrig_ffi::{Device, Slot};
use serde::{Deserialize, Serialize};

use crate::confidence::Block;
use crate::load::Load;
use crate::verify::Verifier;
pub use histogram::Distribution;
pub use pacer::{Pacing, Served};
use phase::Phase;
pub use recorder::Figures;
pub use request_log::LoggedRequest;
pub use samples::{Samples, most_held};
pub use stability::Stability;
pub use time_series::TimeSlice;
pub use watch::Interval;
pub use windows::Settling;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Feeding {
    /// The device's own thread fills and records each request.
    Callbacks,
    /// A producer thread fills requests, and a collector thread records them.
    Queues,
}

impl Feeding {
    pub fn name(self) -> &'static str {
        if self == Self::Callbacks { "callbacks" } else { "queues" }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Requests(u64),
    Time(Duration),
}

/// Receives each request that succeeded, in input order, on the collector thread.
pub type Sink = Box<dyn FnMut(&Slot) -> Result<()> + Send>;

#[derive(Clone)]
pub struct Plan {
    pub feeding: Feeding,
    pub limit: Limit,
    pub warmup: u64,
    pub inflight: usize,
    pub timeout: Duration,
    pub keep_intervals: bool,
    pub keep_requests: bool,
    /// Also keeps each request. Needs a `load` and a limit in requests.
    pub keep_latencies: bool,
    /// Without one the loop is closed: a request is sent whenever a slot is free.
    pub load: Option<Load>,
    pub verifier: Option<Arc<Verifier>>,
}

impl Plan {
    /// A closed loop that keeps and checks nothing.
    pub fn new(feeding: Feeding, limit: Limit, warmup: u64, inflight: usize, timeout: Duration) -> Self {
        let (keep_intervals, keep_latencies) = (false, false);
        Self {
            feeding,
            limit,
            warmup,
            inflight,
            timeout,
            keep_intervals,
            keep_latencies,
            keep_requests: false,
            load: None,
            verifier: None,
        }
    }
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

impl Ending {
    /// The first failure, or else whether any part was interrupted.
    pub fn of_all(measurements: &[Measurement]) -> Self {
        let endings = || measurements.iter().map(|measurement| &measurement.ending);
        let failure = endings().find(|ending| matches!(ending, Self::RequestFailed(_) | Self::Aborted(_)));
        failure
            .or_else(|| endings().find(|ending| matches!(ending, Self::Interrupted)))
            .cloned()
            .unwrap_or(Self::Complete)
    }
}

pub struct Measurement {
    pub ending: Ending,
    pub began: SystemTime,
    pub figures: Figures,
    pub first_request_ns: Option<u64>,
    pub stability: Stability,
    pub intervals: Vec<Interval>,
    /// The first ones, if the plan keeps them.
    pub requests: Vec<LoggedRequest>,
    pub blocks: Vec<Block>,
    pub time_series: Vec<TimeSlice>,
    /// Nanoseconds since `began`, and the items done by then.
    pub progress: Vec<(u64, u64)>,
    pub pacing: Option<Pacing>,
    pub settling: Option<Settling>,
}

/// A device with its slots bound and warmed up, to be measured once or many times.
pub struct Harness {
    device: Arc<dyn Device>,
    samples: Arc<Samples>,
    /// Empty once the device has had to be abandoned.
    slots: Vec<Box<Slot>>,
    warmup: Option<Measurement>,
    context: Context,
}

impl Harness {
    /// A warm-up that fails is reported by the measurement that follows.
    pub fn warm_up(
        device: Arc<dyn Device>,
        samples: Arc<Samples>,
        plan: &Plan,
        context: &Context,
    ) -> Result<Self> {
        let mut slots = Vec::new();
        for index in 0..plan.inflight {
            let mut slot = samples.new_slot(index)?;
            device.bind(&mut slot)?;
            if index == 0 {
                let bytes: usize = slot.inputs.iter().chain(&slot.outputs).map(|it| it.bytes().len()).sum();
                check_memory(
                    &format!("{} requests in flight", plan.inflight),
                    bytes.saturating_mul(plan.inflight),
                )
                .map_err(|error| error.advice("lower --inflight, --streams or the batch"))?;
            }
            slots.push(slot);
        }
        let mut harness = Self { device, samples, slots, warmup: None, context: context.clone() };
        let plan = Plan::new(plan.feeding, Limit::Requests(plan.warmup), 0, plan.inflight, plan.timeout);
        harness.warmup = Some(harness.run(&plan, None, "warming up"));
        Ok(harness)
    }

    /// Only the queues can feed a `sink`. No measurement may follow one that did not complete.
    pub fn measure(&mut self, plan: &Plan, sink: Option<Sink>) -> Measurement {
        let first_request_ns = self.warmup.as_ref().and_then(|warmup| warmup.first_request_ns);
        let measured = match self.warmup.take_if(|warmup| !matches!(warmup.ending, Ending::Complete)) {
            Some(warmup) => {
                self.slots.clear();
                let figures = Figures { failed: warmup.figures.failed, ..Figures::default() };
                let (blocks, progress, stability) = Default::default();
                Measurement { figures, blocks, progress, stability, ..warmup }
            }
            None => self.run(plan, sink, "measuring"),
        };
        Measurement { first_request_ns: first_request_ns.or(measured.first_request_ns), ..measured }
    }

    fn run(&mut self, plan: &Plan, sink: Option<Sink>, title: &'static str) -> Measurement {
        // Only the collector records for the queues, and only its one worker for a lone stream of the adapter.
        let info = self.device.info();
        let is_alone = plan.feeding == Feeding::Queues
            || (info.fed_by == accelrig_ffi::FedBy::Adapter && info.streams == 1);
        let writers = if is_alone { histogram::Writers::One } else { histogram::Writers::Many };
        let phase = Arc::new(Phase::new(plan, self.samples.clone(), writers));
        let (device, feeding, driven) = (self.device.clone(), plan.feeding, phase.clone());
        let slots = std::mem::take(&mut self.slots);
        let drive = move || match feeding {
            Feeding::Callbacks if driven.pacer.is_some() => paced::drive(&*device, &driven, slots),
            Feeding::Callbacks => callbacks::drive(&*device, &driven, slots),
            Feeding::Queues => queues::drive(&*device, &driven, slots, sink),
        };
        let measurement;
        (measurement, self.slots) = watch::supervise(&phase, plan, title, &self.context, drive);
        if self.slots.len() < plan.inflight {
            self.device.abort();
        }
        measurement
    }

    /// The slots that ran, with their last outputs.
    pub fn used_slots(&self) -> impl Iterator<Item = &Slot> {
        self.slots.iter().map(|slot| &**slot).filter(|slot| slot.finished_at > 0 && slot.error.is_none())
    }
}
