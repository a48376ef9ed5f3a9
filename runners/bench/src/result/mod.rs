//! The result of a benchmark or a run: made from a measurement, or merged from those of several devices.

mod accuracy;
mod from_measurement;
mod merge;
mod open_loop;
mod report;
mod stages;
mod times;

pub use accuracy::Accuracy;
pub use from_measurement::RunInfo;
pub use merge::{merge, order_ranks};
pub use open_loop::OpenLoop;
pub use report::{
    BatchingSummary, BenchReport, Checks, FeedShare, Histograms, Input, Latency, Setup, Sharing, Startup,
    Steadiness, Throughput, Window,
};
pub use stages::StageMeans;
pub use times::Times;
