//! From the findings to the result and its verdict.

use accelrig_core::names::quoted_list;
use accelrig_core::noise::{has_16_bits, usual_error};
use accelrig_core::units::plural;
use accelrig_feeds::Result;
use accelrig_ffi::Precision;
use accelrig_graph::Network;

use super::{Coverage, Tally, amplifier};
use crate::compare::{Comparison, Gate, NodeRemark, OutputSummary, Row, Side, Status, Verdict};

impl Tally<'_> {
    /// Inexact kernels are a device's habit. An operator that stands out from those of its type is wrong.
    fn settle_habits(&mut self, graph: &dyn Network) {
        let suspects = std::mem::take(&mut self.habits).largest_first();
        for suspect in &suspects {
            let alike = Vec::from_iter(suspects.iter().filter(|it| it.op == suspect.op).map(|it| &it.node));
            let all =
                self.coverage.replayed.iter().filter(|&&it| graph.nodes()[it].op() == suspect.op).count();
            if 3 * alike.len() <= all {
                self.add_culprit(suspect.clone());
            } else if suspect.local_error > usual_error(Precision::F32) {
                self.warn(format!(
                    "the device seems to keep the sums of {} in 16 bits, which adds error: {}",
                    suspect.op,
                    quoted_list(alike)
                ));
            }
        }
    }

    fn undecided(&self, graph: &dyn Network) -> Vec<NodeRemark> {
        let Coverage { undecided, swamped, replayed, .. } = &self.coverage;
        let nodes = undecided.iter().filter(|(node, _)| !replayed.contains(*node)).chain(swamped);
        let nodes = nodes.map(|(&node, reason)| (&graph.nodes()[node], reason.clone()));
        let nodes = nodes.filter(|(node, _)| {
            !node.outputs().iter().all(|it| graph.is_weight(it)) && self.culprits.get(node.name()).is_none()
        });
        nodes.map(|(node, reason)| NodeRemark { node: node.name().into(), reason }).collect()
    }

    pub fn finish(
        mut self,
        reference: &Side,
        target: &Side,
        graph: Option<&dyn Network>,
    ) -> Result<Comparison> {
        graph.inspect(|&graph| self.settle_habits(graph));
        let (tensors, undecided) = (self.rows.take(), graph.map(|it| self.undecided(it)).unwrap_or_default());
        self.warnings.extend(doubts(&tensors));
        let (culprits, count) = (self.culprits.largest_first(), |status| count(&tensors, status));
        let (outputs, gate) = (self.outputs.finish(self.settings.labels.as_ref())?, self.settings.gate);
        let causes = causes(&tensors, &outputs, gate, culprits.len(), &self.coverage);
        let remedy = match self.target_precision {
            _ if !self.losses.is_empty() => {
                "leave it and the largest losses before it unquantised, or give them more bits"
            }
            Some(precision) if has_16_bits(precision) => "keep it and the operators before it in float32",
            _ => "check that both sides compute the same there, from the same inputs",
        };
        let is_unexplained = culprits.is_empty() && !causes.is_empty() && !self.coverage.replayed.is_empty();
        let amplifier = graph.filter(|_| is_unexplained).and_then(|it| amplifier::find(&tensors, it, remedy));
        let reference_faults =
            self.reference_faults.into_iter().map(|(node, reason)| NodeRemark { node, reason });
        let (execution, mut target) = (target.execution(), target.info());
        target.precision = self.target_precision.map(|precision| precision.to_string()).or(target.precision);
        if self.target_is_quantised {
            target.precision = Some("quantised".into());
        }
        Ok(Comparison {
            gate,
            outputs,
            undecided,
            amplifier,
            effects: Vec::new(),
            reference_faults: reference_faults.collect(),
            verdict: if causes.is_empty() { Verdict::Pass } else { Verdict::Fail },
            causes,
            reference: reference.info(),
            target,
            execution,
            rule: self.settings.rule,
            atol: self.settings.options.atol,
            rtol: self.settings.options.rtol,
            compared: tensors.iter().filter(|row| is_compared(row)).count(),
            failed: count(Status::Fail),
            inherited: count(Status::Inherited),
            unchecked: count(Status::Unchecked),
            unmatched: self.rows.unmatched.into_iter().collect(),
            replayed: self.coverage.replayed.len(),
            samples: self.coverage.samples,
            failing_samples: self.failing_samples.into_iter().collect(),
            missing_samples: self.coverage.missing_samples,
            first_divergence: tensors
                .iter()
                .filter(|row| row.status == Status::Fail)
                .find_map(|row| row.node.clone()),
            culprits,
            quantisation_loss: self.losses.largest_first(),
            warnings: self.warnings.into_iter().collect(),
            tensors,
            all_rows: self.rows.all.unwrap_or_default(),
        })
    }
}

