//! How two sides are compared.

use std::path::PathBuf;

use accelrig_core::Context;
use accelrig_core::inputs::Labels;
use accelrig_core::metrics::{Options, Rule, RuleOptions};
use accelrig_core::noise::OutputRule;
use accelrig_ffi::Precision;

use super::Gate;

pub struct Settings {
    pub rule: Rule,
    pub options: Options,
    /// The same, for the model's outputs.
    pub outputs: OutputRule,
    pub gate: Gate,
    /// The class of each item.
    pub labels: Option<Labels>,
    /// The target's, where the user states it.
    pub precision: Option<Precision>,
    /// Multiplies the limits on local error.
    pub local_tolerance: f64,
    /// Never guess that an array's first axis counts samples.
    pub whole: bool,
    /// Keep each sample's rows, not only each tensor's worst.
    pub keep_all_rows: bool,
    pub repro: Option<PathBuf>,
    pub marks: Marks,
    /// `SRC=DST` pairs of names for the same tensor.
    pub mapping: Vec<String>,
    /// The reference has no graph, so the target's is walked.
    pub graph_is_targets: bool,
    /// Where the compared tensors are saved.
    pub dump_folder: Option<PathBuf>,
    pub context: Context,
}

impl Settings {
    /// Every tensor under `rule`, with nothing saved.
    pub fn new(rule: &RuleOptions, context: &Context) -> Self {
        Self {
            rule: rule.rule(),
            options: rule.options(),
            outputs: OutputRule::new(rule, Rule::default()),
            gate: Gate::All,
            labels: None,
            precision: None,
            local_tolerance: 1.0,
            whole: false,
            keep_all_rows: false,
            repro: None,
            marks: Marks::All,
            mapping: Vec::new(),
            graph_is_targets: false,
            dump_folder: None,
            context: context.clone(),
        }
    }

    /// A CSV has every sample's rows, and the KL divergence.
    #[must_use]
    pub fn for_csv(self) -> Self {
        Self { keep_all_rows: true, options: Options { kl_divergence: true, ..self.options }, ..self }
    }
}

/// Which tensors of two models are compared.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Marks {
    All,
    /// The outputs, unless a layer is mapped: that asks for a comparison layer by layer.
    Outputs,
    /// The outputs, the mapped tensors, and these lists of names.
    Listed(Vec<String>),
}
