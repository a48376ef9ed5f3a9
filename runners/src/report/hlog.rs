//! Latencies as HdrHistogram's interval log, which its plotters and log processors read.

use std::path::Path;
use std::time::SystemTime;

use accelrig_feeds::{AtomicFile, Error, Result};
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::IntervalLogWriterBuilder;

use crate::measure::{Distribution, Interval};

pub fn save_hlog(path: &Path, began: SystemTime, intervals: &[Interval]) -> Result<()> {
    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut writer = IntervalLogWriterBuilder::new()
        .add_comment("[Latency in nanoseconds; the third column is the interval's maximum in milliseconds]")
        .with_start_time(began)
        .with_base_time(began)
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut log, &mut serializer)
        .map_err(|cause| Error::writing(path, cause))?;
    let mut histogram = Distribution::default().histogram;
    for interval in intervals {
        histogram.reset();
        interval.counts.iter().for_each(|&(value, count)| histogram.saturating_record_n(value, count));
        writer
            .write_histogram(&histogram, interval.start, interval.length, None)
            .map_err(|cause| Error::writing(path, cause))?;
    }
    AtomicFile::save(path, &log)
}
