//! What the jobs of this crate are asked to do.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use accelrig_core::DeviceOptions;
use accelrig_core::document::ResultFiles;
use accelrig_core::inputs::{InputOptions, LabelOrder};
use accelrig_core::metrics::RuleOptions;
use accelrig_core::watchdog::TimeLimits;
use accelrig_feeds::{Error, Result};

use crate::gate::{GateOptions, Slo};
use crate::load::ArrivalOptions;
use crate::measure::Feeding;

/// A benchmark. A field without a comment is the flag of the same name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BenchOptions {
    /// One model, which only PopEF may split over several files.
    pub model: Vec<PathBuf>,
    /// Chooses between `bench-callbacks` and `bench-queues`.
    pub feeding: Feeding,
    /// `None` is a trace's length, or else 10.
    pub requests: Option<u64>,
    /// Takes the place of `requests`.
    pub duration: Option<Duration>,
    pub until_stable: bool,
    pub feed: Vec<OsString>,
    /// Requests a second, sent whether or not the device keeps up.
    pub rate: Option<f64>,
    pub arrivals: ArrivalOptions,
    pub batching: BatchOptions,
    pub measure: MeasureOptions,
    pub gates: GateOptions,
    pub verify: Option<VerifyOptions>,
    pub trace: Option<PathBuf>,
}

/// A run of every sample of a feed, as `real-data` makes it. A field without a comment is the flag of the same name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    pub model: PathBuf,
    pub feeds: Vec<OsString>,
    /// A .popef, .npz or .safetensors file for the outputs, or a folder, ending in `/`, for a file for each sample.
    pub output: Option<PathBuf>,
    /// `None` is the whole feed.
    pub requests: Option<u64>,
    /// What messages call `requests`.
    #[doc(hidden)]
    pub requests_source: &'static str,
    pub labels: Option<PathBuf>,
    pub feed_order: Option<LabelOrder>,
    pub check: bool,
    pub reference: Option<PathBuf>,
    pub rule: RuleOptions,
    pub measure: MeasureOptions,
}

/// A search for the highest rate that holds a latency limit. A field without a comment is the flag of the same name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CapacityOptions {
    pub model: Vec<PathBuf>,
    pub slo: Slo,
    /// Items a second.
    pub demand: Option<f64>,
    /// A fraction under 1.
    pub headroom: f64,
    pub price_per_hour: Option<f64>,
    pub budget: Duration,
    pub arrivals: ArrivalOptions,
    pub batching: BatchOptions,
    pub feed: Vec<OsString>,
    /// Each is tried.
    pub streams: Vec<usize>,
    /// One device, with each number of threads that is to be tried.
    pub devices: Vec<DeviceOptions>,
    pub request: RequestOptions,
    pub inputs: InputOptions,
    pub verify: Option<VerifyOptions>,
    pub saved: ResultFiles,
}

/// Batches as a server forms them. Each field is the flag of the same name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct BatchOptions {
    /// Without it, whole batches arrive, and the other fields do nothing.
    pub max_batch_delay: Option<Duration>,
    pub buckets: Vec<usize>,
    pub pad_batches: bool,
}

/// What benchmarks and runs share.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MeasureOptions {
    /// All run at once, each on a share of the requests.
    pub devices: Vec<DeviceOptions>,
    /// How many requests execute at once.
    pub streams: usize,
    /// How many requests are outstanding. `None` is twice the streams.
    pub inflight: Option<usize>,
    pub request: RequestOptions,
    pub inputs: InputOptions,
    pub saved: ResultFiles,
    /// An HdrHistogram interval log of each second's latencies.
    pub hlog: Option<PathBuf>,
}

/// How requests are counted and waited for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RequestOptions {
    /// Requests to run first, and not count. `None` is 3 a stream.
    pub warmup: Option<u64>,
    /// The input whose batch counts the items.
    pub anchor: Option<String>,
    /// The longest that one request may take, by default 60 s. If it is given, it also limits loading.
    pub timeout: Option<Duration>,
}

