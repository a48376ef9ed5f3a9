//! What the jobs of this crate are asked to do.

use std::path::PathBuf;
use std::time::Duration;

use accelrig_core::DeviceOptions;
use accelrig_core::document::ResultFiles;
use accelrig_core::inputs::{InputOptions, LabelOrder};
use accelrig_core::metrics::RuleOptions;
use accelrig_core::watchdog::TimeLimits;
use accelrig_feeds::DType;
use accelrig_ffi::{DeviceSpec, LoadOptions};

use crate::compare::{Gate, Marks};

/// A dump of every layer's output. A field without a comment is the flag of the same name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DumpOptions {
    pub model: PathBuf,
    /// The folder in which a new tree, named for the time, is made.
    pub output_path: PathBuf,
    pub dym_shape_range: Option<String>,
    /// Whether the runtime may fuse operators: `--onnx_fusion_switch`.
    pub optimise: bool,
    pub dump_inputs: bool,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub timeout: Option<Duration>,
    pub device: DeviceOptions,
    pub inputs: InputOptions,
}

/// A comparison. A field without a comment is the flag of the same name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CompareOptions {
    /// What is right: a tensor file, feed file, folder, dump tree, ONNX model or frozen graph.
    pub reference: PathBuf,
    /// What is checked, of the same kinds.
    pub target: PathBuf,
    /// Runs a reference that is a model. `None` is the usual device for its format.
    pub reference_device: Option<DeviceSpec>,
    /// Whether that device may fuse operators.
    pub optimise_reference: bool,
    /// Runs a target that is a model.
    pub device: DeviceOptions,
    pub model: Option<PathBuf>,
    pub graph: Option<PathBuf>,
    pub dtype: Option<DType>,
    pub whole: bool,
    pub gate: Gate,
    pub labels: Option<PathBuf>,
    pub feed_order: Option<LabelOrder>,
    pub local_tolerance: f64,
    pub kl: bool,
    pub marks: Marks,
    /// `SRC=DST` pairs of names for the same tensor: `--mark_io_mapping`.
    pub mapping: Vec<String>,
    pub timeout: Option<Duration>,
    pub rule: RuleOptions,
    pub inputs: InputOptions,
    pub saved: ResultFiles,
    pub csv: Option<PathBuf>,
    pub repro: Option<PathBuf>,
    pub dump_dir: Option<PathBuf>,
    /// Keeps all that a CSV needs, though `csv` names none.
    #[doc(hidden)]
    pub keep_all_rows: bool,
    /// As with `--dst_model`: both sides must be models, and the target prefers an IPU.
    #[doc(hidden)]
    pub as_model_debugger: bool,
}

/// A search for the cheapest model that meets a limit. A field without a comment is the flag of the same name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FixOptions {
    /// The ONNX model that is right.
    pub reference: PathBuf,
    /// A quantised or converted model that is not right enough. `None` is the reference itself.
    pub target: Option<PathBuf>,
    pub output: PathBuf,
    pub max_rel_l2: Option<f64>,
    pub max_flips: Option<f64>,
    pub max_accuracy_drop: Option<f64>,
    pub labels: Option<PathBuf>,
    pub feed_order: Option<LabelOrder>,
    pub budget: Option<Duration>,
    pub node_list: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub device: DeviceOptions,
    pub inputs: InputOptions,
    pub saved: ResultFiles,
}

impl FixOptions {
    pub fn new(reference: impl Into<PathBuf>, output: impl Into<PathBuf>) -> Self {
        Self {
            reference: reference.into(),
            target: None,
            output: output.into(),
            max_rel_l2: None,
            max_flips: None,
            max_accuracy_drop: None,
            labels: None,
            feed_order: None,
            budget: None,
            node_list: None,
            timeout: None,
            device: DeviceOptions::default(),
            inputs: InputOptions::default(),
            saved: ResultFiles::default(),
        }
    }
}

impl DumpOptions {
    pub fn new(model: impl Into<PathBuf>, output_path: impl Into<PathBuf>) -> Self {
        Self {
            model: model.into(),
            output_path: output_path.into(),
            dym_shape_range: None,
            optimise: true,
            dump_inputs: false,
            include: Vec::new(),
            exclude: Vec::new(),
            timeout: None,
            device: DeviceOptions::default(),
            inputs: InputOptions::default(),
        }
    }

    #[doc(hidden)]
    pub fn limits(&self) -> TimeLimits {
        TimeLimits::new(self.timeout, self.device.compile_timeout)
    }
}

impl CompareOptions {
    pub fn new(reference: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self {
            reference: reference.into(),
            target: target.into(),
            reference_device: None,
            optimise_reference: false,
            device: DeviceOptions::default(),
            model: None,
            graph: None,
            dtype: None,
            whole: false,
            gate: Gate::All,
            labels: None,
            feed_order: None,
            local_tolerance: 1.0,
            kl: false,
            marks: Marks::All,
            mapping: Vec::new(),
            timeout: None,
            rule: RuleOptions::default(),
            inputs: InputOptions::default(),
            saved: ResultFiles::default(),
            csv: None,
            repro: None,
            dump_dir: None,
            keep_all_rows: false,
            as_model_debugger: false,
        }
    }

    pub(crate) fn limits(&self) -> TimeLimits {
        TimeLimits::new(self.timeout, self.device.compile_timeout)
    }

    /// For the target.
    pub(crate) fn load_options(&self) -> LoadOptions {
        let mut options = self.device.load_options();
        options.timeout = self.limits().request().time;
        options
    }
}
