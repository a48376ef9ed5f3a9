//! The rows that the chart, the tree and the table share.

use std::collections::{HashMap, HashSet};

use accelrig_accuracy::compare::{self, Comparison, Culprit, Status};
use accelrig_feeds::text::printable;
use serde::{Serialize, Serializer};

#[derive(Default, Serialize)]
pub struct Row {
    pub name: String,
    pub node: String,
    pub op: String,
    /// A tensor's status, `culprit` or `unmatched`.
    pub status: &'static str,
    pub reason: String,
    #[serde(serialize_with = "keeping_infinity")]
    pub accumulated: Option<f64>,
    #[serde(serialize_with = "keeping_infinity")]
    pub local: Option<f64>,
    pub cosine: Option<f64>,
    pub max_abs: Option<f64>,
}

/// As a string that JavaScript's `Number` reads.
fn keeping_infinity<S: Serializer>(value: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    if *value == Some(f64::INFINITY) { "Infinity".serialize(serializer) } else { value.serialize(serializer) }
}

/// A saved result has lost its infinities, and must give the same page.
fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

impl Row {
    fn of(tensor: &compare::Row) -> Self {
        let sample = tensor.sample.as_ref().map(|name| format!("[sample {name}]"));
        // The figures that the rule judges, which mask values do not swamp.
        let ordinary = tensor.metrics.as_ref().map(|metrics| &metrics.huge);
        // Infinity marks a failure that no norm covers, such as a NaN or a wrong shape.
        let uncovered = (tensor.status == Status::Fail).then_some(f64::INFINITY);
        Self {
            name: printable(&tensor.name),
            node: printable(tensor.node.as_deref().unwrap_or_default()),
            op: printable(tensor.op.as_deref().unwrap_or_default()),
            status: tensor.status.name(),
            reason: printable(
                &Vec::from_iter(tensor.reason.as_deref().into_iter().chain(sample.as_deref())).join(" "),
            ),
            accumulated: finite(tensor.distance()).or(uncovered),
            local: tensor.local_error.and_then(finite),
            cosine: ordinary.and_then(|figures| finite(figures.ordinary_cosine)),
            max_abs: ordinary.and_then(|figures| finite(figures.ordinary_max_abs)),
        }
    }

    fn blame(&mut self, culprit: &Culprit) {
        (self.node, self.op, self.status) = (printable(&culprit.node), printable(&culprit.op), "culprit");
        let separator = if self.reason.is_empty() { "" } else { "; " };
        self.reason = format!("{}{separator}{}", printable(&culprit.reason), self.reason);
        self.local = finite(culprit.local_error).or(Some(f64::INFINITY));
    }
}

/// The compared tensors in graph order, then culprits that have no such tensor, then the unmatched names.
pub fn rows(comparison: &Comparison) -> Vec<Row> {
    let mut rows: Vec<_> = comparison.tensors.iter().map(Row::of).collect();
    let positions: HashMap<_, _> =
        comparison.tensors.iter().enumerate().map(|(at, row)| (&row.name, at)).collect();
    let mut listed: HashSet<_> = positions.keys().copied().collect();
    for culprit in &comparison.culprits {
        let name = culprit.tensor.as_ref().unwrap_or(&culprit.node);
        let at = positions.get(name).copied().unwrap_or_else(|| {
            listed.insert(name);
            rows.push(Row { name: printable(name), ..Row::default() });
            rows.len() - 1
        });
        rows[at].blame(culprit);
    }
    let unmatched = comparison.unmatched.iter().filter(|name| !listed.contains(name));
    rows.extend(unmatched.map(|name| Row { name: printable(name), status: "unmatched", ..Row::default() }));
    rows
}
