//! The doubles, fixtures and checks that the tests of several crates, and the fuzz targets, share.
//!
//! Its functions panic on failure, as a test should.

mod errors;
#[cfg(feature = "devices")]
pub mod faulty;
mod fixtures;
pub mod ipu;
pub mod npu_dump;
pub mod oracles;
mod property;
pub mod protobuf;
pub mod python;
mod timing;

#[cfg(feature = "devices")]
pub use accelrig_ascend_double as ascend;
pub use errors::{accepted, assert_fails, assert_refused};
pub use fixtures::{VALID_TEXTS, ascend_sample, example, ramp, repository};
pub use property::{corrupted, runner};
pub use timing::{PATIENCE, with_growing_limit};
