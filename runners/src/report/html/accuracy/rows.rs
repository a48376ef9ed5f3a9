//! The rows that the chart, the tree and the table share.

use std::collections::{HashMap, HashSet};

use serde::{Serialize, Serializer};

use super::result::{Comparison, Culprit, Status, Tensor};

#[derive(Default, Serialize)]
pub struct Row<'a> {
    pub name: &'a str,
    pub node: &'a str,
    pub op: &'a str,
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

impl<'a> Row<'a> {
    fn of(tensor: &'a Tensor) -> Self {
        let sample = tensor.sample.as_ref().map(|name| format!("[sample {name}]"));
        Self {
            name: &tensor.name,
            node: tensor.node.as_deref().unwrap_or_default(),
            op: tensor.op.as_deref().unwrap_or_default(),
            status: match tensor.status {
                Status::Pass => "pass",
                Status::Inherited => "inherited",
                Status::Unchecked => "unchecked",
                Status::Fail => "fail",
            },
            reason: Vec::from_iter(tensor.reason.as_deref().into_iter().chain(sample.as_deref())).join(" "),
            accumulated: tensor.accumulated_error(),
            local: tensor.local_error,
            cosine: tensor.cosine(),
            max_abs: tensor.max_abs(),
        }
    }

    fn blame(&mut self, culprit: &'a Culprit) {
        (self.node, self.op, self.status) = (&culprit.node, &culprit.op, "culprit");
        self.reason =
            format!("{}{}{}", culprit.reason, if self.reason.is_empty() { "" } else { "; " }, self.reason);
        self.local = culprit.local_error.or(Some(f64::INFINITY));
    }
}

/// The compared tensors in graph order, then culprits that have no such tensor, then the unmatched names.
pub fn rows(comparison: &Comparison) -> Vec<Row<'_>> {
    let mut rows: Vec<_> = comparison.tensors.iter().map(Row::of).collect();
    let places: HashMap<_, _> = rows.iter().enumerate().map(|(at, row)| (row.name, at)).collect();
    for culprit in &comparison.culprits {
        let name = culprit.tensor.as_deref().unwrap_or(&culprit.node);
        let at = places.get(name).copied().unwrap_or_else(|| {
            rows.push(Row { name, ..Row::default() });
            rows.len() - 1
        });
        rows[at].blame(culprit);
    }
    let listed: HashSet<_> = rows.iter().map(|row| row.name).collect();
    let unmatched = comparison.unmatched.iter().filter(|name| !listed.contains(&***name));
    rows.extend(unmatched.map(|name| Row { name, status: "unmatched", ..Row::default() }));
    rows
}
