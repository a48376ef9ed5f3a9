//! `accelrig._native`: the part of the Python module that calls the facade.

mod jobs;
mod popef;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::jobs::{read_arrays, run_job, shut_down};
    #[pymodule_export]
    use crate::popef::{FeedBlob, read_feeds, write_feeds};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
