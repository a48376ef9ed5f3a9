//! An HDR histogram that any thread can add to, and another can read, without a lock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hdrhistogram::Histogram;

use crate::confidence::Block;

/// HdrHistogram's layout for three significant digits: 1,024 steps to each doubling.
const STEP_BITS: u32 = 10;
/// About 39 hours, in nanoseconds. Longer times fall in the last step, but mean and maximum stay exact.
const HIGHEST: u64 = (1 << 47) - 1;

#[inline]
const fn index_of(value: u64) -> usize {
    let shift = (value | 1 << STEP_BITS).ilog2() - STEP_BITS;
    ((shift as usize) << STEP_BITS) + (value >> shift) as usize
}

fn lowest_value_at(index: usize) -> u64 {
    let shift = (index >> STEP_BITS).saturating_sub(1);
    ((index - (shift << STEP_BITS)) as u64) << shift
}

/// How many threads may add to a counter at once. One alone needs no locked instruction.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Writers {
    One,
    #[default]
    Many,
}

impl Writers {
    #[inline]
    pub fn add(self, counter: &AtomicU64, amount: u64) {
        match self {
            Self::One => counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed),
            Self::Many => drop(counter.fetch_add(amount, Relaxed)),
        }
    }

    #[inline]
    pub fn raise(self, counter: &AtomicU64, value: u64) {
        match self {
            Self::One => counter.store(counter.load(Relaxed).max(value), Relaxed),
            Self::Many => drop(counter.fetch_max(value, Relaxed)),
        }
    }
}

pub struct SharedHistogram {
    counts: Box<[AtomicU64]>,
    sum: AtomicU64,
    min: AtomicU64,
    max: AtomicU64,
}

impl Default for SharedHistogram {
    fn default() -> Self {
        let counts = (0..=index_of(HIGHEST)).map(|_| AtomicU64::new(0)).collect();
        Self { counts, sum: AtomicU64::new(0), min: AtomicU64::new(u64::MAX), max: AtomicU64::new(0) }
    }
}

impl SharedHistogram {
    #[inline]
    pub fn record(&self, value: u64) {
        self.record_as(Writers::Many, value);
    }

    #[inline]
    pub fn record_as(&self, writers: Writers, value: u64) {
        // Reading first spares the costly write almost every time.
        if value < self.min.load(Relaxed) {
            self.min.fetch_min(value, Relaxed);
        }
        if value > self.max.load(Relaxed) {
            self.max.fetch_max(value, Relaxed);
        }
        writers.add(&self.sum, value);
        writers.add(&self.counts[index_of(value.min(HIGHEST))], 1);
    }

    /// Each step's highest value with its count beyond that in `seen`, which is brought up to date.
    pub fn counts_beyond(&self, seen: &mut Vec<u64>) -> Block {
        let [first, last] = [&self.min, &self.max].map(|value| index_of(value.load(Relaxed).min(HIGHEST)));
        seen.resize(seen.len().max(last + 1), 0);
        let steps = (first..=last).filter_map(|index| {
            let count = self.counts[index].load(Relaxed);
            let new = count - std::mem::replace(&mut seen[index], count);
            (new > 0).then(|| (lowest_value_at(index + 1) - 1, new))
        });
        steps.collect()
    }

    pub fn snapshot(&self) -> Distribution {
        let mut snapshot = Distribution::default();
        for (index, count) in self.counts.iter().map(|count| count.load(Relaxed)).enumerate() {
            if count > 0 {
                snapshot.histogram.saturating_record_n(lowest_value_at(index), count);
            }
        }
        let (sum, min, max) = (self.sum.load(Relaxed), self.min.load(Relaxed), self.max.load(Relaxed));
        Distribution { sum, min: min.min(max), max, ..snapshot }
    }
}

/// Times in nanoseconds. Percentiles are good to three digits; the rest is exact.
#[derive(Clone, Debug)]
pub struct Distribution {
    pub histogram: Histogram<u64>,
    pub sum: u64,
    pub min: u64,
    pub max: u64,
}

impl Default for Distribution {
    fn default() -> Self {
        let histogram = Histogram::new_with_max(HIGHEST, 3).expect("the bounds are constants");
        Self { histogram, sum: 0, min: 0, max: 0 }
    }
}

impl Distribution {
    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub fn mean(&self) -> f64 {
        self.sum as f64 / self.count() as f64
    }

    pub fn quantile(&self, quantile: f64) -> u64 {
        self.histogram.value_at_quantile(quantile).clamp(self.min, self.max)
    }

    /// Exact: the result is what one histogram would have recorded.
    pub fn add(&mut self, other: &Self) {
        if other.count() > 0 {
            self.min = if self.count() == 0 { other.min } else { self.min.min(other.min) };
            (self.max, self.sum) = (self.max.max(other.max), self.sum.saturating_add(other.sum));
            self.histogram.add(&other.histogram).expect("all histograms have one layout");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_land_where_hdrhistogram_puts_them() {
        let (shared, mut reference) = (SharedHistogram::default(), Distribution::default().histogram);
        let edges = (0..47).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        let values: Vec<u64> = edges.chain((0..20_000_u64).map(|step| step.pow(3))).collect();
        for &value in &values {
            shared.record(value);
            reference.record(value).unwrap();
        }
        let snapshot = shared.snapshot();
        assert_eq!(snapshot.histogram, reference);
        assert_eq!((snapshot.min, snapshot.max, snapshot.sum), (0, (1 << 46) + 1, values.iter().sum()));
    }
}
