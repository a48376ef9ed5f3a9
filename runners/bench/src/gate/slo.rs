//! A limit on a percentile of the latency, such as p99=20ms.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use accelrig_core::units::time;
use accelrig_ffi::parse_duration;
use serde::{Deserialize, Serialize};

use crate::confidence::{Bounds, PERCENTILES};
use crate::measure::Distribution;

/// A latency limit. It parses from text such as `p99=20ms`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Slo {
    pub percentile: f64,
    pub limit_ns: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SloVerdict {
    #[serde(flatten)]
    pub slo: Slo,
    pub measured_ns: Option<u64>,
    pub met: bool,
    /// Whether the upper confidence bound is within the limit too.
    pub confident: bool,
}

impl Slo {
    pub fn quantile(&self) -> f64 {
        self.percentile / 100.0
    }

    pub fn name(&self) -> String {
        format!("p{}", self.percentile)
    }

    pub(crate) fn judge(
        &self,
        latency: &Distribution,
        bounds: &BTreeMap<String, Option<Bounds>>,
        saturated: bool,
    ) -> SloVerdict {
        // The histogram rounds up, so its rounding never turns a miss into a pass.
        let measured_ns = (latency.count() > 0).then(|| latency.quantile(self.quantile()));
        // Under a growing backlog, any limit holds for a short enough run.

        let met = !saturated && measured_ns.is_some_and(|measured| measured <= self.limit_ns);
        let at_or_above = PERCENTILES.iter().filter(|(_, quantile)| *quantile >= self.quantile() - 1e-9);
        let mut bounds = at_or_above.filter_map(|(name, _)| *bounds.get(*name)?);
        SloVerdict {
            slo: *self,
            measured_ns,
            met,
            confident: met && bounds.any(|it| it.high <= self.limit_ns),
        }
    }
}

impl SloVerdict {
    pub(crate) fn doubt(&self) -> Option<String> {
        (self.met && !self.confident)
            .then(|| format!("{} was met, but not with 99% confidence; measure for longer", self.slo))
    }
}

impl FromStr for Slo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || "expected a percentile and a time, such as p99=20ms or p99.9=1s".to_owned();
        let (name, limit) = text.split_once(['=', '<']).ok_or_else(malformed)?;
        let digits = name.trim().strip_prefix(['p', 'P']).ok_or_else(malformed)?;
        // As in the JSON, p999 is p99.9.
        let percentile = match digits.strip_prefix("99").filter(|rest| rest.starts_with('9')) {
            Some(rest) => format!("99.{rest}").parse(),
            None => digits.parse(),
        };
        let percentile = percentile.ok().filter(|it| (1.0..=99.9999).contains(it)).ok_or_else(malformed)?;
        match parse_duration(limit.strip_prefix('=').unwrap_or(limit))?.as_nanos() as u64 {
            0 => Err("expected a time above zero".into()),
            limit_ns => Ok(Self { percentile, limit_ns }),
        }
    }
}

impl fmt::Display for Slo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} <= {}", self.name(), time(self.limit_ns as f64))
    }
}
