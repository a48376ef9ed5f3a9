//! Top-1 and top-5 accuracy against labels.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Accuracy {
    pub output: String,
    pub items: u64,
    pub top1_correct: u64,
    /// Null where the model gives a class rather than scores.
    pub top5_correct: Option<u64>,
    /// Fractions of `items`.
    pub top1: f64,
    pub top5: Option<f64>,
}

impl Accuracy {
    pub fn add(&mut self, other: &Self) {
        self.items = self.items.saturating_add(other.items);
        self.top1_correct = self.top1_correct.saturating_add(other.top1_correct);
        self.top5_correct = self.top5_correct.zip(other.top5_correct).map(|(a, b)| a.saturating_add(b));
        self.top1 = self.top1_correct as f64 / self.items as f64;
        self.top5 = self.top5_correct.map(|correct| correct as f64 / self.items as f64);
    }
}
