//! What rounding and exact arithmetic make of a whole model.

use accelrig_feeds::Tensor;

use super::draws::{Arithmetic, Draws};
use super::format::values;
use crate::exact::{SecondOpinion, second_opinion};
use crate::layers::{Named, Part};

const DRAWS: usize = 3;

/// The reference's whole model on one set of inputs. What it is asked, it works out once.
pub struct Request<'a> {
    part: Part<'a>,
    arithmetic: Option<Arithmetic<'a>>,
    /// `None` where the expected values do not come from this model, and so cannot be doubted.
    opinion: Option<Option<SecondOpinion>>,
    /// The plain run, the draws, and their gain: with wide sums, and with narrow ones.
    draws: [Option<(Named, Vec<Named>, f64)>; 2],
}

impl<'a> Request<'a> {
    pub fn new(part: Part<'a>, arithmetic: Option<Arithmetic<'a>>, is_the_reference: bool) -> Self {
        Self { part, arithmetic, opinion: is_the_reference.then_some(None), draws: [None, None] }
    }

    pub(super) fn second_opinion(&mut self) -> Option<&SecondOpinion> {
        Some(self.opinion.as_mut()?.get_or_insert_with(|| second_opinion(self.part)))
    }

    /// Each item's error, as the root mean square of the draws'.
    pub(super) fn predict(
        &mut self,
        name: &str,
        like: &Tensor,
        items: Option<usize>,
        has_narrow_sums: bool,
    ) -> Option<Vec<f64>> {
        let (part, arithmetic) = (self.part, Arithmetic { has_narrow_sums, ..self.arithmetic? });
        let (plain, draws, gain) = self.draws[usize::from(has_narrow_sums)].get_or_insert_with(|| {
            part.executor.expect_samples(DRAWS);
            let mut draws = Draws::new(arithmetic, part, like);
            let drawn = (0..DRAWS).filter_map(|_| draws.next(true).ok()).collect();
            (part.run().unwrap_or_default(), drawn, draws.gain)
        });
        let at = plain.iter().position(|it| it.0 == name)?;
        let alike = draws.iter().map(|it| &it[at].1).filter(|it| it.shape() == plain[at].1.shape());
        let errors = Vec::from_iter(alike.map(|drawn| item_errors(&plain[at].1, drawn, items)));
        let size = |item: usize| {
            (errors.iter().map(|it| it[item].powi(2)).sum::<f64>() / errors.len() as f64).sqrt() / *gain
        };
        (0..errors.first()?.len()).map(|item| Some(size(item)).filter(|it| it.is_finite())).collect()
    }
}

/// The relative L2 error of each item along `axis`. One whose values are small counts as half the usual size, so
/// that a score near 0 raises no alarm.
pub(super) fn item_errors(expected: &Tensor, actual: &Tensor, axis: Option<usize>) -> Vec<f64> {
    let shape = axis.and_then(|axis| expected.shape().get(axis..)?.split_first());
    let (count, run) = shape.map_or((1, expected.len()), |(count, rest)| (*count, rest.iter().product()));
    let (mut sums, ours, theirs) = (vec![[0.0; 2]; count], values(expected), values(actual));
    for ((ours, theirs), item) in
        ours.chunks(run.max(1)).zip(theirs.chunks(run.max(1))).zip((0..count).cycle())
    {
        // The pass rule judges NaN, infinity and masks.
        for (&a, &b) in ours.iter().zip(theirs).filter(|(a, b)| a.abs() < 1e30 && b.abs() < 1e30) {
            sums[item] = [sums[item][0] + (a - b).powi(2), sums[item][1] + a * a];
        }
    }
    let least = median(sums.iter().map(|it| it[1])) / 4.0;
    sums.iter()
        .map(|[error, size]| if *error == 0.0 { 0.0 } else { (error / size.max(least)).sqrt() })
        .collect()
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}
