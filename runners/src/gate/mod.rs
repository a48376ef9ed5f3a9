//! Checks that turn a measurement into exit code 1: latency limits, and slow-downs against an earlier result.

mod baseline;
mod slo;

use accelrig_feeds::Result;

use crate::cli::GateArgs;
use crate::report::BenchReport;
use baseline::Baseline;
pub use baseline::Comparison;
pub use slo::{Slo, SloVerdict};

pub struct Gates {
    slos: Vec<Slo>,
    baseline: Option<Baseline>,
    tolerance: f64,
}

impl Gates {
    /// Reads the baseline now, so that a bad one costs no measurement.
    pub fn new(args: &GateArgs) -> Result<Self> {
        let baseline = args.baseline.as_deref().map(Baseline::read).transpose()?;
        Ok(Self { slos: args.slo.clone(), baseline, tolerance: args.tolerance })
    }

    /// A run that ended early is not judged; it fails for its own reason.
    pub fn judge(&self, report: &mut BenchReport) {
        if report.complete {
            report.slo = self.slos.iter().map(|slo| slo.judge(report)).collect();
            report.warnings.extend(report.slo.iter().filter_map(SloVerdict::doubt));
            report.baseline = self.baseline.as_ref().map(|earlier| earlier.compare(report, self.tolerance));
        }
    }
}
