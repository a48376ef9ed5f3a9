//! What the local error finds that a relative L2 does not.

use accelrig_feeds::DType;

use super::{assert_near, tensor, vector, wave};
use crate::metrics::local_error;

#[test]
fn one_wrong_channel_stands_out_on_either_axis() {
    let shape = [2, 64, 7, 40];
    let reference = tensor(DType::F64, &shape, wave);
    for (axis, run) in [(1, 280), (3, 1)] {
        let gain = |at: usize| if at / run % shape[axis] == 5 { 1.1 } else { 1.0 };
        let error = local_error(&reference, &tensor(DType::F64, &shape, |at| gain(at) * wave(at)));
        assert_eq!(error.worst_channel, Some((axis, 5)));
        assert_near(error.channel_l2, 0.1, 1e-9);
        assert!(error.rel_l2 < 0.02);
    }
}

#[test]
fn noise_in_a_silent_channel_raises_no_alarm() {
    let with_silence = |level: f64| tensor(DType::F64, &[9, 16], |at| if at % 16 == 3 { level } else { 1.0 });
    let error = local_error(&with_silence(0.0), &with_silence(1e-6));
    assert_near(error.channel_l2, 4e-6 / (15.0f64 / 16.0).sqrt(), 1e-9);
}

#[test]
fn a_pure_scale_error_is_recognised_at_any_magnitude() {
    for unit in [1.0, 1e-200] {
        let [reference, target] =
            [1.0, -1.5].map(|gain| tensor(DType::F64, &[50, 50], |at| gain * unit * wave(at)));
        let error = local_error(&reference, &target);
        assert_near(error.scale, -1.5, 1e-12);
        assert_near(error.channel_l2, 2.5, 1e-12);
        assert_near(error.reference_rms, unit * 0.5f64.sqrt(), 1e-3);
        assert!(error.rel_l2_after_scale < 1e-6);
    }
    let error = local_error(&vector(&[0f32; 4]), &vector(&[1f32; 4]));
    assert_eq!([error.rel_l2, error.peak, error.channel_l2, error.rel_l2_after_scale], [f64::INFINITY; 4]);
}

#[test]
fn huge_and_nonfinite_values_are_counted_apart() {
    let reference = vector(&[f32::MIN, 4.0, f32::NAN, f32::MIN, 1.0]);
    let error = local_error(&reference, &vector(&[-3.39e38, 1.0, f32::NAN, 0.0, f32::INFINITY]));
    assert_eq!((error.huge_mismatches, error.nonfinite_mismatches, error.worst_index), (1, 1, Some(3)));
    assert_eq!((error.rel_l2, error.peak, error.reference_rms), (0.75, 0.75, 4.0));

    let same = local_error(&reference, &reference.clone());
    assert_eq!((same.rel_l2, same.scale, same.worst_index, same.worst_channel), (0.0, 1.0, None, None));
    assert_eq!((same.reference_max_abs, same.reference_rms), (4.0, 8.5f64.sqrt()));
}

#[test]
fn large_integers_differ_exactly() {
    let error = local_error(&vector(&[5, i64::MAX]), &vector(&[5, i64::MAX - 2]));
    assert_eq!((error.integer_differences, error.worst_index, error.max_abs), (1, Some(1), 2.0));
}
