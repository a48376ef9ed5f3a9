//! Which device runs a model, and how.

use std::path::PathBuf;
use std::time::Duration;

use accelrig_feeds::{Error, Result};
use accelrig_ffi::{Capabilities, DeviceSpec, LoadOptions, Precision};

/// Each field is the flag of the same name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceOptions {
    /// `None` is the usual device for the model's format.
    pub device: Option<DeviceSpec>,
    /// A device that would compute in anything else is an error.
    pub precision: Option<Precision>,
    /// For each stream. `None` shares the cores among the streams.
    pub threads: Option<usize>,
    pub compile_timeout: Option<Duration>,
    pub provider_options: Vec<(String, String)>,
    pub provider_library: Option<PathBuf>,
    /// Which NPU or IPU to use.
    pub rank: Option<u8>,
    /// Bytes to reserve for each output of an NPU model that does not state their size.
    pub output_sizes: Vec<u64>,
}

impl DeviceOptions {
    /// `device` is written as for `--device`.
    pub fn named(device: &str) -> Result<Self> {
        let parsed = device.parse().map_err(|cause| Error::input(format!("device '{device}': {cause}")))?;
        Ok(Self { device: Some(parsed), ..Self::default() })
    }
}

/// For the jobs.
#[doc(hidden)]
impl DeviceOptions {
    /// The device that `--device` and `--rank` name together.
    pub fn or(&self, default: DeviceSpec) -> Result<DeviceSpec> {
        let device = self.device.clone().unwrap_or(default);
        let Some(rank) = self.rank else { return Ok(device) };
        device.backend()?.with_rank(&device, rank).ok_or_else(|| rank_refusal(rank, &device))
    }

    /// The same, for a job whose outputs must mean something.
    pub fn computing(&self, default: DeviceSpec) -> Result<DeviceSpec> {
        let device = self.or(default)?;
        match self.capabilities(&device).computes_nothing {
            true => Err(Error::input(format!("--device: {device} computes nothing; choose another"))),
            false => Ok(device),
        }
    }

    pub fn load_options(&self) -> LoadOptions {
        let mut options = LoadOptions::default();
        (options.precision, options.threads) = (self.precision, self.threads);
        options.output_sizes = self.output_sizes.iter().map(|&bytes| bytes as usize).collect();
        options.provider_options = self.provider_options.iter().cloned().collect();
        options.provider_library = self.provider_library.clone();
        options.compile_timeout = self.compile_timeout.unwrap_or(options.compile_timeout);
        options
    }

    pub fn capabilities(&self, device: &DeviceSpec) -> Capabilities {
        device.capabilities(&self.load_options())
    }
}

pub fn rank_refusal(rank: u8, device: &DeviceSpec) -> Error {
    Error::input(format!("--rank {rank} does not apply to {device}; name the device with --device alone"))
}
