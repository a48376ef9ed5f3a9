//! The result of a comparison. Its fields are the keys of the JSON.

use accelrig_core::document::{Execution, nan_if_null};
use accelrig_core::metrics::{Metrics, Rule};
use accelrig_ffi::Site;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    #[default]
    Pass,
    Inherited,
    Unchecked,
    Fail,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    pub verdict: Verdict,
    /// Why the verdict is `fail`.
    pub causes: Vec<String>,
    pub reference: SideInfo,
    pub target: SideInfo,
    /// The target's.
    #[serde(flatten)]
    pub execution: Execution,
    pub rule: Rule,
    pub atol: f64,
    pub rtol: f64,
    /// Distinct tensors that both sides have and that were judged.
    pub compared: usize,
    pub failed: usize,
    pub inherited: usize,
    pub unchecked: usize,
    pub unmatched: Vec<String>,
    /// What decides the verdict.
    #[serde(default)]
    pub gate: Gate,
    /// The model's outputs, as its users get them.
    #[serde(default)]
    pub outputs: Vec<OutputSummary>,
    /// Operators of which nothing can be said.
    #[serde(default)]
    pub undecided: Vec<NodeRemark>,
    /// Operators that the reference runtime gets wrong, and the target right.
    #[serde(default)]
    pub reference_faults: Vec<NodeRemark>,
    /// For a failure with no culprit: where the error grows most, and what to try.
    #[serde(default)]
    pub amplifier: Option<NodeRemark>,
    /// For the same: the operators whose errors move the outputs most, largest first.
    #[serde(default)]
    pub effects: Vec<Effect>,
    /// Operators that were replayed, alone or in a group.
    pub replayed: usize,
    pub samples: usize,
    pub failing_samples: Vec<String>,
    pub missing_samples: Vec<String>,
    pub first_divergence: Option<String>,
    /// Each list has the largest local error first.
    pub culprits: Vec<Culprit>,
    pub quantisation_loss: Vec<Culprit>,
    pub warnings: Vec<String>,
    /// In graph order; each tensor's worst sample.
    pub tensors: Vec<Row>,
    #[serde(skip)]
    pub all_rows: Vec<Row>,
}

