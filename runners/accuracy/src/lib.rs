//! Whether a device's answers are right, layer by layer, and which operator is at fault.
//!
//! This crate is a part of `accelrig`, whose facade is the stable interface.

pub mod compare;
pub mod dump;
pub mod fix;
pub mod jobs;
pub mod options;
mod predictions;
