//! Operators by their largest local error over all samples.

use indexmap::IndexMap;

use crate::compare::Culprit;

#[derive(Default)]
pub struct Ranking(IndexMap<String, Culprit>);

impl Ranking {
    pub fn get(&self, node: &str) -> Option<&Culprit> {
        self.0.get(node)
    }

    pub fn add(&mut self, culprit: Culprit) {
        if self.get(&culprit.node).is_none_or(|kept| size(&culprit) > size(kept)) {
            self.0.insert(culprit.node.clone(), culprit);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn largest_first(mut self) -> Vec<Culprit> {
        self.0.sort_by(|_, a, _, b| size(b).total_cmp(&size(a)));
        self.0.into_values().collect()
    }
}

/// A culprit with no figure, such as one that gives the wrong shape, ranks above all others.
fn size(culprit: &Culprit) -> f64 {
    if culprit.local_error.is_nan() { f64::INFINITY } else { culprit.local_error }
}
