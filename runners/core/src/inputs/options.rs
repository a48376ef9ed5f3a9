//! What the caller says of a model's inputs.

use std::ffi::OsString;
use std::path::PathBuf;

use accelrig_feeds::image::{Filter, Resize, Size};

/// Each field is the flag of the same name, and is written as that is.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ShapeOptions {
    /// Such as `a:1,128;b:1,128`.
    pub input_shape: Vec<String>,
    /// Such as `batch=8`.
    pub dim: Vec<String>,
}

/// An input that gets no data here, or from a feed, is filled with random values.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputOptions {
    pub shapes: ShapeOptions,
    /// Files joined by commas in the model's order, or `NAME=FILE|zeros|ones|rand` pairs.
    pub input_data: Vec<OsString>,
    /// Seeds the random inputs and arrivals.
    pub seed: u64,
    /// The sizes that an open dimension of the random inputs takes, such as `seq=8~128`.
    pub lengths: Option<String>,
    pub images: ImageOptions,
}

/// How image files become tensors. Each field is the flag of the same name, and overrides `preprocess`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImageOptions {
    /// A Hugging Face preprocessor_config.json, or timm's config.json.
    pub preprocess: Option<PathBuf>,
    pub resize: Option<Resize>,
    pub interpolation: Option<Filter>,
    pub crop: Option<Size>,
    pub rescale: Option<f64>,
    pub mean: Option<[f64; 3]>,
    pub std: Option<[f64; 3]>,
    pub bgr: bool,
}

impl ShapeOptions {
    pub fn new(input_shape: Vec<String>, dim: Vec<String>) -> Self {
        Self { input_shape, dim }
    }
}

impl InputOptions {
    #[must_use]
    pub fn with_shapes(&self, shapes: ShapeOptions) -> Self {
        Self { shapes, ..self.clone() }
    }
}

impl ImageOptions {
    pub(super) fn is_given(&self) -> bool {
        let Self { preprocess, resize, interpolation, crop, rescale, mean, std, bgr } = self;
        let given = [preprocess.is_some(), resize.is_some(), interpolation.is_some(), crop.is_some()];
        given.contains(&true) || rescale.is_some() || mean.or(*std).is_some() || *bgr
    }
}
