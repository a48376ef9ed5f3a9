//! Views of accelrig's results: results in, and text, JSON, CSV, interval logs or HTML out.
//!
//! This crate is a part of `accelrig`, whose facade is the stable interface.

pub mod csv;
pub mod hlog;
mod html;
mod report;
mod saved;
mod text;
pub mod trace;
mod view;

pub use report::Report;
pub use saved::{SavedResult, save_page};
pub use text::{AsText, Method, method_lines};
pub use view::{AnyResult, View};
