//! Flags that several commands share.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use accelrig_core::DeviceOptions;
use accelrig_core::inputs::{InputOptions, LabelOrder, ShapeOptions};
use accelrig_core::watchdog::TimeLimits;
use accelrig_ffi::{DeviceSpec, Precision};
use clap::Args;

use super::images::ImageArgs;
use super::values::{count, key_and_value, positive_duration, up_to};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Inputs")]
pub struct ShapeArgs {
    /// Shapes of inputs, such as "a:1,128;b:1,128".
    #[arg(long = "input_shape", value_name = "SHAPES")]
    pub input_shape: Vec<String>,
    /// The size of a named dimension, in every input (repeatable).
    #[arg(long, value_name = "NAME=N")]
    pub dim: Vec<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Inputs")]
pub struct InputArgs {
    #[command(flatten)]
    pub shapes: ShapeArgs,
    /// A FEED, files joined by commas in the model's order, or NAME=FILE|zeros|ones|rand pairs.
    #[arg(long = "input_data", value_name = "DATA")]
    pub input_data: Vec<OsString>,
    /// Seeds the random inputs.
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub images: ImageArgs,
}

/// For a command whose samples are its `--input_data`.
pub fn also_as_feed(flag: clap::Arg) -> clap::Arg {
    flag.visible_alias("feed")
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Device")]
pub struct DeviceArgs {
    /// cpu, ort:qnn or another ort:<provider>[:N], openvino[:CPU|GPU|NPU], tensorflow, ascend[:RANK], ipu[:ID]
    /// or null[:service=2ms] [default: by the model's format].
    #[arg(long)]
    pub device: Option<DeviceSpec>,
    /// f32, f16 or bf16. A device that would compute in anything else is an error.
    #[arg(long)]
    pub precision: Option<Precision>,
    /// Threads for each stream [default: the cores, shared among the streams].
    #[arg(long, value_name = "N", value_parser = up_to(4096))]
    pub threads: Option<usize>,
    /// Give up when compiling or loading the model takes this long [default: 1h].
    #[arg(long = "compile_timeout", value_name = "TIME", value_parser = positive_duration)]
    pub compile_timeout: Option<Duration>,
    #[command(flatten)]
    pub provider: ProviderArgs,
    #[command(flatten)]
    pub vendor: VendorArgs,
}

#[derive(Args, Clone, Default, PartialEq)]
pub struct ProviderArgs {
    /// An option of the execution provider, or a property of OpenVINO's (repeatable).
    #[arg(long = "provider_option", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub provider_option: Vec<(String, String)>,
    /// The plugin provider that --device ort:NAME stands for.
    #[arg(long = "provider_library", value_name = "FILE")]
    pub provider_library: Option<PathBuf>,
}

/// A command that waits for something else gives the flag another help.
#[derive(Args)]
pub struct TimeoutArgs {
    /// Give up when a runtime takes this long to load or to run the model [default: 60s to run, 1h to load].
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    pub timeout: Option<Duration>,
}

/// msprobe's flags for its hardware.
#[derive(Args, Clone, Default)]
pub struct VendorArgs {
    /// Which NPU or IPU to use, from 0 to 255.
    #[arg(long, value_name = "N")]
    pub rank: Option<u8>,
    /// Bytes to reserve for each output of an NPU model that does not state their size [default: 90000000].
    #[arg(long = "output_size", value_name = "BYTES,...", value_delimiter = ',', value_parser = count)]
    pub output_size: Vec<u64>,
}

impl TimeoutArgs {
    /// For a command that has no `--compile_timeout`.
    pub fn limits(&self) -> TimeLimits {
        TimeLimits::new(self.timeout, None)
    }
}

impl ShapeArgs {
    pub fn options(&self) -> ShapeOptions {
        ShapeOptions::new(self.input_shape.clone(), self.dim.clone())
    }
}

impl InputArgs {
    pub fn options(&self) -> InputOptions {
        let mut options = InputOptions::default().with_shapes(self.shapes.options());
        (options.input_data, options.seed) = (self.input_data.clone(), self.seed);
        options.images = self.images.options();
        options
    }
}

impl ProviderArgs {
    pub fn options(&self) -> DeviceOptions {
        let mut options = DeviceOptions::default();
        (options.provider_options, options.provider_library) =
            (self.provider_option.clone(), self.provider_library.clone());
        options
    }
}

impl DeviceArgs {
    pub fn options(&self) -> DeviceOptions {
        let mut options = self.provider.options();
        (options.device, options.precision) = (self.device.clone(), self.precision);
        (options.threads, options.compile_timeout) = (self.threads, self.compile_timeout);
        (options.rank, options.output_sizes) = (self.vendor.rank, self.vendor.output_size.clone());
        options
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FeedOrder {
    /// That of the file's rows.
    Rows,
    /// That of their ids, sorted.
    Ids,
}

impl From<FeedOrder> for LabelOrder {
    fn from(order: FeedOrder) -> Self {
        match order {
            FeedOrder::Rows => Self::Rows,
            FeedOrder::Ids => Self::Ids,
        }
    }
}
