//! Dump trees: msprobe's layout and file names, plus a manifest.

mod disk;
pub mod manifest;
pub mod names;
mod selection;
mod sweep;
mod tree;
mod writer;

pub use selection::Selection;
pub use sweep::Sweep;
pub use tree::Tree;
pub use writer::{Layers, SampleWriter};
