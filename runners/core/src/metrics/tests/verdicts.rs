//! Pairs that simpler comparisons judge wrongly.

use accelrig_feeds::{DType, StoredTensor, Tensor};

use super::{EVERYTHING, assert_near, tensor, vector, wave};
use crate::metrics::{Metrics, Rule, measure, measure_stored};

const NAN: f32 = f32::NAN;
const INF: f32 = f32::INFINITY;

#[track_caller]
fn judged(reference: &Tensor, target: &Tensor, failure: Option<&str>) -> Metrics {
    let metrics = measure(reference, target, &EVERYTHING);
    assert_eq!(Rule::default().failure(&metrics).as_deref(), failure);
    metrics
}

#[test]
fn zeros_match_only_zeros() {
    let (zeros, ones) = (vector(&[0f32; 9]), vector(&[1f32; 9]));
    let same = judged(&zeros, &zeros, None);
    assert_eq!((same.cosine, same.rel_l2, same.r2, same.worst_index), (1.0, 0.0, 1.0, None));
    let different = judged(&zeros, &ones, Some("only the reference is all zero"));
    assert!(different.cosine.is_nan() && different.rel_l2 == f64::INFINITY);
    judged(&ones, &zeros, Some("only the target is all zero"));
    let empty = judged(&Tensor::empty(DType::F32), &Tensor::empty(DType::F16), None);
    assert_eq!((empty.mse, empty.kl_divergence, empty.top1_agreement), (0.0, Some(0.0), None));
}

#[test]
fn a_cosine_of_one_is_not_enough() {
    judged(&vector(&[1f32, -2.0, 3.0]), &vector(&[2f32, -4.0, 6.0]), Some("relative L2 1.0 > 0.05"));
    let scalar = |value| tensor(DType::F64, &[], |_| value);
    judged(&scalar(4.0), &scalar(5.0), Some("relative L2 0.25 > 0.05"));
    judged(&scalar(4.0), &scalar(-4.0), Some("cosine -1.0 < 0.98"));
    judged(&scalar(1.0), &scalar(1.050001), Some("relative L2 0.05000099999999996 > 0.05"));
}

#[test]
fn nonfinite_values_match_only_their_like() {
    let values = vector(&[1.0, NAN, INF, -INF, 3.0]);
    let same = judged(&values, &values, None);
    assert_eq!((same.nonfinite_matches, same.reference_nan, same.target_inf), (3, 1, 2));
    assert_eq!((same.reference_mean, same.mse, same.outside_tolerance), (2.0, 0.0, 0));
    let failure = Some("NaN or infinity mismatch at 2 of 5 elements");
    let other = judged(&values, &vector(&[9.0, NAN, -INF, NAN, 3.0]), failure);
    assert_eq!((other.worst_index, other.max_abs, other.outside_tolerance), (Some(2), 8.0, 3));
    judged(&vector(&[1f32; 8]), &vector(&[NAN; 8]), Some("NaN or infinity mismatch at 8 of 8 elements"));
}

#[test]
fn integers_are_compared_exactly() {
    let one = Some("integers differ at 1 of 2 elements");
    let big = 1i64 << 60;
    let metrics = judged(&vector(&[big, big]), &vector(&[big, big + 1]), one);
    assert_eq!((metrics.worst_index, metrics.max_abs, metrics.is_integer), (Some(1), 1.0, true));
    judged(&vector(&[big, big + 1]), &vector(&[big as f64; 2]), one);
    judged(&vector(&[0, u64::MAX]), &vector(&[0, -1i64]), one);
    judged(&vector(&[0, u64::MAX]), &vector(&[0.0, u64::MAX as f64]), one);
    judged(&vector(&[1000, 2]), &vector(&[1000f32, 2.001]), one);
    judged(&vector(&[7, i64::MAX]), &vector(&[7, i64::MAX as u64]), None);
    judged(&vector(&[true, false]), &Tensor::from_bytes(DType::Bool, &[2], &[255, 0]).unwrap(), None);
}

#[test]
fn extreme_magnitudes_change_no_ratio() {
    let pair = |unit: f64| {
        [0.0, 0.1].map(|noise| tensor(DType::F64, &[3000], |at| unit * (wave(at) + noise * wave(3 * at))))
    };
    let [reference, target] = pair(1.0);
    let plain = measure(&reference, &target, &EVERYTHING);
    for unit in [1e200, 1e-200, 1e300, 1e-300] {
        let [reference, target] = pair(unit);
        let scaled = measure(&reference, &target, &EVERYTHING);
        assert_near(scaled.rel_l2, plain.rel_l2, 1e-12);
        assert_near(scaled.cosine, plain.cosine, 1e-12);
        assert_near(scaled.r2, plain.r2, 1e-12);
        assert_near(scaled.target_std, plain.target_std * unit, 1e-12);
        assert!(Rule::default().failure(&scaled).is_some());
        judged(&reference, &reference, None);
    }
    judged(&vector(&[f64::MAX]), &vector(&[f64::MIN]), Some("huge values differ at 1 of 1 elements"));
}

#[test]
fn padding_hides_nothing() {
    let padded = |dtype, mask: f64, gain: f64| {
        tensor(dtype, &[30, 100], |at| if at % 100 < 60 { gain * wave(at) } else { mask })
    };
    let reference = padded(DType::F32, f32::MIN.into(), 1.0);
    let rounded = judged(&reference, &padded(DType::BF16, -3.39e38, 1.0), None);
    assert_eq!((rounded.huge.count, rounded.huge.mismatches), (1200, 0));
    let failure = Some("relative L2 1.0 > 0.05 without the huge values");
    assert!(judged(&reference, &padded(DType::F32, f32::MIN.into(), 2.0), failure).rel_l2 < 1e-30);
    for mask in [3.4e38, -3.3e38, -1e4] {
        judged(
            &reference,
            &padded(DType::F32, mask, 1.0),
            Some("huge values differ at 1200 of 3000 elements"),
        );
    }
    let reference = padded(DType::F32, -65500.0, 1.0);
    judged(&reference, &padded(DType::F16, -65504.0, 1.0), None);
    judged(&reference, &padded(DType::F16, -65504.0, 2.0), failure);
}

#[test]
fn every_limit_can_be_set() {
    let metrics = measure(&vector(&[1, 2, 3]), &vector(&[1.0, 4.0, NAN]), &EVERYTHING);
    let lenient = Rule {
        min_cosine: 0.9,
        max_rel_l2: 1.0,
        max_integer_differences: 2,
        max_nonfinite_mismatches: 1,
        max_outside_tolerance: Some(2),
    };
    assert_eq!(lenient.failure(&metrics), None);
    let strict = Rule { max_outside_tolerance: Some(1), ..lenient };
    assert_eq!(strict.failure(&metrics).unwrap(), "outside tolerance at 2 of 3 elements");
    assert_eq!(
        strict.to_string(),
        "a tensor fails on cosine < 0.9, relative L2 > 1, more than 1 element outside tolerance, more than 2 \
         integer differences, more than 1 NaN/infinity mismatch, or a shape or huge-value mismatch"
    );
    let mut unknown = metrics;
    unknown.huge.ordinary_rel_l2 = f64::NAN;
    assert!(lenient.failure(&unknown).is_some());
}

#[test]
fn stored_tensors_of_unequal_size_are_an_error() {
    let [short, long] = [vector(&[1f32]), vector(&[1f32, 2.0])].map(StoredTensor::in_memory);
    let error = measure_stored(&short, &long, &EVERYTHING).unwrap_err();
    assert_eq!(error.to_string(), "cannot compare a [1] tensor with a [2] tensor");
}
