//! Every writing command killed, short of disk, without its screen, and beside copies of itself.
//!
//! Each is spoilt at a few seeded steps. `ACCELRIG_TEST_EVERY_STEP=1` tries them all.

mod caches;
mod scale;
mod trial;
mod writers;

use std::fmt::Display;

use crate::support::Scratch;

/// Builds a library for `LD_PRELOAD` as `NAME.so`.
fn compile(scratch: &Scratch, name: &str) {
    let source = format!("\"$REPOSITORY\"/runners/tests/cli/bad_days/{name}.c");
    scratch.run(&format!("cc -shared -fPIC -O1 -fno-builtin -o {name}.so {source} -ldl")).succeeds();
}

/// What goes before a command to give it a fault of `faults.c` at a step.
fn with_fault(fault: &str, step: impl Display) -> String {
    format!("LD_PRELOAD=$PWD/faults.so FAULT='{fault} {step}'")
}
