//! A comparison on one screen.

use std::fmt::{self, Display, Formatter};

use accelrig_accuracy::compare::{
    Comparison, Culprit, CulpritKind, Effect, Gate, NodeRemark, OutputSummary, Row, SideInfo, Status, Verdict,
};
use accelrig_core::names::quoted_list;
use accelrig_core::units::{plural, significant};
use accelrig_feeds::text::printable;

use super::AsText;

pub const EFFECTS: &str = "Largest effects on the outputs, which `accelrig fix` can undo";
const MOST_CULPRITS: usize = 6;
const MOST_OUTPUTS: usize = 5;
const MOST_REASONS: usize = 3;
const MOST_LOSSES: usize = 5;
const MOST_TENSORS: usize = 5;

pub(super) fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if size.is_nan() => "-".into(),
        0.01..1000.0 => significant(value, 3),
        _ => format!("{value:.2e}"),
    }
}

impl Display for AsText<'_, SideInfo> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let details: Vec<_> = [Some(&*self.kind), self.device.as_deref(), self.precision.as_deref()]
            .into_iter()
            .flatten()
            .collect();
        write!(f, "{} ({})", printable(&self.path), printable(&details.join(", ")))
    }
}

impl Display for AsText<'_, Comparison> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let undecided = match self.undecided.len() {
            0 => String::new(),
            count => format!(" ({} undecided)", plural(count, "operator")),
        };
        match self.verdict {
            Verdict::Pass => writeln!(f, "PASS{undecided}")?,
            Verdict::Fail => writeln!(f, "FAIL: {}{undecided}", self.causes.join(", "))?,
        }
        self.write_outputs(f)?;
        let caveats = String::from_iter(self.execution.caveats().iter().map(|it| format!("; {it}")));
        writeln!(
            f,
            "Reference: {}\nTarget:    {}{caveats}\nRule: {}",
            AsText(&self.reference),
            AsText(&self.target),
            self.rule
        )?;
        write!(
            f,
            "Tensors: {} compared, {} failed, {} unmatched",
            self.compared,
            self.failed,
            self.unmatched.len()
        )?;
        for (count, status) in [(self.inherited, "inherited"), (self.unchecked, "unchecked")] {
            if count > 0 {
                write!(f, ", {count} {status}")?;
            }
        }
        let gate = if self.gate == Gate::Outputs { "; only culprits and outputs decide" } else { "" };
        writeln!(
            f,
            "; {}; {} replayed{gate}",
            plural(self.samples, "sample"),
            plural(self.replayed, "operator")
        )?;
        for (title, names) in [
            ("Failing samples", &self.failing_samples),
            ("Missing samples", &self.missing_samples),
            ("Unmatched", &self.unmatched),
        ] {
            if !names.is_empty() {
                writeln!(f, "{title}: {}", quoted_list(names))?;
            }
        }
        write_operators(f, "Culprits", &self.culprits, MOST_CULPRITS)?;
        write_operators(f, "Quantisation loss", &self.quantisation_loss, MOST_LOSSES)?;
        write_remarks(f, "The reference is at fault, not the target", &self.reference_faults)?;
        write_remarks(f, "Undecided", &self.undecided)?;
        write_remarks(f, "No operator is at fault. The error grows most at", self.amplifier.as_slice())?;
        if !self.effects.is_empty() {
            writeln!(f, "\n{EFFECTS}:")?;
        }
        for Effect { nodes, ops, effect, .. } in self.effects.iter().take(MOST_LOSSES) {
            let first = nodes.first().map_or("", String::as_str);
            writeln!(f, "  {:>8}  {}", figure(*effect), printable(&format!("{first} ({})", ops.join(", "))))?;
        }
        let mut failed = self.tensors.iter().filter(|row| row.status == Status::Fail);
        if let Some(Row { node: Some(node), reason: Some(reason), .. }) =
            failed.find(|row| row.node.is_some())
        {
            writeln!(f, "\nFirst divergence: {}: {reason}", printable(node))?;
        }
        self.write_worst(f)
    }
}

fn write_operators(f: &mut Formatter<'_>, title: &str, operators: &[Culprit], most: usize) -> fmt::Result {
    if !operators.is_empty() {
        writeln!(f, "\n{title}, by local error:")?;
    }
    for operator in operators.iter().take(most) {
        let (node, op, reason) =
            (printable(&operator.node), printable(&operator.op), printable(&operator.reason));
        writeln!(f, "  {:>8}  {node} ({op}): {reason}", figure(operator.local_error))?;
        if let [earlier @ .., _] = &operator.nodes[..]
            && !earlier.is_empty()
        {
            let how = if operator.kind == CulpritKind::Fusion { "fused" } else { "replayed together" };
            writeln!(f, "{:12}{how} with {}", "", quoted_list(earlier))?;
        }
        if let Some(folder) = &operator.repro {
            writeln!(f, "{:12}test case: {} ({})", "", printable(folder), reproduction(operator))?;
        }
    }
    if operators.len() > most {
        writeln!(f, "  and {} more, which --json lists", operators.len() - most)?;
    }
    Ok(())
}

