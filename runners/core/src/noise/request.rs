//! What rounding and exact arithmetic make of a whole model.

use accelrig_feeds::Tensor;

use super::draws::{Arithmetic, Draws};
use super::slices::{Cut, cuts};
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

/// One output of a request, beside what it should be.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub name: &'a str,
    pub sides: [&'a Tensor; 2],
    /// The axis of the batch.
    pub items: Option<usize>,
    /// Takes from a whole output what was left out of `sides`, if anything was.
    pub trim: &'a dyn Fn(&Tensor) -> Option<Tensor>,
}

impl Pair<'_> {
    pub(super) fn find_in(&self, outputs: &Named) -> Option<Tensor> {
        let (_, whole) = outputs.iter().find(|it| it.0 == self.name)?;
        Some((self.trim)(whole).unwrap_or_else(|| Tensor::clone(whole)))
            .filter(|it| it.shape() == self.sides[0].shape())
    }
}

impl<'a> Request<'a> {
    pub fn new(part: Part<'a>, arithmetic: Option<Arithmetic<'a>>, is_the_reference: bool) -> Self {
        Self { part, arithmetic, opinion: is_the_reference.then_some(None), draws: [None, None] }
    }

    pub(super) fn second_opinion(&mut self) -> Option<&SecondOpinion> {
        Some(self.opinion.as_mut()?.get_or_insert_with(|| second_opinion(self.part)))
    }

    /// Each slice's error, as the root mean square of the draws'.
    pub(super) fn predict(&mut self, pair: Pair, has_narrow_sums: bool) -> Option<Vec<Cut>> {
        let arithmetic = self.arithmetic.filter(|_| pair.sides[0].dtype().is_float())?;
        let (plain, draws, gain) = self.draws[usize::from(has_narrow_sums)].get_or_insert_with(|| {
            self.part.executor.expect_samples(DRAWS);
            let mut draws =
                Draws::new(Arithmetic { has_narrow_sums, ..arithmetic }, self.part, pair.sides[0]);
            let drawn = (0..DRAWS).filter_map(|_| draws.next(true).ok()).collect();
            (self.part.run().unwrap_or_default(), drawn, draws.gain)
        });
        let plain = pair.find_in(plain)?;
        let draws =
            Vec::from_iter(draws.iter().filter_map(|it| Some(cuts(&plain, &pair.find_in(it)?, pair.items))));
        let mut noise = cuts(&plain, &plain, pair.items);
        for drawn in &draws {
            combine(&mut noise, drawn, |sum, error| sum.hypot(error / *gain / (draws.len() as f64).sqrt()));
        }
        (!draws.is_empty()).then_some(noise)
    }
}

/// Joins each slice's error with that of the same slice in `other`.
pub(super) fn combine(cuts: &mut [Cut], other: &[Cut], join: impl Fn(f64, f64) -> f64) {
    let pairs =
        cuts.iter_mut().zip(other).flat_map(|(ours, theirs)| ours.slices.iter_mut().zip(&theirs.slices));
    pairs.for_each(|(ours, theirs)| ours[0] = join(ours[0], theirs[0]));
}
