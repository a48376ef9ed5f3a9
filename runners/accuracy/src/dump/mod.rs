//! Dump trees: msprobe's layout and file names, plus a manifest.

mod disk;
pub mod manifest;
pub mod names;
mod recording;
mod selection;
mod sweep;
mod tree;
mod writer;

pub use manifest::DumpReport;
pub use recording::Recording;
pub use selection::Selection;
pub use sweep::Sweep;
pub use tree::{Tree, save_exposed};
pub use writer::{Layers, SampleWriter};
