//! Uses every public Rust item of the release at commit f2bb663, as a user's program might.
//!
//! CI compiles this crate with the rest of the workspace, and never runs it. If it stops compiling, a
//! released item has changed: restore the item, and leave these lines alone. A release adds its new items.
//! `python_items.py`, one folder up, does the same for the Python package.

// Nothing here is called. A released item may be deprecated, as long as it still compiles.
#![allow(dead_code, deprecated)]

/// Compiles only if the type implements every trait in the list.
macro_rules! implements {
    ($type:ty: $($bound:path),+) => {{
        fn check<T: ?Sized $(+ $bound)+>() {}
        check::<$type>();
    }};
}

mod feeds;
mod ffi;
mod graph;

/// Stands for a value of any type.
fn any<T>() -> T {
    unreachable!("this crate is only compiled")
}

fn command_line(arguments: impl IntoIterator<Item = impl Into<std::ffi::OsString>>) {
    let _: u8 = accelrig::run(arguments);
    let _: std::process::ExitCode = accelrig::main(any::<Option<&str>>());
}
