//! How fast a device runs a model, and how much load it takes within a latency limit.
//!
//! This crate is a part of `accelrig`, whose facade is the stable interface.

pub mod capacity;
pub mod confidence;
pub mod gate;
pub mod jobs;
pub mod load;
pub mod measure;
pub mod options;
pub mod profile;
pub mod ranks;
pub mod result;
pub mod verify;
