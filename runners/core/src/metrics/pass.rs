//! One pass over a pair of tensors, fed piece by piece.

use accelrig_feeds::DType;

use super::block::{BLOCK, Block, for_each_block};
use super::divergence::Ranges;
use super::elements::{Elements, huge_pair_matches, huge_threshold, nonfinite_pair_matches, relative};
use super::kernels::Kernels;
use super::ranking::Ranking;
use super::summary::Summary;
use super::{HugeValues, Metrics, Options};

#[derive(Clone, Copy)]
struct Place {
    index: usize,
    values: (f64, f64),
}

#[derive(Clone)]
pub struct Pass<'a> {
    kernels: &'a dyn Kernels,
    options: &'a Options,
    is_integer: bool,
    huge_threshold: f64,
    elements: u64,
    ordinary: Summary,
    huge: Summary,
    huge_mismatches: u64,
    /// Of the reference and of the target.
    nan: [u64; 2],
    inf: [u64; 2],
    nonfinite_matches: u64,
    nonfinite_mismatches: u64,
    integer_differences: u64,
    first_nonfinite_mismatch: Option<Place>,
    max_abs: f64,
    max_abs_place: Option<Place>,
    ranking: Option<Ranking>,
    ranges: Ranges,
}

impl<'a> Pass<'a> {
    pub fn new(kernels: &'a dyn Kernels, dtypes: [DType; 2], shape: &[usize], options: &'a Options) -> Self {
        let is_ranked = options.top_k && dtypes.iter().all(|dtype| dtype.is_float()) && !shape.contains(&0);
        Self {
            kernels,
            options,
            is_integer: !dtypes[0].is_float(),
            huge_threshold: huge_threshold(dtypes),
            elements: 0,
            ordinary: Summary::default(),
            huge: Summary::default(),
            huge_mismatches: 0,
            nan: [0; 2],
            inf: [0; 2],
            nonfinite_matches: 0,
            nonfinite_mismatches: 0,
            integer_differences: 0,
            first_nonfinite_mismatch: None,
            max_abs: 0.0,
            max_abs_place: None,
            ranges: Ranges::EMPTY,
            ranking: shape.last().filter(|&&classes| is_ranked && classes > 1).copied().map(Ranking::new),
        }
    }

    /// Passes that are to be joined must meet at a multiple of this many elements.
    pub fn granularity(&self) -> usize {
        self.ranking.as_ref().map_or(BLOCK, Ranking::classes)
    }

    /// Takes the next elements, which start at index `first` of the tensors.
    pub fn add(&mut self, first: usize, reference: Elements, target: Elements) {
        for_each_block(reference, target, |mut block| {
            block.first += first;
            self.add_block(block);
        });
    }

    fn add_block(&mut self, mut block: Block) {
        self.elements += block.reference.len() as u64;
        let summary = block.singles().and_then(|pair| Summary::of_singles(self.kernels, pair, self.options));
        // Most blocks then have nothing more to tell, and are never widened in memory.
        let looks_at_values = self.ranking.is_some() || self.options.kl_divergence;
        if let Some(summary) = summary.filter(|it| !looks_at_values && it.errors.max_abs <= self.max_abs) {
            self.ordinary = self.ordinary.join(&summary);
            return;
        }
        block.load(self.kernels);
        if let Some(ranking) = &mut self.ranking {
            block.pairs().for_each(|(reference, target)| ranking.add(reference, target));
        }
        if self.options.kl_divergence {
            self.ranges.add(&block);
        }
        let (differences, exact_largest) = block.integer_differences();
        self.integer_differences += differences;
        if let Some((index, size)) = exact_largest {
            self.note_difference(size, || Some(place(&block, index)));
        }
        let errors = summary
            .map_or_else(|| self.kernels.errors(block.reference, block.target, self.options), |it| it.errors);
        if !errors.sum_abs.is_finite() || errors.magnitudes.iter().any(|&max| max >= self.huge_threshold) {
            return self.add_unusual_block(block);
        }
        self.note_difference(errors.max_abs, || {
            let index = block.pairs().position(|(r, t)| (t - r).abs() == errors.max_abs)?;
            Some(place(&block, index))
        });
        let summary =
            summary.unwrap_or_else(|| Summary::of(self.kernels, block.reference, block.target, errors));
        self.ordinary = self.ordinary.join(&summary);
    }

