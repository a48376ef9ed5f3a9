//! Gathers the findings of all samples into one result.

mod amplifier;
mod outputs;
mod ranking;
mod rows;
mod verdict;

use std::sync::Arc;

use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Precision;
use accelrig_graph::Network;
use indexmap::{IndexMap, IndexSet};

use super::layout::moved;
use super::saved::Saved;
use super::{Culprit, Gate, Row, Settings, Status};
use outputs::Outputs;
use ranking::Ranking;
use rows::WorstRows;

pub struct Tally<'a> {
    pub settings: &'a Settings,
    pub outputs: Outputs,
    /// Culprits unless the device's other operators of their type are like them.
    pub habits: Ranking,
    reference_faults: IndexMap<String, String>,
    /// A dump with no model whose values show that.
    pub target_is_quantised: bool,
    /// Whether that was for a failed output, once there has been a search.
    pub searched_for_fusion: Option<bool>,
    pub rows: WorstRows,
    pub culprits: Ranking,
    pub losses: Ranking,
    pub coverage: Coverage,
    failing_samples: IndexSet<String>,
    warnings: IndexSet<String>,
    pub target_precision: Option<Precision>,
    pub layouts_differ: bool,
    pub saved: Option<Saved>,
}

/// How much of the model and of the data the findings rest on.
#[derive(Default)]
pub struct Coverage {
    pub replayed: IndexSet<usize>,
    /// Why a node could not be judged in some sample.
    pub undecided: IndexMap<usize, String>,
    /// Nodes that give an output in which noise would hide a fault.
    pub swamped: IndexMap<usize, String>,
    /// Nodes that the device did not compute.
    pub off_device: IndexSet<usize>,
    pub samples: usize,
    pub missing_samples: Vec<String>,
}

impl<'a> Tally<'a> {
    pub fn new(settings: &'a Settings, layouts_differ: bool) -> Self {
        let (culprits, losses, coverage, failing_samples, warnings, outputs, habits, reference_faults) =
            Default::default();
        Self {
            settings,
            outputs,
            habits,
            reference_faults,
            target_is_quantised: false,
            searched_for_fusion: None,
            rows: WorstRows::new(settings.keep_all_rows),
            culprits,
            losses,
            coverage,
            failing_samples,
            warnings,
            target_precision: settings.precision,
            layouts_differ,
            saved: settings.dump_folder.clone().map(Saved::new),
        }
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.insert(warning.into());
    }

    pub fn add(&mut self, row: Row) {
        if row.is_output {
            self.outputs.add(&row.name, &row);
        }
        self.add_tensor(row);
    }

    /// Without counting it among the outputs.
    pub fn add_tensor(&mut self, row: Row) {
        if row.status == Status::Fail && (row.is_output || self.settings.gate == Gate::All) {
            self.failing_samples.extend(row.sample.clone());
        }
        self.rows.add(row);
    }

    /// A tensor that only the other side has. That fails an output, and is only reported otherwise.
    pub fn add_missing(&mut self, row: Row, lacking_side: &str) {
        self.rows.add_unmatched(&row.name);
        if row.is_output {
            self.add(Row {
                status: Status::Fail,
                reason: Some(format!("missing from the {lacking_side}")),
                ..row
            });
        }
    }

    pub fn add_culprit(&mut self, mut culprit: Culprit) {
        self.failing_samples.extend(culprit.sample.clone());
        if let Some(known) = self.culprits.get(&culprit.node).filter(|_| culprit.repro.is_none()) {
            (culprit.repro, culprit.reproduces) = (known.repro.clone(), known.reproduces);
        }
        self.culprits.add(culprit);
    }

    pub fn add_reference_faults(&mut self, graph: &dyn Network, faults: &[(usize, String)]) {
        self.reference_faults
            .extend(faults.iter().map(|(node, how)| (graph.nodes()[*node].name().into(), how.clone())));
    }

    /// Scores both sides' values of an output against the labels, if there are any.
    pub fn score(&mut self, name: &str, sides: [&Tensor; 2]) -> Result<()> {
        self.settings.labels.as_ref().map_or(Ok(()), |labels| self.outputs.score(name, sides, labels))
    }

    /// Writes a compared pair, if that was asked for.
    pub fn save(&mut self, row: &Row, target_name: Option<&str>, tensors: [&Tensor; 2]) -> Result<()> {
        self.saved.as_mut().map_or(Ok(()), |saved| saved.add(row, target_name, tensors))
    }

    /// `theirs` in the layout of `ours`, where one side is TensorFlow's and the other is not.
    pub fn laid_out_like(&mut self, ours: &Tensor, theirs: Arc<Tensor>) -> Result<Arc<Tensor>> {
        if !self.layouts_differ {
            return Ok(theirs);
        }
        let Some(moved) = moved(&theirs, |shape| shape == ours.shape())? else { return Ok(theirs) };
        self.warn("the sides keep channels on different axes; one side's tensors were transposed to match");
        Ok(Arc::new(moved))
    }
}
