//! Results as the terminal shows them.

mod bench;
mod capacity;
mod checks;
pub(crate) mod compare;
mod devices;
pub(crate) mod fix;
mod methods;
pub(crate) mod profile;

use std::fmt::{self, Display, Formatter};
use std::ops::Deref;

use crate::view::AnyResult;
pub use bench::padding;
pub use capacity::{fleet, prediction, trace_use};
pub use methods::{Method, method_lines};

/// Displays a result, or a part of one, whose type belongs to another crate.
pub struct AsText<'a, T>(pub &'a T);

impl<T> Deref for AsText<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl Display for AnyResult<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bench(result) => AsText(result).fmt(f),
            Self::Capacity(result) => AsText(result).fmt(f),
            Self::Compare(result) => AsText(&result.comparison).fmt(f),
            Self::Compile(result) => AsText(result).fmt(f),
            Self::Devices(result) => AsText(result).fmt(f),
            Self::Dump(result) => writeln!(f, "{}", result.path.display()),
            Self::Fix(result) => AsText(result).fmt(f),
            Self::Profile(result) => AsText(result).fmt(f),
            Self::SelfTest(result) => AsText(result).fmt(f),
        }
    }
}
