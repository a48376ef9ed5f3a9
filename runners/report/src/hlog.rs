//! Latencies as HdrHistogram's interval log, which its plotters and log processors read.

use std::path::Path;
use std::time::SystemTime;

use accelrig_bench::measure::{Distribution, Measurement};
use accelrig_feeds::{AtomicFile, Error, Result};
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

/// With several measurements, each one's intervals are tagged `device0`, `device1` and so on.
pub fn save_hlog(path: &Path, measurements: &[Measurement]) -> Result<()> {
    let began = measurements.iter().map(|it| it.began).min().unwrap_or_else(SystemTime::now);
    let mut intervals = Vec::new();
    for (index, measurement) in measurements.iter().enumerate() {
        let offset = measurement.began.duration_since(began).unwrap_or_default();
        intervals
            .extend(measurement.intervals.iter().map(|interval| (offset + interval.start, index, interval)));
    }
    intervals.sort_by_key(|(start, ..)| *start);
    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut writer = IntervalLogWriterBuilder::new()
        .add_comment("[Latency in nanoseconds; the third column is the interval's maximum in milliseconds]")
        .with_start_time(began)
        .with_base_time(began)
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut log, &mut serializer)
        .map_err(|cause| Error::writing(path, cause))?;
    let mut histogram = Distribution::default().histogram;
    for (start, index, interval) in intervals {
        let tag = format!("device{index}");
        histogram.reset();
        interval.counts.iter().for_each(|&(value, count)| histogram.saturating_record_n(value, count));
        writer
            .write_histogram(
                &histogram,
                start,
                interval.length,
                Tag::new(&tag).filter(|_| measurements.len() > 1),
            )
            .map_err(|cause| Error::writing(path, cause))?;
    }
    AtomicFile::save(path, &log)
}
