//! The commands of the suite. The binaries are thin calls to [`main`].

mod cli;
mod commands;
mod console;
mod inputs;
mod measure;
mod model;
mod process;
mod report;

pub use process::main;