    /// Moves the ordinary pairs to the front of the block and the huge ones out, and sums each kind.
    #[inline(never)]
    fn add_unusual_block(&mut self, block: Block) {
        let (mut huge_reference, mut huge_target) = ([0.0; BLOCK], [0.0; BLOCK]);
        let (mut ordinary, mut huge) = (0, 0);
        for index in 0..block.reference.len() {
            let here = place(&block, index);
            let (r, t) = here.values;
            if r.abs() < self.huge_threshold && t.abs() < self.huge_threshold {
                (block.reference[ordinary], block.target[ordinary]) = (r, t);
                ordinary += 1;
            } else if r.is_finite() && t.is_finite() {
                (huge_reference[huge], huge_target[huge]) = (r, t);
                huge += 1;
                self.huge_mismatches += u64::from(!huge_pair_matches(r, t));
            } else {
                self.add_nonfinite(here);
                continue;
            }
            self.note_difference((t - r).abs(), || Some(here));
        }
        for (summary, reference, target) in [
            (&mut self.ordinary, &block.reference[..ordinary], &block.target[..ordinary]),
            (&mut self.huge, &huge_reference[..huge], &huge_target[..huge]),
        ] {
            if !reference.is_empty() {
                let errors = self.kernels.errors(reference, target, self.options);
                *summary = summary.join(&Summary::of(self.kernels, reference, target, errors));
            }
        }
    }

    fn add_nonfinite(&mut self, place: Place) {
        let (reference, target) = place.values;
        for (side, value) in [reference, target].into_iter().enumerate() {
            self.nan[side] += u64::from(value.is_nan());
            self.inf[side] += u64::from(value.is_infinite());
        }
        if nonfinite_pair_matches(reference, target) {
            self.nonfinite_matches += 1;
        } else {
            self.nonfinite_mismatches += 1;
            self.first_nonfinite_mismatch.get_or_insert(place);
        }
    }

    fn note_difference(&mut self, size: f64, find: impl FnOnce() -> Option<Place>) {
        if size > self.max_abs {
            (self.max_abs, self.max_abs_place) = (size, find());
        }
    }

    /// Takes in a pass over the elements that follow.
    pub fn append(&mut self, later: &Self) {
        self.elements += later.elements;
        self.ranges.append(&later.ranges);
        self.ordinary = self.ordinary.join(&later.ordinary);
        self.huge = self.huge.join(&later.huge);
        self.huge_mismatches += later.huge_mismatches;
        for side in 0..2 {
            self.nan[side] += later.nan[side];
            self.inf[side] += later.inf[side];
        }
        self.nonfinite_matches += later.nonfinite_matches;
        self.nonfinite_mismatches += later.nonfinite_mismatches;
        self.integer_differences += later.integer_differences;
        self.first_nonfinite_mismatch = self.first_nonfinite_mismatch.or(later.first_nonfinite_mismatch);
        self.note_difference(later.max_abs, || later.max_abs_place);
        if let (Some(ranking), Some(later)) = (&mut self.ranking, &later.ranking) {
            ranking.append(later);
        }
    }

    /// Known only if the options ask for the KL divergence.
    pub fn ranges(&self) -> &Ranges {
        &self.ranges
    }

    /// Everything but the KL divergence.
    pub fn metrics(&self) -> Metrics {
        let all = self.ordinary.join(&self.huge);
        let (errors, root_count) = (&all.errors, all.count.sqrt());
        let rmse = relative(all.error_norm, root_count);
        let worst = self.first_nonfinite_mismatch.or(self.max_abs_place);
        Metrics {
            elements: self.elements,
            mse: rmse * rmse,
            rmse,
            mae: relative(errors.sum_abs, all.count),
            mape: 100.0 * relative(errors.sum_rel_of_nonzero, errors.nonzero as f64),
            r2: all.r2(),
            cosine: all.cosine(),
            rel_l2: all.rel_l2(),
            max_abs: self.max_abs,
            max_rel: errors.max_rel,
            mean_rel: relative(errors.sum_rel, all.count),
            accumulated_rel: errors.sum_rel,
            reference_mean: all.reference.mean,
            reference_std: relative(all.reference.spread, root_count),
            target_mean: all.target.mean,
            target_std: relative(all.target.spread, root_count),
            reference_max_abs: errors.magnitudes[0],
            kl_divergence: None,
            outside_tolerance: errors.outside + self.nonfinite_mismatches,
            reference_nan: self.nan[0],
            target_nan: self.nan[1],
            reference_inf: self.inf[0],
            target_inf: self.inf[1],
            nonfinite_matches: self.nonfinite_matches,
            nonfinite_mismatches: self.nonfinite_mismatches,
            integer_differences: self.integer_differences,
            worst_index: worst.map(|place| place.index as u64),
            worst_values: worst.map(|place| place.values),
            is_integer: self.is_integer,
            top1_agreement: self.ranking.as_ref().map(Ranking::top1_agreement),
            top5_agreement: self.ranking.as_ref().map(Ranking::top5_agreement),
            huge: HugeValues {
                count: self.huge.count as u64,
                mismatches: self.huge_mismatches,
                ordinary_cosine: self.ordinary.cosine(),
                ordinary_rel_l2: self.ordinary.rel_l2(),
                ordinary_max_abs: if self.huge.count == 0.0 {
                    self.max_abs
                } else {
                    self.ordinary.errors.max_abs
                },
                ordinary_reference_max_abs: self.ordinary.errors.magnitudes[0],
            },
        }
    }
}

fn place(block: &Block, index: usize) -> Place {
    Place { index: block.first + index, values: (block.reference[index], block.target[index]) }
}
