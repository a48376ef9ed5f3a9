//! Top-1 and top-5 accuracy against labels.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Accuracy {
    pub output: String,
    pub items: u64,
    /// Null where the model gives a class rather than scores.
    pub classes: Option<usize>,
    pub top1_correct: u64,
    /// Null where `classes` is.
    pub top5_correct: Option<u64>,
    /// Fractions of `items`.
    pub top1: f64,
    pub top5: Option<f64>,
}

impl Accuracy {
    /// With fewer, every label is among the best five, so top-5 says nothing. An older result does not tell.
    pub fn has_over_five_classes(&self) -> bool {
        self.classes.is_none_or(|classes| classes > 5)
    }

    pub fn add(&mut self, other: &Self) {
        self.items = self.items.saturating_add(other.items);
        self.top1_correct = self.top1_correct.saturating_add(other.top1_correct);
        self.top5_correct = self.top5_correct.zip(other.top5_correct).map(|(a, b)| a.saturating_add(b));
        self.top1 = self.top1_correct as f64 / self.items as f64;
        self.top5 = self.top5_correct.map(|correct| correct as f64 / self.items as f64);
    }
}
