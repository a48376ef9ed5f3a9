//! Feeds through the SDK's reader and writer.

use accelrig_feeds::{DType, Fault, FeedEntry, FeedFile, StoredTensor, Tensor, popef};
use accelrig_ffi::ipu;
use accelrig_testkit::assert_fails;
use accelrig_testkit::ipu::Sdk;

use crate::support::*;

/// Every type, a name with two shapes, and parts that take several pieces to copy.
fn entries(bfloat16_as: DType) -> Vec<FeedEntry> {
    let part = |dtype, shape: &[usize]| {
        let values = (0..).map(|at| f64::from(at % if dtype == DType::Bool { 2 } else { 101 }));
        let dtype = if dtype == DType::BF16 { bfloat16_as } else { dtype };
        StoredTensor::in_memory(Tensor::from_f64(dtype, shape, values).unwrap())
    };
    let mut entries: Vec<_> = DType::ALL
        .iter()
        .map(|&it| FeedEntry { name: format!("a/{it}:0"), parts: vec![part(it, &[3, 2])] })
        .collect();
    let parts = vec![part(DType::BF16, &[3, 100_000]), part(DType::BF16, &[0, 4]), part(DType::BF16, &[5])];
    entries.push(FeedEntry { name: "两个".into(), parts });
    entries
}

fn contents(entries: &[FeedEntry]) -> Vec<(String, Vec<Tensor>)> {
    entries
        .iter()
        .map(|it| (it.name.clone(), it.parts.iter().map(|part| part.read().unwrap()).collect()))
        .collect()
}

pub fn assert_round_trip(sdk: &Sdk) -> std::path::PathBuf {
    let path = sdk.scratch.join("feed.popef");
    ipu::write_feeds(&path, &entries(DType::BF16)).unwrap();
    assert_eq!(contents(&ipu::read_feeds(&path).unwrap()), contents(&entries(DType::F32)));
    path
}

#[test]
fn feeds_pass_between_the_sdk_and_our_own_code() {
    with_shim(&[&[], &[("DOUBLE_IPU_FRAMING", "foreign")]], |sdk, case| {
        let (path, expected) = (assert_round_trip(sdk), contents(&entries(DType::F32)));
        match FeedFile::open(&path) {
            Ok(FeedFile::Named(ours)) => assert!(case == 0 && contents(&ours) == expected),
            _ => assert_eq!(case, 1),
        }
        popef::write_feeds(&path, &entries(DType::BF16)).unwrap();
        assert_eq!(contents(&ipu::read_feeds(&path).unwrap()), expected);
    });
}

#[test]
fn a_damaged_feed_is_bad_input() {
    with_shim(&[&[]], |sdk, _| {
        let path = assert_round_trip(sdk);
        let mut bytes = std::fs::read(&path).unwrap();
        // The first blob's number of tensors.
        for (count, words) in [(u32::MAX, "too short for"), (4, "ends early")] {
            bytes[56..60].copy_from_slice(&count.to_le_bytes());
            std::fs::write(&path, &bytes).unwrap();
            assert_fails(ipu::read_feeds(&path), Fault::Input, words);
        }
        std::fs::write(&path, &bytes[..1000]).unwrap();
        assert_fails(ipu::read_feeds(&path), Fault::Input, "feed.popef: the Poplar SDK cannot read it");
        assert_fails(ipu::read_feeds(&executable(sdk, 1, 1)), Fault::Input, "holds no feeds");
    });
}

#[test]
fn a_failed_write_keeps_the_earlier_file() {
    with_shim(&[&[("DOUBLE_IPU_FAIL", "write:3")]], |sdk, _| {
        let (path, raw) = (sdk.scratch.join("out.popef"), sdk.scratch.join("gone.bin"));
        std::fs::write(&path, "earlier").unwrap();
        std::fs::write(&raw, [0; 4]).unwrap();
        let parts = vec![StoredTensor::raw(&raw, DType::F32, &[1]).unwrap()];
        std::fs::remove_file(raw).unwrap();
        assert_fails(
            ipu::write_feeds(&path, &[FeedEntry { name: "x".into(), parts }]),
            Fault::Input,
            "gone.bin",
        );
        assert_fails(
            ipu::write_feeds(&path, &entries(DType::F32)),
            Fault::System,
            "injected failure in write",
        );
        assert_eq!(std::fs::read(&path).unwrap(), b"earlier");
        assert_eq!(sdk.scratch.read_dir().unwrap().count(), 1);
    });
}
