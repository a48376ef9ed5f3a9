//! The usual figures of a distribution of times.

use accelrig_core::document::nan_if_null;
use serde::{Deserialize, Serialize};

use crate::confidence::PERCENTILES;
use crate::measure::Distribution;

/// All null when no request succeeded.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Times {
    pub min: Option<u64>,
    #[serde(deserialize_with = "nan_if_null")]
    pub mean: f64,
    pub p50: Option<u64>,
    pub p90: Option<u64>,
    pub p99: Option<u64>,
    pub p999: Option<u64>,
    pub max: Option<u64>,
}

impl Times {
    pub(super) fn of(times: &Distribution) -> Self {
        let known = |value| (times.count() > 0).then_some(value);
        let [p50, p90, p99, p999] = PERCENTILES.map(|(_, quantile)| known(times.quantile(quantile)));
        Self { min: known(times.min), mean: times.mean(), p50, p90, p99, p999, max: known(times.max) }
    }
}