fn count(tensors: &[Row], status: Status) -> usize {
    tensors.iter().filter(|row| row.status == status).count()
}

fn is_compared(row: &Row) -> bool {
    row.shapes[0].is_some() && row.status != Status::Unchecked
}

/// Why the comparison fails; empty if it passes.
fn causes(
    tensors: &[Row],
    outputs: &[OutputSummary],
    gate: Gate,
    culprits: usize,
    coverage: &Coverage,
) -> Vec<String> {
    let failed = match gate {
        Gate::All => (count(tensors, Status::Fail), "failed tensor"),
        Gate::Outputs => (outputs.iter().filter(|it| it.status == Status::Fail).count(), "failed output"),
    };
    let counts = [(culprits, "culprit"), failed, (coverage.missing_samples.len(), "missing sample")];
    let mut causes = Vec::from_iter(
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| plural(count, noun)),
    );
    let has_evidence =
        tensors.iter().any(|row| is_compared(row) && !row.is_input) || !coverage.replayed.is_empty();
    if causes.is_empty() && !has_evidence {
        causes.push("nothing could be checked".into());
    } else if causes.is_empty()
        && (gate == Gate::Outputs || outputs.iter().any(|it| it.reason.as_deref() != Some(Row::NO_TENSOR)))
        && outputs.iter().all(|it| it.status == Status::Unchecked)
    {
        causes.push("no output could be checked".into());
    }
    causes
}

/// Agreement that says little.
fn doubts(tensors: &[Row]) -> Vec<String> {
    let mut doubts = Vec::new();
    let nonfinite = tensors
        .iter()
        .filter(|row| row.metrics.as_ref().is_some_and(|metrics| metrics.nonfinite_matches > 0));
    let nonfinite = Vec::from_iter(nonfinite.map(|row| &row.name));
    if !nonfinite.is_empty() {
        doubts.push(format!(
            "both sides have NaN or infinity at the same places in {}",
            quoted_list(nonfinite)
        ));
    }
    let mut sizes =
        tensors.iter().filter(|row| !row.is_input).filter_map(|row| Some(row.metrics.as_ref()?.elements));
    if sizes.next() == Some(0) && sizes.all(|size| size == 0) {
        doubts.push("every compared tensor is empty, so only shapes were checked".into());
    }
    doubts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_needs_a_computed_tensor_that_was_checked() {
        let row = |status, is_input| Row {
            status,
            is_input,
            shapes: [Some(vec![1]), Some(vec![1])],
            ..Row::default()
        };
        let causes =
            |rows: &[Row], culprits| causes(rows, &[], Gate::All, culprits, &Coverage::default()).join(", ");
        assert_eq!(causes(&[row(Status::Pass, false), row(Status::Inherited, false)], 0), "");
        assert_eq!(
            causes(&[row(Status::Pass, true), row(Status::Unchecked, false)], 0),
            "nothing could be checked"
        );
        assert_eq!(causes(&[row(Status::Fail, false)], 2), "2 culprits, 1 failed tensor");
    }
}
