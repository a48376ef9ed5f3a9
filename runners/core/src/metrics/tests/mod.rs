mod local;
mod oracles;
mod paths;
mod verdicts;

use accelrig_feeds::{DType, Element, Tensor};
use serde::Serialize;
use serde_json::Value;

use super::Options;

const EVERYTHING: Options = Options { atol: 1e-5, rtol: 1e-5, kl_divergence: true, top_k: true };

fn vector<T: Element>(values: &[T]) -> Tensor {
    Tensor::from_slice(&[values.len()], values).unwrap()
}

fn tensor(dtype: DType, shape: &[usize], value_at: impl FnMut(usize) -> f64) -> Tensor {
    Tensor::from_f64(dtype, shape, (0..shape.iter().product()).map(value_at)).unwrap()
}

fn wave(index: usize) -> f64 {
    (index as f64 * 0.7 + 0.3).sin()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance * expected.abs(), "{actual:e} should be {expected:e}");
}

/// Every field of `expected` must be in `actual`: floats within `tolerance`, relative, and the rest exactly.
#[track_caller]
fn assert_fields(actual: &impl Serialize, expected: &impl Serialize, tolerance: f64, case: &str) {
    let (actual, expected) = (serde_json::to_value(actual).unwrap(), serde_json::to_value(expected).unwrap());
    for (name, expected) in expected.as_object().unwrap() {
        let actual = actual.get(name).unwrap();
        match (actual.as_f64(), expected) {
            (_, Value::Object(_)) => assert_fields(actual, expected, tolerance, case),
            (Some(actual), Value::Number(number)) if number.is_f64() => {
                let expected = number.as_f64().unwrap();
                // These are of order 1 or less, and may cancel to nothing.
                let cancels = ["cosine", "r2", "kl_divergence"].iter().any(|end| name.ends_with(end));
                let floor = if name == "rel_l2_after_scale" { 1e-7 } else { 1e-13 * f64::from(cancels) };
                let is_near = (actual - expected).abs() <= tolerance * expected.abs() + floor;
                assert!(is_near, "{case}: {name} is {actual:e}, not {expected:e}");
            }
            _ => assert_eq!(actual, expected, "{case}: {name}"),
        }
    }
}
