//! How a device is asked to load a model.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::Precision;

/// An execution provider's options, or OpenVINO's properties.
pub type ProviderOptions = BTreeMap<String, String>;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoadOptions {
    /// Loading fails if the device would compute in anything else.
    pub precision: Option<Precision>,
    /// How many requests execute at once.
    pub streams: usize,
    /// Per stream.
    pub threads: Option<usize>,
    /// How many slots will be in use.
    pub inflight: usize,
    /// Whether the runtime may fuse and fold operators, where it can be told not to.
    pub optimise: bool,
    /// The model runs once or seldom. It should share a memory arena with other such models, and its threads should not
    /// busy-wait between operators.
    pub one_shot: bool,
    /// Feed through the runtime's queues rather than its callbacks, where it has both.
    pub use_queues: bool,
    /// The longest wait for the hardware: to become free, or to finish a request.
    pub timeout: Duration,
    /// Bytes to reserve for each output whose size the model does not state.
    pub output_sizes: Vec<usize>,
    /// Where a runtime with a dump of its own writes every operator's tensors.
    pub dump_folder: Option<PathBuf>,
    /// Turns on the profiler of a runtime that has one, and holds its files. It is for one stream.
    pub profile_folder: Option<PathBuf>,
    /// Each overrides accelrig's default for the same key.
    pub provider_options: ProviderOptions,
    /// The plugin of `ort:NAME`.
    pub provider_library: Option<PathBuf>,
    /// The longest wait for a compiler that is a program of its own.
    pub compile_timeout: Duration,
    /// The model is a piece of a larger one. So it is not worth caching, and all of it may be left to the CPU.
    pub is_part: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            precision: None,
            streams: 1,
            threads: None,
            inflight: 1,
            optimise: true,
            one_shot: false,
            use_queues: false,
            timeout: Duration::from_secs(60),
            output_sizes: Vec::new(),
            dump_folder: None,
            profile_folder: None,
            provider_options: ProviderOptions::new(),
            provider_library: None,
            compile_timeout: Duration::from_secs(3600),
            is_part: false,
        }
    }
}
