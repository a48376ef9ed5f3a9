//! Each of the model's outputs over all samples.

use accelrig_core::inputs::Labels;
use accelrig_feeds::{Error, Result, Tensor};
use indexmap::IndexMap;

use crate::compare::{OutputSummary, Row};
use crate::predictions::{classes, predictions};

#[derive(Default)]
pub struct Outputs {
    summaries: IndexMap<String, OutputSummary>,
    /// The output that is scored, its items so far, and how many of them each side got right.
    scored: Option<(String, usize, [usize; 2])>,
}

impl Outputs {
    pub fn add(&mut self, name: &str, row: &Row) {
        let is_new = !self.summaries.contains_key(name);
        let summary = self.summaries.entry(name.into()).or_default();
        let rel_l2 = Some(row.distance()).filter(|it| it.is_finite());
        let is_worst = is_new || (row.status, rel_l2) > (summary.status, summary.rel_l2);
        if is_worst {
            (summary.status, summary.reason, summary.rel_l2) = (row.status, row.reason.clone(), rel_l2);
        }
        if is_worst || summary.expected_rel_l2.is_none() {
            summary.expected_rel_l2 = row.expected_rel_l2.or(summary.expected_rel_l2);
        }
        let Some((metrics, shape)) = row.metrics.as_ref().zip(row.shapes[0].as_ref()) else { return };
        let (predictions, flips) = match metrics.top1_agreement {
            _ if metrics.is_integer => (metrics.elements, metrics.integer_differences),
            Some(agreement) => {
                let rows = metrics.elements / shape.last().map_or(1, |&it| it.max(1) as u64);
                (rows, ((1.0 - agreement) * rows as f64).round() as u64)
            }
            None => return,
        };
        (summary.predictions, summary.flips) =
            (summary.predictions + predictions, Some(summary.flips.unwrap_or(0) + flips));
    }

    /// The first output that comes is the one that is scored.
    pub fn score(&mut self, name: &str, sides: [&Tensor; 2], labels: &Labels) -> Result<()> {
        let (scored, items, correct) = self.scored.get_or_insert_with(|| (name.into(), 0, [0; 2]));
        if scored != name {
            return Ok(());
        }
        let predicted = sides.map(predictions);
        let own = Vec::from_iter(labels.classes.iter().copied().skip(*items).take(predicted[0].len()));
        if sides[0].dtype().is_float() {
            labels.check_scores(&own, name, classes(sides[0].shape()))?;
        }
        for (correct, predicted) in correct.iter_mut().zip(&predicted) {
            *correct += predicted.iter().zip(&own).filter(|(found, label)| **found == Some(**label)).count();
        }
        *items += predicted[0].len();
        Ok(())
    }

    pub fn finish(mut self, labels: Option<&Labels>) -> Result<Vec<OutputSummary>> {
        if let Some(labels) = labels {
            let Some((name, items, correct)) = self.scored else {
                return Err(Error::input("--labels: no output of a known model was compared; pass --model"));
            };
            if items != labels.classes.len() {
                let cause =
                    format!("holds {} labels, but output '{name}' has {items} items", labels.classes.len());
                return Err(Error::in_file(&labels.path, cause));
            }
            self.summaries.entry(name).or_default().accuracy =
                Some(correct.map(|it| it as f64 / items as f64));
        }
        Ok(self.summaries.into_iter().map(|(name, summary)| OutputSummary { name, ..summary }).collect())
    }
}
