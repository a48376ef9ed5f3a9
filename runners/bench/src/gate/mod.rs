//! Checks that turn a measurement into exit code 1: latency limits, and slow-downs against an earlier result.

mod baseline;
mod slo;

use std::path::PathBuf;

use accelrig_feeds::Result;

pub use baseline::{Baseline, BaselineVerdict, Change, read_result, speed_noise};
pub use slo::{Slo, SloVerdict};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GateOptions {
    /// Latency limits that must all be met.
    pub slo: Vec<Slo>,
    /// An earlier result's JSON, which this run must not be slower than.
    pub baseline: Option<PathBuf>,
    /// The slow-down that is allowed, as a fraction.
    pub tolerance: f64,
}

impl Default for GateOptions {
    fn default() -> Self {
        Self { slo: Vec::new(), baseline: None, tolerance: 0.1 }
    }
}

pub struct Gates {
    pub(crate) slos: Vec<Slo>,
    pub(crate) baseline: Option<Baseline>,
}

impl Gates {
    /// Reads the baseline now, so that a bad one costs no measurement.
    pub fn new(options: &GateOptions) -> Result<Self> {
        let baseline = options.baseline.as_deref().map(|path| Baseline::read(path, options.tolerance));
        Ok(Self { slos: options.slo.clone(), baseline: baseline.transpose()? })
    }
}
