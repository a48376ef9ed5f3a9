//! `.npy`, `.npz`, `.safetensors`, `TensorProto` and PopEF files.

use std::path::Path;

use accelrig_feeds::popef::{PackedModel, Popef};
use accelrig_feeds::{DType, FeedEntry, FeedFile, FeedWriter, Result, StoredTensor, Tensor, save_stored};

use crate::accepted;

pub fn check(path: &Path) {
    if let Some(file) = accepted(Popef::open(path)) {
        assert!(!file.to_string().contains('\x1b'));
        for blob in &file.tensors {
            accepted(blob.stored()).as_ref().and_then(read);
        }
        accepted(PackedModel::find(&[file]));
    }
    match accepted(FeedFile::open(path)) {
        Some(FeedFile::Single(entry)) => check_single(path, &entry),
        Some(FeedFile::Named(entries)) => check_named(path, &entries),
        _ => {}
    }
}

/// The whole array, which must agree with its header and with a read of its second half.
fn read(stored: &StoredTensor) -> Option<Tensor> {
    let tensor = accepted(stored.read())?;
    assert_eq!((tensor.dtype(), tensor.shape()), (stored.dtype(), stored.shape()));
    let middle = tensor.len() / 2;
    let expected = &tensor.bytes()[middle * tensor.dtype().size()..];
    let mut half = vec![0; expected.len()];
    stored.reader().unwrap().read_at(middle, &mut half).unwrap();
    assert_eq!(half, expected);
    Some(tensor)
}

fn reopen(path: &Path) -> Vec<(String, Vec<Tensor>)> {
    let entries = match FeedFile::open(path).unwrap() {
        FeedFile::Single(entry) => vec![entry],
        FeedFile::Named(entries) => entries,
        FeedFile::Raw { .. } => panic!("{path:?} has lost its header"),
    };
    let read = |parts: &[StoredTensor]| parts.iter().map(StoredTensor::read).collect::<Result<_>>();
    entries.into_iter().map(|entry| (entry.name, read(&entry.parts).unwrap())).collect()
}

fn check_single(path: &Path, FeedEntry { name, parts }: &FeedEntry) {
    let Some(tensor) = read(&parts[0]) else { return };
    let fits_npy = name.is_empty() && tensor.dtype() != DType::BF16;
    let copy = path.with_file_name(if fits_npy { "copy.npy" } else { "copy.pb" });
    save_stored(&copy, name, &parts[0]).unwrap();
    assert_eq!(reopen(&copy), [(name.clone(), vec![tensor])]);
}

/// The first part of each name, written as one request in the same format, must come back.
fn check_named(path: &Path, entries: &[FeedEntry]) {
    let (mut names, mut tensors) = (Vec::new(), Vec::new());
    for FeedEntry { name, parts } in entries {
        let parts: Vec<_> = parts.iter().filter_map(read).collect();
        if let Some(first) = parts.into_iter().next() {
            names.push(name.clone());
            tensors.push(first);
        }
    }
    let has_bfloat16 = tensors.iter().any(|tensor| tensor.dtype() == DType::BF16);
    let ending = if Popef::is_popef(path) { "copy.popef" } else { "copy.npz" };
    let copy = path.with_file_name(if has_bfloat16 { "copy.safetensors" } else { ending });
    let write = || {
        let mut writer = FeedWriter::create(&copy, &names)?;
        tensors.iter().enumerate().try_for_each(|(index, tensor)| writer.append(index, tensor))?;
        writer.finish()
    };
    if accepted(write()).is_none() {
        return;
    }
    let stacked = |mut tensor: Tensor| {
        tensor.reset(tensor.dtype(), &[&[1], tensor.shape()].concat()).unwrap();
        vec![tensor]
    };
    assert_eq!(reopen(&copy), Vec::from_iter(names.into_iter().zip(tensors.into_iter().map(stacked))));
}
