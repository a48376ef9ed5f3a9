//! Scores outputs against labels.

use std::sync::Arc;

use accelrig_core::inputs::{Labels, Requests};
use accelrig_feeds::{Error, Result, Tensor, TensorSpec};

use crate::result::Accuracy;

pub struct Scorer {
    labels: Arc<Labels>,
    output_index: usize,
    output: TensorSpec,
    /// The label of the first item that this device runs.
    first: usize,
    scored: usize,
    top1: u64,
    top5: u64,
    classes: Option<usize>,
    /// Labels that nobody asked for are dropped where they do not fit, and this says why.
    pub misfit: Option<Error>,
    pub is_asked_for: bool,
}

impl Scorer {
    /// There must be one label for each item of the feed, or for each item of its first `count` requests.
    /// Scoring begins at request `first`.
    pub fn new(
        labels: Arc<Labels>,
        requests: &Requests,
        anchor: usize,
        (first, count): (u64, u64),
        outputs: &[TensorSpec],
    ) -> Result<Self> {
        let items_in = |count| match requests.count() {
            Some(_) => (0..count).map(|request| requests.items(request, anchor)).sum::<Result<u64>>(),
            // Made-up requests are all alike, and may be too many to walk through.
            None => requests.items(0, anchor).map(|items| items.saturating_mul(count)),
        };
        let (given, in_feed) = (labels.classes.len() as u64, items_in(requests.count().unwrap_or(count))?);
        if given != in_feed && given != items_in(count)? {
            return Err(Error::in_file(
                &labels.path,
                format!("holds {given} labels, but the feed has {in_feed} items"),
            ));
        }
        let output_index = outputs.iter().position(|output| output.dtype.is_float()).unwrap_or(0);
        let output =
            outputs.get(output_index).ok_or_else(|| Error::input("the model has no output to score"))?;
        Ok(Self {
            labels,
            output_index,
            output: output.clone(),
            first: items_in(first)? as usize,
            scored: 0,
            top1: 0,
            top5: 0,
            classes: None,
            misfit: None,
            is_asked_for: true,
        })
    }

    pub fn score(&mut self, output_index: usize, output: &Tensor, items: u64) -> Result<()> {
        if self.misfit.is_none() {
            self.misfit = self.try_score(output_index, output, items as usize).err();
        }
        self.misfit.clone().filter(|_| self.is_asked_for).map_or(Ok(()), Err)
    }

    fn try_score(&mut self, output_index: usize, output: &Tensor, items: usize) -> Result<()> {
        if output_index != self.output_index || items == 0 {
            return Ok(());
        }
        let width = output.len() / items;
        let gives_class = width == 1 && !output.dtype().is_float();
        let classes_come_last = output.shape().iter().rfind(|&&size| size != 1) == Some(&width);
        let is_row_an_item = output.len() == items * width && (gives_class || width > 1 && classes_come_last);
        if !is_row_an_item {
            let (name, shape) = (&self.output.name, output.shape());
            return Err(Error::input(format!(
                "--labels needs a score for each class of each item, but output '{name}' is {shape:?} for {items} items"
            )));
        }
        (!gives_class).then(|| self.labels.check_width(width)).transpose()?;
        let values: Vec<_> = output.values_f64().collect();
        for scores in values.chunks(width) {
            let label = self.labels.classes[self.first + self.scored];
            self.scored += 1;
            let rank = if gives_class {
                if scores[0] == label as f64 { 0 } else { usize::MAX }
            } else if label < width as u64 {
                rank_of(label as usize, scores)
            } else {
                let cause = format!(
                    "label {} is {label}, but the model's classes are 0 to {}",
                    self.first + self.scored,
                    width - 1
                );
                return Err(Error::in_file(&self.labels.path, cause));
            };
            self.top1 += u64::from(rank < 1);
            self.top5 += u64::from(rank < 5);
            self.classes = (!gives_class).then_some(width);
        }
        Ok(())
    }

    pub fn result(&self) -> Option<Accuracy> {
        let (items, top5) = (self.scored as u64, self.classes.map(|_| self.top5));
        (items > 0 && self.misfit.is_none()).then(|| Accuracy {
            output: self.output.name.clone(),
            items,
            classes: self.classes,
            top1_correct: self.top1,
            top5_correct: top5,
            top1: self.top1 as f64 / items as f64,
            top5: top5.map(|correct| correct as f64 / items as f64),
        })
    }
}

/// How many classes come before `class`. Ties go to the lower index, as in argmax; a row with NaN is a miss.
fn rank_of(class: usize, scores: &[f64]) -> usize {
    if scores.iter().any(|score| score.is_nan()) {
        return usize::MAX;
    }
    let beats = |(other, score): &(usize, &f64)| {
        **score > scores[class] || (**score == scores[class] && *other < class)
    };
    scores.iter().enumerate().filter(beats).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_and_nan_earn_nothing() {
        assert_eq!([0, 1, 2, 3].map(|class| rank_of(class, &[0.2, 0.5, 0.5, 0.1])), [2, 0, 1, 3]);
        assert_eq!(rank_of(9, &[0.0; 10]), 9);
        assert_eq!(rank_of(0, &[1.0, f64::NAN]), usize::MAX);
    }
}
