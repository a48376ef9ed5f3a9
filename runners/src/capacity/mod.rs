//! How much load a device takes within a latency limit. See docs/capacity.md.

mod search;
#[cfg(test)]
mod tests;

use std::time::Duration;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::now_ns;

use crate::load::Load;
use crate::measure::{Ending, Limit, Measurement, Plan, Rig};
pub use search::{Bench, Calibration, Probe, Search, Stage, Trial};

/// A real device, on the real clock.
pub struct DeviceBench {
    pub rig: Rig,
    pub plan: Plan,
    pub load: Load,
}

impl DeviceBench {
    fn measure(&mut self, plan: &Plan) -> Result<Measurement> {
        let measurement = self.rig.measure(plan, None);
        match &measurement.ending {
            Ending::RequestFailed(error) | Ending::Aborted(error) => Err(error.clone()),
            Ending::Interrupted => Err(Error::system("interrupted")),
            // How fast a device gives wrong answers is of no use.
            _ if plan.verifier.as_ref().is_some_and(|it| it.has_failed()) => {
                Err(Error::system("wrong outputs"))
            }
            Ending::Complete => Ok(measurement),
        }
    }

    /// Also gives the mean number of items in a request.
    pub fn calibrate(&mut self, seconds: f64, streams: usize) -> Result<(Calibration, f64)> {
        let limit = Limit::Time(Duration::from_secs_f64(seconds.max(0.001)));
        let figures = self.measure(&Plan { limit, ..self.plan.clone() })?.figures;
        let per_request = self.load.batching.map_or(1, |batching| batching.size);
        let calibration = Calibration {
            peak_rate: (figures.requests() * per_request as u64) as f64 / figures.elapsed_s(),
            service_ns: figures.service.quantile(0.5),
            width: streams * per_request,
        };
        Ok((calibration, figures.items as f64 / figures.requests() as f64))
    }
}

impl Bench for DeviceBench {
    fn offer(&mut self, rate: f64, count: u64) -> Result<Trial> {
        self.load.round += 1;
        let (limit, load) = (Limit::Requests(count), Some(Load { rate, ..self.load.clone() }));
        let pacing = self.measure(&Plan { limit, load, keep_latencies: true, ..self.plan.clone() })?.pacing;
        let pacing = pacing.ok_or_else(|| Error::system("the trial was not paced"))?;
        Ok(Trial { latencies: pacing.latencies, gave_up: pacing.gave_up })
    }

    fn now_s(&self) -> f64 {
        now_s()
    }
}

pub fn now_s() -> f64 {
    now_ns() as f64 / 1e9
}
