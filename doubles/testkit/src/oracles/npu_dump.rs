//! An NPU operator's dump, and the undoing of its tensors' layouts.

use std::path::Path;

use accelrig_feeds::Tensor;
use accelrig_feeds::npu::{DumpFile, Layout};

use crate::accepted;

pub fn check(path: &Path) {
    DumpFile::is_dump(path);
    let Some(file) = accepted(DumpFile::open(path)) else { return };
    let file_bytes = path.metadata().unwrap().len();
    for tensor in file.inputs.iter().chain(&file.outputs) {
        let Some(stored) = accepted(tensor.read_stored()) else { continue };
        assert!((stored.bytes().len() as u64) < file_bytes);
        if let Some(original) = accepted(tensor.read()) {
            assert_is_part_of(&original, &stored);
        }
        let shape = tensor.original_shape.as_ref().unwrap_or(&tensor.shape);
        for layout in [Layout::Nd, Layout::Nhwc, Layout::Hwcn, Layout::Ndhwc] {
            let original = accepted(tensor.read_as(shape, layout));
            assert_eq!(original.is_some(), tensor.can_read_as(shape, layout));
            original.inspect(|original| assert_is_part_of(original, &stored));
        }
    }
}

/// Undoing a layout moves elements and drops padding, so no byte can become more frequent.
fn assert_is_part_of(original: &Tensor, stored: &Tensor) {
    let mut unused = [0_i64; 256];
    stored.bytes().iter().for_each(|&byte| unused[usize::from(byte)] += 1);
    original.bytes().iter().for_each(|&byte| unused[usize::from(byte)] -= 1);
    assert!(unused.iter().all(|&count| count >= 0), "{original:?} from {stored:?}");
}