/// Whether a culprit's test case shows the fault.
pub fn reproduction(culprit: &Culprit) -> &'static str {
    match culprit.reproduces {
        Some(true) => "the device gets it wrong too",
        Some(false) => "it does not reproduce alone: the device gets it right",
        None => "not run on the device",
    }
}

/// The nodes that share a reason share a line.
fn write_remarks(f: &mut Formatter<'_>, title: &str, remarks: &[NodeRemark]) -> fmt::Result {
    let mut reasons: Vec<&String> = Vec::new();
    for remark in remarks {
        if reasons.len() <= MOST_REASONS && !reasons.contains(&&remark.reason) {
            reasons.push(&remark.reason);
        }
    }
    if !remarks.is_empty() {
        writeln!(f, "\n{title}:")?;
    }
    for reason in reasons.iter().take(MOST_REASONS) {
        let nodes = remarks.iter().filter(|it| it.reason == **reason).map(|it| &it.node);
        writeln!(f, "  {}: {}", quoted_list(nodes), printable(reason))?;
    }
    if reasons.len() > MOST_REASONS { writeln!(f, "  and more, which --json lists") } else { Ok(()) }
}

/// The cells of an output's line: its error, the error expected, flipped predictions, and both sides' accuracy.
fn output_cells(output: &OutputSummary) -> [String; 4] {
    let [error, expected] = [output.rel_l2, output.expected_rel_l2].map(|it| figure(it.unwrap_or(f64::NAN)));
    let flips = output.flips.map_or("-".into(), |flips| format!("{flips} of {}", output.predictions));
    let accuracy = output.accuracy.map(|[ours, theirs]| {
        format!("top-1 accuracy {:.2}%, and the reference's {:.2}%", 100.0 * theirs, 100.0 * ours)
    });
    [error, expected, flips, accuracy.unwrap_or_default()]
}

/// The worst first.
pub fn worst_outputs(comparison: &Comparison) -> Vec<&OutputSummary> {
    let mut outputs = Vec::from_iter(&comparison.outputs);
    outputs.sort_by_key(|it| (it.accuracy.is_none(), it.status != Status::Fail));
    outputs
}

impl AsText<'_, Comparison> {
    fn write_outputs(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.outputs.is_empty() {
            return Ok(());
        }
        writeln!(f, "  {:9}  {:>8}  {:>8}  {:>12}  output", "", "rel L2", "expected", "flips")?;
        for output in worst_outputs(self).into_iter().take(MOST_OUTPUTS) {
            let ([error, expected, flips, accuracy], name) = (output_cells(output), printable(&output.name));
            let remarks = output.reason.iter().chain([&accuracy]).filter(|it| !it.is_empty());
            let remarks = String::from_iter(remarks.map(|it| format!("; {}", printable(it))));
            writeln!(
                f,
                "  {:9}  {error:>8}  {expected:>8}  {flips:>12}  {name}{remarks}",
                output.status.name()
            )?;
        }
        match self.outputs.len().saturating_sub(MOST_OUTPUTS) {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more, which --json lists"),
        }
    }

    fn write_worst(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows: Vec<_> = self.tensors.iter().filter(|row| row.status != Status::Unchecked).collect();
        // An excused mask is infinitely far off, and would crowd out the real errors.
        let severity =
            |row: &Row| (row.status == Status::Fail, row.status != Status::Inherited, row.distance());
        rows.sort_by(|a, b| severity(b).partial_cmp(&severity(a)).unwrap_or(std::cmp::Ordering::Equal));
        if rows.iter().all(|row| {
            row.status == Status::Pass && row.metrics.as_ref().is_some_and(|it| it.worst_index.is_none())
        }) {
            return if rows.is_empty() || !self.culprits.is_empty() {
                Ok(())
            } else {
                writeln!(f, "\nEvery compared tensor is identical.")
            };
        }
        writeln!(f, "\nWorst tensors:\n  {:>8}  {:>9}  {:>8}  name", "rel L2", "cosine", "max abs")?;
        for row in rows.iter().take(MOST_TENSORS) {
            let [rel_l2, cosine, max_abs] =
                match row.metrics.as_ref().filter(|it| it.nonfinite_mismatches < it.elements.max(1)) {
                    Some(it) => [
                        figure(it.huge.ordinary_rel_l2),
                        format!("{:.6}", it.huge.ordinary_cosine),
                        figure(it.huge.ordinary_max_abs),
                    ],
                    None => ["-", "-", "-"].map(Into::into),
                };
            let sample =
                row.sample.as_ref().map_or(String::new(), |name| format!(" [sample {}]", printable(name)));
            let reason = row.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
            writeln!(
                f,
                "  {rel_l2:>8}  {cosine:>9}  {max_abs:>8}  {}{sample}{reason}",
                printable(&row.name)
            )?;
        }
        Ok(())
    }
}
