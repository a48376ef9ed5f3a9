//! From the findings to the result and its verdict.

use accelrig_core::names::quoted_list;
use accelrig_core::units::plural;

use super::{Coverage, Tally};
use crate::compare::{Comparison, Row, Side, Status, Verdict};

impl Tally<'_> {
    pub fn finish(mut self, reference: &Side, target: &Side) -> Comparison {
        let tensors = self.rows.take();
        self.warnings.extend(doubts(&tensors));
        let (culprits, count) = (self.culprits.largest_first(), |status| count(&tensors, status));
        let causes = causes(&tensors, culprits.len(), &self.coverage);
        let (execution, mut target) = (target.execution(), target.info());
        target.precision = self.target_precision.map(|precision| precision.to_string()).or(target.precision);
        Comparison {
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
        }
    }
}

fn count(tensors: &[Row], status: Status) -> usize {
    tensors.iter().filter(|row| row.status == status).count()
}

fn is_compared(row: &Row) -> bool {
    row.shapes[0].is_some() && row.status != Status::Unchecked
}

/// Why the comparison fails; empty if it passes.
fn causes(tensors: &[Row], culprits: usize, coverage: &Coverage) -> Vec<String> {
    let counts = [
        (culprits, "culprit"),
        (count(tensors, Status::Fail), "failed tensor"),
        (coverage.missing_samples.len(), "missing sample"),
    ];
    let mut causes = Vec::from_iter(
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| plural(count, noun)),
    );
    let has_evidence =
        tensors.iter().any(|row| is_compared(row) && !row.is_input) || !coverage.replayed.is_empty();
    if causes.is_empty() && !has_evidence {
        causes.push("nothing could be checked".into());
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
        let causes = |rows: &[Row], culprits| causes(rows, culprits, &Coverage::default()).join(", ");
        assert_eq!(causes(&[row(Status::Pass, false), row(Status::Inherited, false)], 0), "");
        assert_eq!(
            causes(&[row(Status::Pass, true), row(Status::Unchecked, false)], 0),
            "nothing could be checked"
        );
        assert_eq!(causes(&[row(Status::Fail, false)], 2), "2 culprits, 1 failed tensor");
    }
}
