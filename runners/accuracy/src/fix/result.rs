//! The result of a fix. Its fields are the keys of the JSON.

use accelrig_core::document::{Execution, ModelId, Versions};
use serde::{Deserialize, Serialize};

use super::score::{Limits, Score};

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FixReport {
    pub versions: Versions,
    pub seed: u64,
    /// The reference.
    pub model: ModelId,
    pub target: Option<ModelId>,
    pub output: ModelId,
    pub device: String,
    pub precision: String,
    #[serde(flatten)]
    pub execution: Execution,
    #[serde(flatten)]
    pub mending: Mending,
    pub elapsed_s: f64,
    pub warnings: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mending {
    pub method: Method,
    /// Whether the 16-bit arithmetic was emulated, because the device would compute in float32.
    pub emulated: bool,
    pub limits: Limits,
    /// Whether the model that was written meets the limits on every sample.
    pub met: bool,
    /// Why it does not.
    pub reason: Option<String>,
    /// False after an interruption.
    pub complete: bool,
    pub samples: u64,
    /// Those of them that the search did not use.
    pub held_out: u64,
    pub before: Figures,
    pub after: Figures,
    /// Largest effect first.
    pub kept: Vec<Kept>,
    /// Nodes that stay float32 for another reason than their error.
    pub unconverted: Vec<String>,
    /// Tensors whose quantisers got a wider range.
    pub widened: Vec<String>,
    /// The part of the multiply-adds of all products that is in the kept and the unconverted nodes.
    pub kept_work: f64,
    /// Standard cures for the causes that were seen.
    pub advice: Vec<String>,
    /// How many models the device loaded.
    pub trials: usize,
    /// Error against cost, cheapest first.
    pub frontier: Vec<FrontierPoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// The reference in 16 bits, but for some nodes.
    Convert,
    /// The target, with some of the reference's nodes.
    Restore,
    /// The reference, with some nodes kept from the device's fusions or from the device.
    Repair,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Figures {
    /// Of the worst output of the worst sample; 1e6 for NaN, infinity or another shape.
    pub rel_l2: f64,
    /// Predictions that differ from the reference's, of how many.
    pub flips: u64,
    pub predictions: u64,
    /// With labels: the reference's top-1 accuracy, and this model's.
    pub accuracy: Option<[f64; 2]>,
    /// The median time of the first sample.
    pub latency_ns: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Kept {
    pub node: String,
    pub op: String,
    /// The relative L2 error that its region alone would cause in the outputs; null if that was not measured.
    pub effect: Option<f64>,
    pub remedy: Remedy,
    /// Nodes that were kept together share this number.
    pub region: usize,
    /// For a node that is kept whatever the limit.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Remedy {
    Float32,
    Unfused,
    Cpu,
}

/// One model's error on the samples of the search.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FrontierPoint {
    pub kept: usize,
    pub kept_work: f64,
    pub rel_l2: f64,
    /// False where the error is predicted from the effects.
    pub measured: bool,
}

impl Figures {
    pub(super) fn new(score: Score, latency_ns: Option<u64>) -> Self {
        let Score { rel_l2, flips, predictions, labelled, correct, .. } = score;
        let accuracy = (labelled > 0).then(|| correct.map(|it| it as f64 / labelled as f64));
        Self { rel_l2, flips, predictions, accuracy, latency_ns }
    }
}

impl Mending {
    /// What another converter must leave in float32 to make the same model.
    pub fn node_list(&self) -> impl Iterator<Item = &String> {
        self.kept.iter().map(|it| &it.node).chain(&self.unconverted)
    }
}
