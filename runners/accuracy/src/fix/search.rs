//! Chooses the regions to keep. Their effects add as a root sum of squares, which predicts each trial's error.

use accelrig_feeds::Result;

/// After this many misses the prediction is not to be trusted, and each step at least doubles what is kept.
const TRUSTED_STEPS: usize = 3;
const MOST_PRUNING_TRIALS: usize = 24;
/// A removal is tried if it is predicted to break the limit by less than this factor.
const DOUBT: f64 = 1.03;

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub rel_l2: f64,
    /// The error over its limit.
    pub excess: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Prospect {
    /// The square of the region's effect, and of what is left of it once the region is kept.
    pub squares: [f64; 2],
    pub cost: f64,
}

impl Prospect {
    pub fn gain(&self) -> f64 {
        (self.squares[0] - self.squares[1]).max(0.0)
    }
}

pub struct Search<'a> {
    pub prospects: &'a [Prospect],
    pub trial: &'a mut dyn FnMut(&[usize]) -> Result<Outcome>,
    /// The best so far, which stays valid if a trial fails.
    pub best: &'a mut (Vec<usize>, Outcome),
}

/// The most gain for its cost first.
pub fn ranked(prospects: &[Prospect], regions: impl Iterator<Item = usize>) -> Vec<usize> {
    let (mut regions, worth) = (Vec::from_iter(regions), |it: Prospect| it.gain() / it.cost.max(1e-12));
    regions.sort_by(|&a, &b| worth(prospects[b]).total_cmp(&worth(prospects[a])));
    regions
}

/// The square of the predicted error.
pub fn predicted(prospects: &[Prospect], kept: &[usize]) -> f64 {
    let mut squares = Vec::from_iter(prospects.iter().map(|it| it.squares[0]));
    kept.iter().for_each(|&it| squares[it] = squares[it].min(prospects[it].squares[1]));
    squares.iter().sum()
}

impl Search<'_> {
    pub fn grow(&mut self) -> Result<()> {
        let (mut kept, mut outcome) = self.best.clone();
        let mut rest =
            ranked(self.prospects, (0..self.prospects.len()).filter(|it| !kept.contains(it))).into_iter();
        for step in 0.. {
            if outcome.excess <= 1.0 || rest.len() == 0 {
                break;
            }
            // An error that has swamped the output says nothing of what will be left.
            let now =
                if outcome.rel_l2 < 1.0 { predicted(self.prospects, &kept) } else { outcome.rel_l2.powi(2) };
            let goal = now / outcome.excess.powi(2);
            let fewest = if step < TRUSTED_STEPS { kept.len() + 1 } else { 2 * kept.len() };
            for region in rest.by_ref() {
                kept.push(region);
                if kept.len() >= fewest && predicted(self.prospects, &kept) < goal {
                    break;
                }
            }
            outcome = (self.trial)(&kept)?;
            // A little less error is no reason for a larger model that misses the limit too.
            if outcome.excess <= 1.0 || outcome.excess < 0.9 * self.best.1.excess {
                *self.best = (kept.clone(), outcome);
            }
        }
        Ok(())
    }

    /// Tries to do without groups of regions, the least useful first, and halves a group that is needed.
    pub fn prune(&mut self) -> Result<()> {
        let mut groups = vec![ranked(self.prospects, self.best.0.iter().copied())];
        let mut trials = 0;
        while let Some(mut group) = groups.pop().filter(|_| trials < MOST_PRUNING_TRIALS) {
            let (kept, outcome) = &*self.best;
            let without = Vec::from_iter(kept.iter().copied().filter(|it| !group.contains(it)));
            let added: f64 = group.iter().map(|&it| self.prospects[it].gain()).sum();
            let now = predicted(self.prospects, kept).max(outcome.rel_l2.powi(2)).max(1e-30);
            // A limit that is missed allows no more error than there is.
            let allowed = if outcome.excess <= 1.0 { 1.0 } else { DOUBT * outcome.excess };
            if !without.is_empty() && outcome.excess * (1.0 + added / now).sqrt() <= DOUBT * allowed {
                trials += 1;
                let outcome = (self.trial)(&without)?;
                if outcome.excess <= allowed {
                    *self.best = (without, outcome);
                    continue;
                }
            }
            if group.len() > 1 {
                let later = group.split_off(group.len() / 2);
                groups.extend([group, later]);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is kept for `limit`, and the number of trials, where the search is told of `believed` effects.
    fn search(effects: &[f64], believed: &[f64], limit: f64) -> (Vec<usize>, usize) {
        let outcome = |kept: &[usize]| {
            let left = effects.iter().enumerate().filter(|it| !kept.contains(&it.0));
            let rel_l2 = left.map(|it| it.1 * it.1).sum::<f64>().sqrt();
            Outcome { rel_l2, excess: rel_l2 / limit }
        };
        let prospects =
            Vec::from_iter(believed.iter().map(|it| Prospect { squares: [it * it, 0.0], cost: 1.0 }));
        let (mut best, mut trials) = ((Vec::new(), outcome(&[])), 0);
        let mut trial = |kept: &[usize]| {
            trials += 1;
            Ok(outcome(kept))
        };
        let mut search = Search { prospects: &prospects, trial: &mut trial, best: &mut best };
        search.grow().and_then(|()| search.prune()).unwrap();
        best.0.sort_unstable();
        (best.0, trials)
    }

    #[test]
    fn a_right_prediction_needs_one_trial() {
        let effects = [0.01, 0.3, 0.02, 0.2, 0.03];
        assert_eq!(search(&effects, &effects, 0.05), (vec![1, 3], 1));
    }

    #[test]
    fn a_region_that_overflows_is_kept_with_no_other() {
        let effects = [1e-3, 1e6, 1e-3, 1e6];
        assert_eq!(search(&effects, &effects, 0.01), (vec![1, 3], 1));
    }

    #[test]
    fn an_error_that_no_probe_shows_is_found_by_halving() {
        let mut effects = [0.0; 200];
        effects[137] = 0.5;
        let (kept, trials) = search(&effects, &[0.0; 200], 0.01);
        assert!(kept == [137] && trials <= 18, "{kept:?} in {trials}");
    }
}
