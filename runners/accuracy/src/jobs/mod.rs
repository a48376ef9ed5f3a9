//! The jobs: each takes its options and a context, and returns a result.

mod compare;
mod dump;
mod fix;
mod golden_dump;
mod recorded_target;
mod sides;

pub use compare::{CompareReport, compare, name_sides};
pub use dump::{dump, dump_opened};
pub use fix::fix;
pub use golden_dump::add_golden_dump;
