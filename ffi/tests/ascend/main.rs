//! The Ascend back end against its double, and proof that the double catches broken rules.

#![allow(unsafe_code)]

mod compiling;
mod dumping;
mod failures;
mod feeding;
mod lab;
mod rules;
mod shapes;
