//! The harness against a device that misbehaves.

mod feeding;
mod load;
