//! JPEG, PNG and BMP files as tensors. Each step gives the pixels that Pillow's does, to within rounding.

mod config;
mod decode;
mod preprocessing;

pub use decode::{check, is_image, size_of};
pub use preprocessing::{Filter, Layout, Preprocessing, Resize, Size};
