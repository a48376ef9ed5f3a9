//! Where a request's time goes, under the model's own names. docs/profiling.md explains the method.

mod attribution;
mod baseline;
mod parts;
mod result;
mod roofline;
mod rows;
mod shapes;
mod timing;

pub(crate) use attribution::{Attributed, attribute};

pub(crate) use baseline::open_baseline;
pub(crate) use parts::by_parts;
pub use result::{GroupChange, Operator, Peak, ProfileBaseline, ProfileMethod, ProfileReport, Total};
pub(crate) use roofline::measure_peak;
pub(crate) use rows::{operators, remove_overhead, totals};
pub(crate) use shapes::Shapes;
pub(crate) use timing::{Bench, Timings, quartiles};
