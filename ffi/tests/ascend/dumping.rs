//! The runtime's own dump.

use std::fs;
use std::path::{Path, PathBuf};

use accelrig_feeds::Fault;
use accelrig_ffi::run_once;
use accelrig_testkit::ascend::FAULT;
use accelrig_testkit::{assert_fails, ramp};

use crate::lab::*;

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The tensors' bytes in the first run's file whose name starts so.
fn payload(dump: &Path, start: &str) -> Vec<u8> {
    let files = entries(&entries(dump)[0].join("0/model/1/0"));
    let file = files.iter().find(|file| file.file_name().unwrap().to_str().unwrap().starts_with(start));
    let bytes = fs::read(file.unwrap()).unwrap();
    bytes[8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize..].into()
}

#[test]
fn each_run_is_dumped_and_a_planted_fault_shows_from_its_operator_on() {
    let lab = Lab::new(false);
    let (clean, faulty) = (lab.folder.join("clean \"dump\""), lab.folder.join("faulty"));
    for (folder, fault) in [(&clean, ""), (&faulty, "/block2/Conv")] {
        lab.inside(&[(FAULT, fault)], || {
            let (model, mut options) = (onnx_model(&digits()), options(2, false));
            options.dump_folder = Some(folder.clone());
            assert_fails(load(&model, &options), Fault::Input, "--streams 1");
            options.streams = 1;
            let device = load(&model, &options).unwrap();
            let samples = [1, 2].map(|rows| vec![ramp(&[rows, 1, 28, 28], 0.0, 5e-4)]);
            run_once(&*device, samples[0].clone()).unwrap();
            let checks = accelrig_ffi::conformance::check(&device, &samples, options.timeout);
            assert!(checks.iter().all(|check| check.failure.is_none()), "{checks:?}");
        });
    }
    lab.outside(|_| {
        let [stamp] = &entries(&clean)[..] else { panic!("the settings file was left behind") };
        assert_eq!(stamp.file_name().unwrap().len(), "YYYYMMDDhhmmss".len());
        // Two casts and seven operators.
        assert_eq!(["0", "1"].map(|run| entries(&stamp.join("0/model/1").join(run)).len()), [9, 9]);
        // Float16: the pooled image of 16 channels flattened, and ten scores padded to a block of 16 by 16.
        let flattened = payload(&clean, "Flatten.").len() / 2;
        assert_eq!(payload(&clean, "MatMulV2._head_Gemm.").len(), flattened + 2 * 16 * 16);
        for (start, differs) in [
            ("Conv2D._block1_Conv_block1_Relu.", false),
            ("MaxPoolV3._block1_MaxPool.", false),
            ("Conv2D._block2_Conv_block2_Relu.", true),
            ("SoftmaxV2.", true),
        ] {
            assert_eq!(payload(&clean, start) != payload(&faulty, start), differs, "{start}");
        }
    });
}
