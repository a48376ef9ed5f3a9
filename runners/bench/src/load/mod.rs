//! Open-loop load: when each request is due, whatever the device does. Nothing here reads a clock.

mod batcher;
mod trace;
mod workload;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use accelrig_core::Context;
use accelrig_feeds::Result;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::ranks::Share;
pub use batcher::{Batcher, Batching};
pub use trace::{Layout, TimeFormat, Trace};
pub use workload::{Batches, Size, Ticket, Workload, padding_of, scrambled};

/// When the requests of an open loop are due.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ArrivalOptions {
    /// `poisson`, which is the default, `constant`, or a file of timestamps.
    pub source: Option<PathBuf>,
    /// The file's column that holds the times: its heading, or its number from 1.
    pub column: Option<String>,
    /// How those times are written.
    pub format: Option<TimeFormat>,
}

#[derive(Clone)]
pub enum Arrivals {
    Poisson,
    Constant,
    Trace(Arc<Trace>),
}

impl Arrivals {
    pub fn open(options: &ArrivalOptions, context: &Context) -> Result<Self> {
        let Some(word) = &options.source else { return Ok(Self::Poisson) };
        match word.to_string_lossy().to_lowercase().as_str() {
            "poisson" => Ok(Self::Poisson),
            "constant" => Ok(Self::Constant),
            _ if !word.exists() => Err(accelrig_feeds::Error::input(format!(
                "--arrivals: '{}' is neither poisson, constant nor a file",
                word.display()
            ))),
            _ => Trace::read(
                word,
                &Layout { column: options.column.clone(), format: options.format.clone() },
                context,
            )
            .map(|trace| Self::Trace(Arc::new(trace))),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Poisson => "poisson",
            Self::Constant => "constant",
            Self::Trace(_) => "trace",
        }
    }

    pub fn trace(&self) -> Option<&Trace> {
        if let Self::Trace(trace) = self { Some(trace) } else { None }
    }
}

#[derive(Clone)]
pub struct Load {
    pub arrivals: Arrivals,
    /// Arrivals a second, over all shares.
    pub rate: f64,
    pub share: Share,
    pub seed: u64,
    /// Tells apart the runs of one seed: each has a schedule of its own.
    pub round: u64,
    /// With it, an arrival is one item; without, one request.
    pub batching: Option<Batching>,
    /// The run is given up when a request is sent this long after it was due.
    pub patience: Option<Duration>,
}

/// Due times in nanoseconds from the start, in order.
pub type Schedule = Box<dyn Iterator<Item = u64> + Send>;

impl Load {
    pub fn new(arrivals: Arrivals, rate: f64, seed: u64) -> Self {
        Self { arrivals, rate, share: Share::WHOLE, seed, round: 0, batching: None, patience: None }
    }

    /// Arrivals a second for this share.
    pub fn own_rate(&self) -> f64 {
        self.rate / self.share.count as f64
    }

    /// Later rounds start elsewhere, spread by the golden ratio, or short runs would all replay the start.
    pub fn first_of(&self, trace: &Trace) -> u64 {
        ((self.round as f64 * 0.618_033_988_75).fract() * trace.arrivals() as f64) as u64
    }

    /// Endless, and made as it is read, so that a backlog takes no memory.
    pub fn schedule(&self) -> Schedule {
        let gap_ns = 1e9 / self.rate;
        let own = (self.share.index..).step_by(self.share.count as usize);
        match self.arrivals.clone() {
            Arrivals::Constant => Box::new(own.map(move |index| ((index + 1) as f64 * gap_ns) as u64)),
            Arrivals::Trace(trace) => {
                let first = self.first_of(&trace);
                let start = trace.in_gaps(first);
                Box::new(own.map(move |index| ((trace.in_gaps(first + index) - start) * gap_ns) as u64))
            }
            // Taking every other arrival would smooth the bursts; independent streams add up to Poisson.
            Arrivals::Poisson => {
                let mut key = [0; 32];
                // The last word keeps this stream apart from those of the random inputs.
                let words = [self.seed, self.share.index, self.round, u64::MAX];
                key.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
                let (mut random, gap_ns) = (ChaCha8Rng::from_seed(key), 1e9 / self.own_rate());
                Box::new((0_u64..).scan(0.0, move |due, _| {
                    *due -= (1.0 - random.random::<f64>()).ln() * gap_ns;
                    Some(*due as u64)
                }))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poisson_gaps_are_exponential_and_follow_the_seed() {
        let load = Load::new(Arrivals::Poisson, 1000.0, 7);
        let dues: Vec<_> = load.schedule().take(100_001).collect();
        let over = |ns| dues.windows(2).filter(|pair| pair[1] - pair[0] > ns).count() as f64 / 1e5;
        assert!((dues[100_000] as f64 / 1e11 - 1.0).abs() < 0.01);
        assert!((over(1_000_000) - (-1.0_f64).exp()).abs() < 0.005);
        assert!((over(3_000_000) - (-3.0_f64).exp()).abs() < 0.003);
        assert_eq!(load.schedule().next(), Some(dues[0]));
        assert_ne!(Load { round: 1, ..load }.schedule().next(), Some(dues[0]));
    }

    #[test]
    fn each_round_takes_up_a_trace_at_another_place() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "0\n1\n3\n6\n16").unwrap();
        let options = ArrivalOptions { source: Some(file.path().into()), ..ArrivalOptions::default() };
        let arrivals = Arrivals::open(&options, &Context::default()).unwrap();
        let seconds = |round| {
            let schedule = Load { round, ..Load::new(arrivals.clone(), 0.25, 0) }.schedule();
            schedule.take(4).map(|due| due / 1_000_000_000).collect::<Vec<_>>()
        };
        // The trace starts over 4 s after its end.
        assert_eq!([0, 1, 2].map(seconds), [[0, 1, 3, 6], [0, 10, 14, 15], [0, 2, 5, 15]]);
    }

    #[test]
    fn shares_add_up_to_the_whole() {
        let of = |index| Load { share: Share { index, count: 2 }, ..Load::new(Arrivals::Constant, 1e8, 0) };
        assert_eq!(of(0).schedule().take(3).collect::<Vec<_>>(), [10, 30, 50]);
        assert_eq!(of(1).schedule().take(3).collect::<Vec<_>>(), [20, 40, 60]);
    }
}
