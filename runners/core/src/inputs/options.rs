//! What the caller says of a model's inputs.

use std::ffi::OsString;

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
