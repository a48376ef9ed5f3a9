//! The result of a profile. Its fields are the keys of the JSON.

use accelrig_core::document::{Execution, ModelId, Versions};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProfileReport {
    pub versions: Versions,
    pub seed: u64,
    pub model: ModelId,
    pub device: String,
    pub hardware: Option<String>,
    pub precision: String,
    pub threads: Option<usize>,
    #[serde(flatten)]
    pub execution: Execution,
    /// Such as `x: 1x128`.
    pub inputs: Vec<String>,
    pub method: ProfileMethod,
    pub runs: u64,
    /// The median service time with no profiler, and its quartiles.
    pub total_ns: u64,
    pub total_quartiles_ns: [u64; 2],
    /// How much longer a run takes with the profiler, as a part of `total_ns`.
    pub overhead: Option<f64>,
    /// What was taken from each kernel's time as the profiler's own.
    pub removed_ns: u64,
    /// The part of the time that is under none of the model's nodes.
    pub unattributed_share: f64,
    pub peak: Option<Peak>,
    /// Largest first, as are the totals.
    pub operators: Vec<Operator>,
    pub by_op: Vec<Total>,
    /// Every name scope, at any depth.
    pub by_scope: Vec<Total>,
    pub baseline: Option<ProfileBaseline>,
    /// With `--check`: whether the comparison with the reference passed.
    pub check_passed: Option<bool>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ProfileMethod {
    /// The runtime's own.
    Profiler,
    /// Parts of the graph are timed alone.
    Estimate,
}

/// One kernel, or in an estimate one part of the graph.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Operator {
    /// The model's nodes that it computes or, if it is `added`, that it serves.
    pub nodes: Vec<String>,
    /// The one of them that it is listed under: its largest product, or else its last.
    pub name: String,
    pub op: String,
    /// The runtime's own name for it.
    pub kernel: Option<String>,
    /// Its position in the run.
    pub order: usize,
    /// The median, and the quartiles.
    pub time_ns: u64,
    pub quartiles_ns: [u64; 2],
    pub share: f64,
    pub cycles: Option<u64>,
    /// Twice the multiply-adds of its products. Null, as `bytes` is, where the shapes are not known.
    pub flops: Option<u64>,
    pub bytes: Option<u64>,
    /// The time that the device's peak would need, as a part of `time_ns`.
    pub roofline_share: Option<f64>,
    /// It is a change of layout or a copy, which the runtime has added.
    pub added: bool,
    pub on_cpu: bool,
    /// With `--check`: the largest local error of its nodes, and whether one of them is a culprit.
    pub local_error: Option<f64>,
    pub culprit: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Total {
    pub name: String,
    pub time_ns: u64,
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Peak {
    pub flops_per_s: f64,
    pub bytes_per_s: f64,
}

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProfileBaseline {
    pub path: String,
    pub tolerance: f64,
    pub regressed: bool,
    /// The earlier profile's.
    pub total_ns: u64,
    /// Whether the whole is slower, beyond its noise and the tolerance.
    pub total_regressed: bool,
    /// The factor by which a typical group's time has changed, as it does when a host is busier.
    pub drift: f64,
    /// In what the two profiles' settings differ.
    pub differences: Vec<String>,
    /// Those that regressed, and then the largest change first.
    pub groups: Vec<GroupChange>,
}

/// Nodes that neither profile divides.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupChange {
    pub nodes: Vec<String>,
    pub name: String,
    /// Lower quartiles, with the profiler's own time left in.
    pub before_ns: u64,
    pub after_ns: u64,
    pub regressed: bool,
}

impl ProfileReport {
    pub fn passed(&self) -> bool {
        self.check_passed != Some(false) && self.baseline.as_ref().is_none_or(|it| !it.regressed)
    }
}

impl Operator {
    /// The scopes of its name, outermost first: `a` and `a/b` for `/a/b/MatMul`.
    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        let name = self.name.trim_matches('/');
        let separator = if name.contains('/') { '/' } else { '.' };
        name.match_indices(separator).map(move |(at, _)| &name[..at])
    }
}
