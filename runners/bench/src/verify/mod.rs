//! Whether a device's outputs are those of the reference runtime: under load, or for a whole feed.

mod check;
mod draw;
mod evidence;
mod pool;
mod reference;
mod spool;
mod tolerance;
mod vacuous;
mod verifier;

pub use check::{Check, Failure, Verdict};
pub(crate) use draw::across;
pub use evidence::Evidence;
pub use pool::Pool;
pub use reference::Reference;
pub use spool::Spool;
pub use tolerance::{Pair, Tolerance};
pub(crate) use vacuous::{is_all_nan, why_vacuous};
pub use verifier::Verifier;
