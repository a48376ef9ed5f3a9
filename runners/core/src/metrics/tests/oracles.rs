//! Agreement with NumPy and with figures from Huawei's msaccucmp.

use std::process::Command;

use accelrig_feeds::{DType, FeedFile, StoredTensor};
use serde_json::Value;

use super::{EVERYTHING, assert_fields, vector};
use crate::metrics::stored::measure_in_parts;
use crate::metrics::{Metrics, local_error, measure, measure_stored};

#[test]
fn metrics_agree_with_numpy() {
    let folder = tempfile::tempdir().unwrap();
    let python = std::env::var_os("ACCELRIG_TEST_PYTHON").unwrap_or_else(|| "python3".into());
    let output = Command::new(python).args(["-c", include_str!("oracle.py")]).current_dir(&folder).output();
    let output = output.expect("Python should start; scripts/test sets it up");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let cases: Vec<[Value; 2]> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(cases.len(), 46);
    for (number, [metrics, local]) in cases.iter().enumerate() {
        let stored = ["reference", "target"].map(|side| {
            let file = FeedFile::open(&folder.path().join(format!("{side}{number}.npy"))).unwrap();
            let FeedFile::Single(entry) = file else { panic!("a .npy holds one array") };
            entry.parts[0].clone()
        });
        let [reference, target] = [0, 1].map(|side| stored[side].read().unwrap());
        let case = format!("case {number}, {reference:?}");
        assert_fields(&measure(&reference, &target, &EVERYTHING), metrics, 1e-6, &case);
        assert_fields(&local_error(&reference, &target), local, 1e-6, &case);
        for pieces in [1, 5] {
            let streamed = measure_in_parts(&stored[0], &stored[1], &EVERYTHING, pieces).unwrap();
            assert_fields(&streamed, metrics, 1e-6, &case);
        }
    }
}

/// In the order of msaccucmp's columns, without the means and deviations.
fn columns(m: &Metrics) -> [f64; 9] {
    let kl = m.kl_divergence.unwrap();
    [m.cosine, m.max_abs, m.accumulated_rel, m.rel_l2, kl, m.mae, m.rmse, m.max_rel, m.mean_rel]
}

#[track_caller]
fn assert_as_msaccucmp(metrics: &Metrics, expected: [f64; 9], deviations: &str) {
    for (actual, expected) in columns(metrics).into_iter().zip(expected) {
        // It computes in float32 and prints six decimals.
        assert!((actual - expected).abs() <= 1e-6 * expected.max(1.0), "{actual} should be {expected}");
    }
    let Metrics { target_mean, target_std, reference_mean, reference_std, .. } = metrics;
    assert_eq!(
        format!("({target_mean:.3};{target_std:.3}),({reference_mean:.3};{reference_std:.3})"),
        deviations
    );
}

#[test]
fn four_values_give_what_msaccucmp_gives() {
    let metrics = measure(&vector(&[1f32, 2.5, 0.0, 5.0]), &vector(&[1f32, 2.0, 3.0, 4.0]), &EVERYTHING);
    let expected = [0.835888, 3.0, 0.4, 0.563764, 4.948876, 1.125, 1.600781, 0.2, 0.1];
    assert_as_msaccucmp(&metrics, expected, "(2.500;1.118),(2.125;1.883)");
    assert_eq!((metrics.worst_index, metrics.worst_values), (Some(2), Some((0.0, 3.0))));
}

#[test]
#[ignore = "needs ../shared"]
fn an_npu_run_gives_what_msaccucmp_gives() {
    let folder = accelrig_testkit::ascend_sample("vae-run");
    let [reference, target] = ["hh.bin", "hh_output0.bin"]
        .map(|name| StoredTensor::raw(&folder.join(name), DType::F32, &[100, 784]).unwrap());
    let expected =
        [0.942336, 0.987572, 13304.613281, 0.334858, 0.954057, 0.040689, 0.114759, 200.584457, 0.169702];
    let metrics = measure_stored(&reference, &target, &EVERYTHING).unwrap();
    assert_as_msaccucmp(&metrics, expected, "(0.139;0.296),(0.136;0.314)");
}
