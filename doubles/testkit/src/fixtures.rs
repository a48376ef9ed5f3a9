//! Files and values that tests start from.

use std::path::{Path, PathBuf};

use accelrig_feeds::Tensor;

/// A JSON object that lists valid inputs for each fuzz target that reads text.
pub const VALID_TEXTS: &str = include_str!("../texts.json");

/// The root of the checkout, whichever crate asks.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// A file in `examples/`.
pub fn example(name: &str) -> PathBuf {
    repository().join("examples").join(name)
}

/// A real Ascend or TensorFlow file, or a folder of them, in `../shared/data/ascend`.
///
/// Not every machine has these, so a test that calls this is marked `#[ignore = "needs ../shared"]`.
#[track_caller]
pub fn ascend_sample(name: &str) -> PathBuf {
    let path = repository().with_file_name("shared").join("data/ascend").join(name);
    assert!(path.exists(), "this test needs {}; see CONTRIBUTING.md", path.display());
    path
}

/// Float32 values that count up from `first`.
pub fn ramp(shape: &[usize], first: f32, step: f32) -> Tensor {
    let values: Vec<_> =
        (0..shape.iter().product()).map(|index: usize| first + step * index as f32).collect();
    Tensor::from_slice(shape, &values).unwrap()
}
