//! What rounding and exact arithmetic make of a whole model.

use accelrig_feeds::Tensor;

use super::draws::{Arithmetic, Draws};
use super::slices::{Slice, slices};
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

    /// Each slice's error, as the root mean square of the draws'.
    pub(super) fn predict(
        &mut self,
        name: &str,
        like: &Tensor,
        items: Option<usize>,
        has_narrow_sums: bool,
    ) -> Option<Vec<Slice>> {
        let (part, arithmetic) = (self.part, Arithmetic { has_narrow_sums, ..self.arithmetic? });
        let (plain, draws, gain) = self.draws[usize::from(has_narrow_sums)].get_or_insert_with(|| {
            part.executor.expect_samples(DRAWS);
            let mut draws = Draws::new(arithmetic, part, like);
            let drawn = (0..DRAWS).filter_map(|_| draws.next(true).ok()).collect();
            (part.run().unwrap_or_default(), drawn, draws.gain)
        });
        let at = plain.iter().position(|it| it.0 == name)?;
        let alike = draws.iter().map(|it| &it[at].1).filter(|it| it.shape() == plain[at].1.shape());
        let mut draws = Vec::from_iter(alike.map(|drawn| slices(&plain[at].1, drawn, items)));
        let size = |at: usize| {
            (draws.iter().map(|it| it[at].error.powi(2)).sum::<f64>() / draws.len() as f64).sqrt() / *gain
        };
        let errors = Vec::from_iter((0..draws.first()?.len()).map(size));
        Some(draws.pop()?.into_iter().zip(errors).map(|(slice, error)| Slice { error, ..slice }).collect())
    }
}
