//! What every job of accelrig shares: opening models, making inputs, trust, metrics and the [`Context`].
//!
//! This crate is a part of `accelrig`, whose facade is the stable interface.

pub mod compile;
mod context;
mod device;
pub mod document;
pub mod exact;
pub mod inputs;
pub mod layers;
pub mod metrics;
pub mod model;
pub mod names;
pub mod noise;
mod observer;
pub mod outputs;
pub mod paths;
pub mod sdk_feeds;
pub mod survey;
pub mod sync;
pub mod trust;
pub mod units;
pub mod warnings;
pub mod watchdog;
pub mod work;

pub use context::Context;
pub use device::{DeviceOptions, rank_refusal};
pub use observer::{Observer, PhaseLength};
