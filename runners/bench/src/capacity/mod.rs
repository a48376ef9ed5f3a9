//! How much load a device takes within a latency limit. See docs/capacity.md.

mod aim;
mod calibration;
mod miss;
mod queue;
mod search;
#[cfg(test)]
mod tests;
mod trial;
mod verdict;
mod whole_trace;

use std::time::Duration;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::now_ns;

use crate::load::Load;
use crate::measure::{Ending, Figures, Harness, Limit, Measurement, Plan};
pub use calibration::Calibration;
pub use search::{Obstacle, Search};
use trial::{Bench, Trial};
pub use trial::{Probe, Stage};
pub use verdict::{CONFIDENCE, Confirmed};

const CALIBRATIONS: u32 = 3;
/// A rate at which every arrival is due at once.
const FLOOD: f64 = 1e12;

/// A real device, on the real clock.
pub struct DeviceBench {
    pub harness: Harness,
    pub plan: Plan,
    pub limit_ns: u64,
}

impl DeviceBench {
    fn measure(&mut self, plan: &Plan) -> Result<Measurement> {
        let measurement = self.harness.measure(plan, None);
        match &measurement.ending {
            Ending::RequestFailed(error) | Ending::Aborted(error) => Err(error.clone()),
            Ending::Interrupted => Err(Error::cancelled()),
            // How fast a device gives wrong answers is of no use.
            _ if plan.verifier.as_ref().is_some_and(|it| it.has_failed()) => {
                Err(Error::system("wrong outputs"))
            }
            Ending::Complete => Ok(measurement),
        }
    }

    /// The median of a few runs at full speed, with the mean number of items in an arrival.
    pub fn calibrate(&mut self, seconds: f64, streams: usize, load: &Load) -> Result<(Calibration, f64)> {
        let (until_s, batch) = (now_s() + seconds, load.batching.map_or(1, |batching| batching.size));
        let calibration = |figures: &Figures, arrivals: u64| {
            let peak_rate = arrivals as f64 / figures.elapsed_s();
            let overhead_ns = (1e9 * (streams * batch) as f64 / peak_rate - figures.service.mean()).max(0.0);
            let (service_ns, fastest_ns) = (figures.service.quantile(0.5), figures.service.min);
            Calibration { peak_rate, service_ns, fastest_ns, overhead_ns, streams, batch }
        };
        let limit = Limit::Time(Duration::from_secs_f64(seconds.max(0.003)) / CALIBRATIONS);
        let closed = self.measure(&Plan { limit, ..self.plan.clone() })?.figures;
        let arrivals = closed.requests() * batch as u64;
        let mut runs = vec![calibration(&closed, arrivals)];

        // Keeping a schedule takes time too, which shows on a model of a few microseconds.
        let flood = Some(Load { rate: FLOOD, patience: None, ..load.clone() });
        let flood = Plan { limit: Limit::Requests(arrivals), load: flood, ..self.plan.clone() };
        while runs.len() < CALIBRATIONS as usize && now_s() < until_s {
            runs.push(calibration(&self.measure(&flood)?.figures, arrivals));
        }
        runs.sort_by(|a, b| a.peak_rate.total_cmp(&b.peak_rate));
        let fastest_ns = runs.iter().map(|it| it.fastest_ns).fold(u64::MAX, u64::min);
        let items = if load.batching.is_some() { 1.0 } else { closed.items as f64 / arrivals as f64 };
        Ok((Calibration { fastest_ns, ..runs[(runs.len() - 1) / 2] }, items))
    }
}

impl Bench for DeviceBench {
    fn offer(&mut self, load: &Load, count: u64) -> Result<Trial> {
        let (limit, load) = (Limit::Requests(count), Some(load.clone()));
        let Measurement { pacing, figures: Figures { service, .. }, .. } =
            self.measure(&Plan { limit, load, keep_latencies: true, ..self.plan.clone() })?;
        let pacing = pacing.ok_or_else(|| Error::system("the trial was not paced"))?;
        let too_slow = service.count() - service.histogram.count_between(0, self.limit_ns);
        Ok(Trial {
            latencies: pacing.latencies,
            mean_service_ns: service.mean(),
            too_slow: too_slow as f64 / service.count().max(1) as f64,
            gave_up: pacing.gave_up,
        })
    }

    fn now_s(&self) -> f64 {
        now_s()
    }
}

pub fn now_s() -> f64 {
    now_ns() as f64 / 1e9
}
