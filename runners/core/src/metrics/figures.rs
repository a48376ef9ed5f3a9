//! The figures of one pair of tensors. Their fields are the keys of the JSON.

use serde::{Deserialize, Deserializer, Serialize};

use crate::document::nan_if_null;

/// Sums and means cover the places where both sides are finite.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    #[serde(default)]
    pub elements: u64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub mse: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub rmse: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub mae: f64,
    /// In percent, over the elements whose reference is not zero.
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub mape: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub r2: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub cosine: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub rel_l2: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub max_abs: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub max_rel: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub mean_rel: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub accumulated_rel: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub reference_mean: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub reference_std: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub target_mean: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub target_std: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub reference_max_abs: f64,
    pub kl_divergence: Option<f64>,
    /// Includes the non-finite mismatches.
    #[serde(default)]
    pub outside_tolerance: u64,
    #[serde(default)]
    pub reference_nan: u64,
    #[serde(default)]
    pub target_nan: u64,
    #[serde(default)]
    pub reference_inf: u64,
    #[serde(default)]
    pub target_inf: u64,
    #[serde(default)]
    pub nonfinite_matches: u64,
    #[serde(default)]
    pub nonfinite_mismatches: u64,
    /// Exact. Zero if both sides are floats.
    #[serde(default)]
    pub integer_differences: u64,
    /// The first non-finite mismatch, or else the largest difference; `None` if nothing differs.
    pub worst_index: Option<u64>,
    /// The reference's value and the target's.
    #[serde(default, deserialize_with = "pair_with_nan")]
    pub worst_values: Option<(f64, f64)>,
    /// Whether the reference holds integers or bools.
    #[serde(default)]
    pub is_integer: bool,
    pub top1_agreement: Option<f64>,
    pub top5_agreement: Option<f64>,
    pub huge: HugeValues,
}

/// Mask values such as -3.4e38 swamp every norm, so they are judged apart from the ordinary elements.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HugeValues {
    #[serde(default)]
    pub count: u64,
    pub mismatches: u64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub ordinary_cosine: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub ordinary_rel_l2: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub ordinary_max_abs: f64,
    #[serde(default = "unknown", deserialize_with = "nan_if_null")]
    pub ordinary_reference_max_abs: f64,
}

/// For a saved result that a script has trimmed to the keys that a page shows.
fn unknown() -> f64 {
    f64::NAN
}

fn pair_with_nan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<(f64, f64)>, D::Error> {
    let pair = Option::<[Option<f64>; 2]>::deserialize(deserializer)?;
    Ok(pair.map(|pair| pair.map(|value| value.unwrap_or(f64::NAN)).into()))
}