/// Checks every output under load against the reference runtime's.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// `None` is the model itself.
    pub reference: Option<PathBuf>,
    /// Where a mismatch's input and outputs go, in a new folder.
    pub mismatch_dir: PathBuf,
    pub rule: RuleOptions,
}

impl BenchOptions {
    pub fn new(model: impl Into<PathBuf>) -> Self {
        Self {
            model: vec![model.into()],
            feeding: Feeding::Callbacks,
            requests: None,
            duration: None,
            until_stable: false,
            feed: Vec::new(),
            rate: None,
            arrivals: ArrivalOptions::default(),
            batching: BatchOptions::default(),
            measure: MeasureOptions::default(),
            gates: GateOptions::default(),
            verify: None,
            trace: None,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        require(self.requests != Some(0), "requests must be at least 1")?;
        require(self.duration != Some(Duration::ZERO), "duration must be above zero")?;
        require(self.rate.is_none_or(is_rate), "rate must be above zero")?;
        require(self.gates.tolerance >= 0.0, "tolerance must be at least 0")?;
        self.verify.iter().try_for_each(|verify| verify.rule.check())?;
        self.measure.check()
    }
}

impl RunOptions {
    pub fn new(model: impl Into<PathBuf>, feed: impl Into<OsString>) -> Self {
        Self {
            model: model.into(),
            feeds: vec![feed.into()],
            output: None,
            requests: None,
            requests_source: "-n",
            labels: None,
            feed_order: None,
            check: false,
            reference: None,
            rule: RuleOptions::default(),
            measure: MeasureOptions::default(),
        }
    }
}

impl CapacityOptions {
    pub fn new(model: impl Into<PathBuf>, slo: Slo) -> Self {
        Self {
            model: vec![model.into()],
            slo,
            demand: None,
            headroom: 0.0,
            price_per_hour: None,
            budget: Duration::from_secs(120),
            arrivals: ArrivalOptions::default(),
            batching: BatchOptions::default(),
            feed: Vec::new(),
            streams: vec![1],
            devices: vec![DeviceOptions::default()],
            request: RequestOptions::default(),
            inputs: InputOptions::default(),
            verify: None,
            saved: ResultFiles::default(),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        require(
            !self.devices.is_empty() && !self.streams.is_empty(),
            "devices and streams must not be empty",
        )?;
        require((0.0..1.0).contains(&self.headroom), "headroom must be a fraction under 1")?;
        require(
            self.demand.is_none_or(is_rate) && self.price_per_hour.is_none_or(is_rate),
            "demand and price_per_hour must be above zero",
        )?;
        require(!self.budget.is_zero(), "budget must be above zero")?;
        self.verify.iter().try_for_each(|verify| verify.rule.check())?;
        let leaves_time = |delay: Duration| (delay.as_nanos() as u64) < self.slo.limit_ns;
        require(
            self.batching.max_batch_delay.is_none_or(leaves_time),
            "--max-batch-delay uses up the whole of --slo; make it shorter",
        )
    }
}

impl MeasureOptions {
    pub(crate) fn limits(&self) -> TimeLimits {
        self.request.limits(&self.devices)
    }

    pub(crate) fn check(&self) -> Result<()> {
        require(!self.devices.is_empty(), "devices must not be empty")
    }
}

impl RequestOptions {
    pub(crate) fn limits(&self, devices: &[DeviceOptions]) -> TimeLimits {
        TimeLimits::new(self.timeout, devices.iter().filter_map(|device| device.compile_timeout).max())
    }

    pub(crate) fn warmup_for(&self, streams: usize) -> u64 {
        self.warmup.unwrap_or(3 * streams as u64)
    }
}

impl Default for MeasureOptions {
    fn default() -> Self {
        let (inflight, request, inputs, saved, hlog) = Default::default();
        Self { devices: vec![DeviceOptions::default()], streams: 1, inflight, request, inputs, saved, hlog }
    }
}

impl Default for VerifyOptions {
    fn default() -> Self {
        Self { reference: None, mismatch_dir: ".".into(), rule: RuleOptions::default() }
    }
}

fn is_rate(rate: f64) -> bool {
    rate.is_normal() && rate > 0.0
}

fn require(holds: bool, refusal: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::input(refusal)) }
}
