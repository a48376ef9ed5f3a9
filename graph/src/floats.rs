//! The float type that a model is said to be in.

use accelrig_feeds::DType;

/// Takes element types with their counts. A tie goes to the type that `DType::ALL` lists first.
pub fn most_common_float(counts: Vec<(DType, f64)>) -> Option<DType> {
    let total =
        |dtype: DType| -> f64 { counts.iter().filter(|count| count.0 == dtype).map(|count| count.1).sum() };
    let totals = DType::ALL.iter().rev().filter(|dtype| dtype.is_float()).map(|&dtype| (dtype, total(dtype)));
    totals.filter(|(_, total)| *total > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(dtype, _)| dtype)
}