/// What the error of some operators alone does to the model's outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Effect {
    pub nodes: Vec<String>,
    pub ops: Vec<String>,
    /// A relative L2 error.
    pub effect: f64,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SideInfo {
    pub path: String,
    pub kind: String,
    pub device: Option<String>,
    pub runtime: Option<String>,
    pub precision: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Gate {
    /// Culprits, and every tensor.
    #[default]
    All,
    /// Culprits, and the model's outputs.
    Outputs,
}

/// One of the model's outputs, over all samples.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OutputSummary {
    pub name: String,
    /// These four are of the worst sample.
    pub status: Status,
    pub reason: Option<String>,
    pub rel_l2: Option<f64>,
    /// What the number formats predict, where the error was large enough to ask.
    pub expected_rel_l2: Option<f64>,
    /// Rows whose largest score is in another place, or integers that differ.
    pub flips: Option<u64>,
    /// How many there are that could flip.
    pub predictions: u64,
    /// With labels: the share of items that the reference, and the target, get right.
    pub accuracy: Option<[f64; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeRemark {
    pub node: String,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CulpritKind {
    #[default]
    Operator,
    Weight,
    Overflow,
    Clipping,
    Fusion,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Culprit {
    pub node: String,
    pub op: String,
    #[serde(default)]
    pub kind: CulpritKind,
    /// The replay's relative L2; NaN where there is no such figure.
    #[serde(deserialize_with = "nan_if_null")]
    pub local_error: f64,
    pub reason: String,
    /// Every node of the replayed group, where the target fused some or lacks their tensors.
    pub nodes: Vec<String>,
    pub tensor: Option<String>,
    pub sample: Option<String>,
    /// The folder that `--repro` made for it.
    pub repro: Option<String>,
    /// Whether the target's device gets that case wrong too; `None` if it could not be run there.
    pub reproduces: Option<bool>,
    pub neighbourhood: Option<Neighbourhood>,
    pub error_histogram: Option<ErrorHistogram>,
}

/// One tensor of one sample.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    pub name: String,
    pub node: Option<String>,
    pub op: Option<String>,
    #[serde(default)]
    pub slot: usize,
    pub status: Status,
    pub reason: Option<String>,
    pub sample: Option<String>,
    #[serde(default)]
    pub is_input: bool,
    #[serde(default)]
    pub is_output: bool,
    /// Each is the reference's, then the target's.
    #[serde(default)]
    pub dtypes: [Option<String>; 2],
    #[serde(default)]
    pub shapes: [Option<Vec<usize>>; 2],
    /// The replay's relative L2, largest error and worst channel, each relative to the replayed output.
    pub local_error: Option<f64>,
    pub local_peak: Option<f64>,
    pub local_channel: Option<f64>,
    /// The root mean square of each element's local error over its predicted noise.
    pub noise_ratio: Option<f64>,
    /// The worst measure of that over its limit, so that up to 1 is explained.
    pub noise_excess: Option<f64>,
    /// What explains the local error.
    pub explained_by: Option<String>,
    /// For an output: the accumulated error that the number formats predict.
    pub expected_rel_l2: Option<f64>,
    /// The device's own name for the operator.
    pub target_op: Option<String>,
    #[serde(flatten, serialize_with = "metrics_or_nulls", deserialize_with = "metrics_if_measured")]
    pub metrics: Option<Box<Metrics>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Neighbourhood {
    /// What the culprit, or its whole group, reads.
    pub inputs: Vec<Neighbour>,
    /// The operators that read its outputs.
    pub readers: Vec<Neighbour>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Neighbour {
    /// An input itself, or a reader's first output.
    pub tensor: String,
    pub node: Option<String>,
    pub op: Option<String>,
    pub is_weight: bool,
}

/// Counts elements by the distance between the target's value and the replay's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ErrorHistogram {
    pub equal: u64,
    /// Those that differ by NaN or infinity.
    pub nonfinite: u64,
    /// Each bound is twice the one before. The first bin holds every smaller error too.
    pub bins: Vec<Bin>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bin {
    pub below: f64,
    pub count: u64,
}

impl Status {
    /// As in the JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Inherited => "inherited",
            Self::Unchecked => "unchecked",
            Self::Fail => "fail",
        }
    }
}

impl Row {
    pub(crate) const NO_TENSOR: &str = "it is a sequence, a map or text";

    /// The row for the same output of the untouched model, which is what its users get.
    pub fn of_whole_model(self) -> Self {
        let name = format!("{} (whole model)", self.name);
        let Self { node, op, slot, sample, is_output, target_op, .. } = self;
        Self { name, node, op, slot, sample, is_output, target_op, ..Self::default() }
    }

    /// A tensor that the device did not compute can fail, but its passing says nothing for the device.
    pub fn computed_at(self, site: Option<Site>) -> Self {
        let reason = match site {
            _ if self.status == Status::Fail => return self,
            None | Some(Site::Device) => return self,
            Some(Site::Cpu) => "the CPU computed it, not the device",
            Some(_) => "the runtime folded or replaced its node before the device saw it",
        };
        Self { status: Status::Unchecked, reason: Some(reason.into()), ..self }
    }

    /// Orders rows by how wrong they are; a row with no figure counts as the most wrong.
    pub fn distance(&self) -> f64 {
        let measured = self.metrics.as_ref().filter(|it| it.nonfinite_mismatches + it.huge.mismatches == 0);
        measured.map(|it| it.huge.ordinary_rel_l2).filter(|it| !it.is_nan()).unwrap_or(f64::INFINITY)
    }
}

/// Scripts can rely on these keys even where there was nothing to measure.
fn metrics_or_nulls<S: serde::Serializer>(
    metrics: &Option<Box<Metrics>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    const ALWAYS: [&str; 8] = ["cosine", "rel_l2", "max_abs", "mse", "rmse", "mae", "mape", "r2"];
    match metrics {
        Some(metrics) => metrics.serialize(serializer),
        None => serializer.collect_map(ALWAYS.map(|key| (key, ()))),
    }
}

/// A row that measured nothing has only the nulls above.
fn metrics_if_measured<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<Metrics>>, D::Error> {
    let keys = serde_json::Value::deserialize(deserializer)?;
    let is_measured = keys.get("huge").is_some();
    is_measured.then(|| serde_json::from_value(keys).map_err(serde::de::Error::custom)).transpose()
}
