//! How far a model's outputs are from the reference's, and whether that is too far.

use std::fmt::{self, Display, Formatter};

use accelrig_core::layers::Named;
use accelrig_core::metrics::{FAR, distance};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    pub max_rel_l2: Option<f64>,
    /// Parts of 1.
    pub max_flips: Option<f64>,
    pub max_accuracy_drop: Option<f64>,
    /// Of the integer outputs, which no relative L2 error judges.
    pub max_wrong_integers: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub rel_l2: f64,
    pub flips: u64,
    pub predictions: u64,
    /// Of those, the integers: how many differ, and how many there are.
    pub integers: [u64; 2],
    pub labelled: u64,
    /// The reference's, and the model's.
    pub correct: [u64; 2],
}

impl Score {
    /// Of two runs of one sample.
    pub fn worse(self, other: Self) -> Self {
        let (rel_l2, flips) = (self.rel_l2.max(other.rel_l2), self.flips.max(other.flips));
        Self {
            rel_l2,
            flips,
            integers: self.integers.max(other.integers),
            correct: self.correct.min(other.correct),
            ..self
        }
    }
}

impl std::iter::Sum for Score {
    fn sum<I: Iterator<Item = Self>>(scores: I) -> Self {
        scores.fold(Self::default(), |a, b| Self {
            rel_l2: a.rel_l2.max(b.rel_l2),
            flips: a.flips + b.flips,
            predictions: a.predictions + b.predictions,
            integers: [0, 1].map(|it| a.integers[it] + b.integers[it]),
            labelled: a.labelled + b.labelled,
            correct: [0, 1].map(|side| a.correct[side] + b.correct[side]),
        })
    }
}

/// That of the worst output. Integers are classes or indices, so their distance counts only if there is no other.
pub fn output_error(expected: &Named, actual: &Named) -> f64 {
    let has_floats = expected.iter().any(|it| it.1.dtype().is_float());
    let pairs = expected.iter().zip(actual).map(|(ours, theirs)| (&ours.1, &theirs.1));
    let counted = pairs
        .filter(|(ours, theirs)| ours.dtype().is_float() || !has_floats || ours.shape() != theirs.shape());
    counted.map(|(ours, theirs)| distance(ours, theirs)).fold(0.0, f64::max)
}

impl Limits {
    /// The error over its limit, for the limit that is nearest to being broken. Up to 1, all are met.
    pub fn excess(&self, score: &Score) -> f64 {
        // The halves keep the ratio finite where no miss is allowed.
        let of_count = |misses: u64, part: f64, all: u64| {
            (misses as f64 + 0.5) / ((part * all as f64 + 1e-9).floor() + 0.5)
        };
        let lost = score.correct[0].saturating_sub(score.correct[1]);
        let ratios = [
            self.max_rel_l2.map(|limit| score.rel_l2 / limit.max(1e-30)),
            self.max_flips.map(|part| of_count(score.flips, part, score.predictions)),
            self.max_accuracy_drop.map(|part| of_count(lost, part, score.labelled)),
            self.max_wrong_integers
                .filter(|_| score.integers[0] > 0)
                .map(|part| of_count(score.integers[0], part, score.integers[1])),
            (score.rel_l2 >= FAR).then_some(FAR),
        ];
        ratios.into_iter().flatten().fold(0.0, f64::max)
    }
}

impl Display for Limits {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let percent = |part: f64| (part * 1e8).round() / 1e6;
        let limits = [
            self.max_rel_l2.map(|limit| format!("relative L2 at most {limit}")),
            self.max_flips.map(|part| format!("at most {}% of predictions flipped", percent(part))),
            self.max_accuracy_drop.map(|part| format!("accuracy down by at most {}%", percent(part))),
            self.max_wrong_integers.map(|part| format!("at most {}% of the integers changed", percent(part))),
        ];
        f.write_str(&Vec::from_iter(limits.into_iter().flatten()).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_meets_its_limit_up_to_the_last_whole_miss() {
        let limits = Limits { max_flips: Some(0.29), max_accuracy_drop: Some(0.0), ..Limits::default() };
        let met = |flips, correct| {
            limits.excess(&Score {
                rel_l2: 0.5,
                flips,
                predictions: 100,
                labelled: 100,
                correct,
                ..Score::default()
            }) <= 1.0
        };
        assert!(met(29, [90, 90]) && met(0, [90, 95]));
        assert!(!met(30, [90, 90]) && !met(0, [90, 89]));
    }

    #[test]
    fn an_output_with_nan_meets_no_limit() {
        let score = Score { rel_l2: FAR, predictions: 10, ..Score::default() };
        assert!(Limits { max_flips: Some(0.5), ..Limits::default() }.excess(&score) > 1.0);
        assert!(Limits { max_rel_l2: Some(1e9), ..Limits::default() }.excess(&score) > 1.0);
    }
}
