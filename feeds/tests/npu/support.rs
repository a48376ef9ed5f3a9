//! Shared with the tests of the graph crate.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;

use accelrig_feeds::{Fault, Result};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// `None`, with a note, where the sample files are absent.
pub fn sample(name: &str) -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data/ascend");
    if !folder.exists() {
        eprintln!("skipped: {} is absent", folder.display());
    }
    folder.exists().then(|| folder.join(name))
}

pub fn python(folder: &Path, script: &str) {
    let interpreter = std::env::var_os("ACCELRIG_TEST_PYTHON").unwrap_or_else(|| "python3".into());
    let output = Command::new(interpreter).args(["-c", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[track_caller]
pub fn assert_refused(result: Result<impl Debug>, expected: &str) {
    let error = result.unwrap_err();
    let message = error.to_string();
    assert!(message.contains(expected) && !message.contains('\n'), "{message:?} should say {expected:?}");
    assert_eq!(error.fault(), Fault::Input);
}

pub fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// `bytes` with a few of the first `within` replaced.
pub fn corrupted(bytes: &[u8], within: usize) -> impl Strategy<Value = Vec<u8>> {
    vec((any::<Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()]), 1..5).prop_map(move |changes| {
        let mut bytes = bytes.to_vec();
        changes.into_iter().for_each(|(at, byte)| bytes[at.index(within)] = byte);
        bytes
    })
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value > 127 {
        bytes.push(value as u8 | 128);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

pub fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

pub fn nested(field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&varint(field << 3 | 2), &varint(content.len() as u64), content].concat()
}

pub fn shape(field: u64, dims: &[usize]) -> Vec<u8> {
    nested(field, nested(1, dims.iter().flat_map(|&size| varint(size as u64)).collect::<Vec<_>>()))
}

/// One tensor of a dump file, with the format's own numbers for the type and the layout.
#[derive(Clone, Default)]
pub struct Dumped {
    pub dtype: u64,
    pub layout: u64,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
    /// Further encoded fields.
    pub extra: Vec<u8>,
}

pub fn dump_file(op_name: &str, inputs: &[Dumped], outputs: &[Dumped]) -> Vec<u8> {
    let mut header = [nested(1, "2.0"), nested(6, op_name)].concat();
    for (field, size_field, tensors) in [(3, 6, outputs), (4, 5, inputs)] {
        for it in tensors {
            let size = number(size_field, it.bytes.len() as u64);
            let fields =
                [number(1, it.dtype), number(2, it.layout), shape(3, &it.shape), size, it.extra.clone()];
            header.extend(nested(field, fields.concat()));
        }
    }
    let mut file = [&(header.len() as u64).to_le_bytes(), &header[..]].concat();
    inputs.iter().chain(outputs).for_each(|tensor| file.extend(&tensor.bytes));
    file
}
