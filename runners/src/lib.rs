//! The commands of the suite. The binaries are thin calls to [`main`].

mod capacity;
mod cli;
mod commands;
mod compare;
mod confidence;
mod console;
mod debugger;
mod dump;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod gate;
mod inputs;
mod layers;
mod load;
mod measure;
mod metrics;
mod model;
mod paths;
mod process;
mod ranks;
mod report;
mod sdk_feeds;
mod shell;
mod trust;
mod verify;

pub use process::main;

/// Runs a command line of `accelrig` in this process, and returns its exit code. The first argument is the
/// program's name. Unlike [`main`], it leaves signals and panics alone.
pub fn run(arguments: impl IntoIterator<Item = impl Into<std::ffi::OsString>>) -> u8 {
    process::run(None, arguments.into_iter().map(Into::into).collect()) as u8
}
