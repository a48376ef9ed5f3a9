//! The arithmetic over whole vectors, for any number of runs.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use super::Options;
use super::sums::{Errors, Products};

/// All ones in the runs where `low < high`. Counting and masking with it is cheaper than a blend.
#[inline(always)]
fn is_below<S: Simd>(s: S, low: S::f64s, high: S::f64s) -> S::u64s {
    let mask = s.less_than_f64s(low, high);
    if size_of::<S::m64s>() == size_of::<S::u64s>() {
        bytemuck::cast(mask)
    } else {
        s.select_u64s(mask, s.splat_u64s(u64::MAX), s.splat_u64s(0))
    }
}

#[inline(always)]
fn masked<S: Simd>(s: S, mask: S::u64s, values: S::f64s) -> S::f64s {
    bytemuck::cast(s.and_u64s(mask, bytemuck::cast(values)))
}

#[inline(always)]
fn total<S: Simd>(counts: S::u64s) -> u64 {
    cast_slice::<_, u64>(&[counts]).iter().sum()
}

struct ErrorSums<S: Simd> {
    s: S,
    atol: S::f64s,
    rtol: S::f64s,
    sums: [S::f64s; 4],
    outside: S::u64s,
}

impl<S: Simd> ErrorSums<S> {
    #[inline(always)]
    fn new(s: S, options: &Options) -> Self {
        let (atol, rtol) = (s.splat_f64s(options.atol), s.splat_f64s(options.rtol));
        Self { s, atol, rtol, sums: [s.splat_f64s(0.0); 4], outside: s.splat_u64s(0) }
    }

    /// `size` is the reference's magnitude. Gives the runs that have a relative error, as all do if `SIZEABLE`.
    #[inline(always)]
    fn add<const SIZEABLE: bool>(&mut self, size: S::f64s, d: S::f64s) -> S::u64s {
        let (s, [sum_abs, max_abs, sum_rel, max_rel]) = (self.s, &mut self.sums);
        let error = s.abs_f64s(d);
        *sum_abs = s.add_f64s(*sum_abs, error);
        *max_abs = s.max_f64s(*max_abs, error);
        let tolerance = s.mul_add_e_f64s(self.rtol, size, self.atol);
        self.outside = s.sub_u64s(self.outside, is_below(s, tolerance, error));
        let is_sizeable = is_below(s, s.splat_f64s(f64::EPSILON), size);
        let rel = s.div_f64s(error, size);
        let rel = if SIZEABLE { rel } else { masked(s, is_sizeable, rel) };
        *sum_rel = s.add_f64s(*sum_rel, rel);
        *max_rel = s.max_f64s(*max_rel, rel);
        is_sizeable
    }

    /// Without the magnitudes and the count of references that are not zero.
    #[inline(always)]
    fn totals(self) -> Errors {
        let (s, [sum_abs, max_abs, sum_rel, max_rel]) = (self.s, self.sums);
        let sum_rel = s.reduce_sum_f64s(sum_rel);
        Errors {
            sum_abs: s.reduce_sum_f64s(sum_abs),
            max_abs: s.reduce_max_f64s(max_abs),
            sum_rel,
            max_rel: s.reduce_max_f64s(max_rel),
            sum_rel_of_nonzero: sum_rel,
            outside: total::<S>(self.outside),
            ..Errors::default()
        }
    }
}

#[inline(always)]
pub fn errors<S: Simd>(s: S, reference: &[S::f64s], target: &[S::f64s], options: &Options) -> Errors {
    let (mut sums, mut sizeable) = (ErrorSums::new(s, options), s.splat_u64s(0));
    let [mut max_r, mut max_t] = [s.splat_f64s(0.0); 2];
    for (&r, &t) in reference.iter().zip(target) {
        let size = s.abs_f64s(r);
        max_t = s.max_f64s(max_t, s.abs_f64s(t));
        max_r = s.max_f64s(max_r, size);
        sizeable = s.sub_u64s(sizeable, sums.add::<false>(size, s.sub_f64s(t, r)));
    }
    let magnitudes = [s.reduce_max_f64s(max_r), s.reduce_max_f64s(max_t)];
    let mut errors = Errors { nonzero: total::<S>(sizeable), magnitudes, ..sums.totals() };
    if errors.nonzero < (reference.len() * S::F64_LANES) as u64 {
        add_tiny_references(s, reference, target, &mut errors);
    }
    errors
}

/// MAPE also covers references between zero and machine epsilon.
#[inline(always)]
fn add_tiny_references<S: Simd>(s: S, reference: &[S::f64s], target: &[S::f64s], errors: &mut Errors) {
    let (zero, mut nonzero) = (s.splat_f64s(0.0), s.splat_u64s(0));
    for &r in reference {
        nonzero = s.sub_u64s(nonzero, is_below(s, zero, s.abs_f64s(r)));
    }
    if total::<S>(nonzero) == errors.nonzero {
        return;
    }
    let mut sum = zero;
    for (&r, &t) in reference.iter().zip(target) {
        let rel = s.abs_f64s(s.div_f64s(s.sub_f64s(t, r), r));
        sum = s.add_f64s(sum, masked(s, is_below(s, zero, s.abs_f64s(r)), rel));
    }
    (errors.nonzero, errors.sum_rel_of_nonzero) = (total::<S>(nonzero), s.reduce_sum_f64s(sum));
}

#[inline(always)]
pub fn moments<S: Simd, const SCALED: bool>(
    s: S,
    reference: &[S::f64s],
    target: &[S::f64s],
    scales: [f64; 3],
    origins: [f64; 2],
) -> [f64; 6] {
    let scales = [s.splat_f64s(scales[0]), s.splat_f64s(scales[1]), s.splat_f64s(scales[2])];
    let mut sums = Moments::around(s, origins);
    for (&r, &t) in reference.iter().zip(target) {
        let (mut r, mut t, mut d) = (r, t, s.sub_f64s(t, r));
        if SCALED {
            (r, t, d) = (s.mul_f64s(r, scales[0]), s.mul_f64s(t, scales[1]), s.mul_f64s(d, scales[2]));
        }
        sums.add(r, t, d);
    }
    sums.totals()
}

/// Both in one loop, in which the other sums hide the division. Its sums just fit AVX2's registers.
#[inline(always)]
pub fn errors_and_moments<S: Simd, const SIZEABLE: bool>(
    s: S,
    [reference, target]: [&[f32]; 2],
    origins: [f64; 2],
    options: &Options,
) -> (Errors, [f64; 6]) {
    let (mut errors, mut moments) = (ErrorSums::new(s, options), Moments::around(s, origins));
    for (r, t) in reference.chunks_exact(S::F64_LANES).zip(target.chunks_exact(S::F64_LANES)) {
        let (r, t) = (widened(s, r), widened(s, t));
        let d = s.sub_f64s(t, r);
        // In the other order, the compiler keeps sums on the stack.
        moments.add(r, t, d);
        errors.add::<SIZEABLE>(s.abs_f64s(r), d);
    }
    (errors.totals(), moments.totals())
}

/// The largest magnitude of each side, NaN included, and the reference's smallest. Magnitudes rank as their
/// bits do, and a vector holds twice as many of those as of float64.
#[inline(always)]
pub fn extents([reference, target]: [&[f32]; 2]) -> ([f32; 2], f32) {
    let (mut max_r, mut max_t, mut min_r) = (0, 0, f32::MAX.to_bits());
    for (r, t) in reference.iter().zip(target) {
        let (r, t) = (r.abs().to_bits(), t.abs().to_bits());
        (max_r, max_t, min_r) = (r.max(max_r), t.max(max_t), r.min(min_r));
    }
    ([max_r, max_t].map(f32::from_bits), f32::from_bits(min_r))
}

#[inline(always)]
pub fn count_above(values: &[f32], magnitude: f32) -> u32 {
    values.iter().map(|value| u32::from(value.abs() > magnitude)).sum()
}

#[inline(always)]
fn widened<S: Simd>(s: S, values: &[f32]) -> S::f64s {
    let mut wide = [s.splat_f64s(0.0)];
    for (lane, &value) in cast_slice_mut::<_, f64>(&mut wide).iter_mut().zip(values) {
        *lane = value.into();
    }
    wide[0]
}

struct Moments<S: Simd> {
    s: S,
    origins: [S::f64s; 2],
    sums: [S::f64s; 6],
}

impl<S: Simd> Moments<S> {
    #[inline(always)]
    fn around(s: S, origins: [f64; 2]) -> Self {
        Self {
            s,
            origins: [s.splat_f64s(origins[0]), s.splat_f64s(origins[1])],
            sums: [s.splat_f64s(0.0); 6],
        }
    }

    #[inline(always)]
    fn add(&mut self, r: S::f64s, t: S::f64s, d: S::f64s) {
        let (s, [sum_r, rr, sum_t, tt, rt, dd]) = (self.s, &mut self.sums);
        *dd = s.mul_add_e_f64s(d, d, *dd);
        *rt = s.mul_add_e_f64s(r, t, *rt);
        let (r, t) = (s.sub_f64s(r, self.origins[0]), s.sub_f64s(t, self.origins[1]));
        *sum_r = s.add_f64s(*sum_r, r);
        *sum_t = s.add_f64s(*sum_t, t);
        *rr = s.mul_add_e_f64s(r, r, *rr);
        *tt = s.mul_add_e_f64s(t, t, *tt);
    }

    #[inline(always)]
    fn totals(self) -> [f64; 6] {
        let mut totals = [0.0; 6];
        for (total, sum) in totals.iter_mut().zip(self.sums) {
            *total = self.s.reduce_sum_f64s(sum);
        }
        totals
    }
}

#[inline(always)]
pub fn products<S: Simd>(s: S, reference: &[S::f64s], target: &[S::f64s]) -> Products {
    let [mut rr, mut tt, mut dd, mut rt, mut rd, mut max_r, mut max_t, mut max_d] = [s.splat_f64s(0.0); 8];
    for (&r, &t) in reference.iter().zip(target) {
        let d = s.sub_f64s(t, r);
        rr = s.mul_add_e_f64s(r, r, rr);
        tt = s.mul_add_e_f64s(t, t, tt);
        dd = s.mul_add_e_f64s(d, d, dd);
        rt = s.mul_add_e_f64s(r, t, rt);
        rd = s.mul_add_e_f64s(r, d, rd);
        max_r = s.max_f64s(max_r, s.abs_f64s(r));
        max_t = s.max_f64s(max_t, s.abs_f64s(t));
        max_d = s.max_f64s(max_d, s.abs_f64s(d));
    }
    Products {
        rr: s.reduce_sum_f64s(rr),
        tt: s.reduce_sum_f64s(tt),
        dd: s.reduce_sum_f64s(dd),
        rt: s.reduce_sum_f64s(rt),
        rd: s.reduce_sum_f64s(rd),
        max_r: s.reduce_max_f64s(max_r),
        max_t: s.reduce_max_f64s(max_t),
        max_d: s.reduce_max_f64s(max_d),
    }
}

#[inline(always)]
pub fn squares<S: Simd>(s: S, reference: &[S::f64s], target: &[S::f64s]) -> [f64; 2] {
    let [mut rr, mut dd] = [s.splat_f64s(0.0); 2];
    for (&r, &t) in reference.iter().zip(target) {
        let d = s.sub_f64s(t, r);
        rr = s.mul_add_e_f64s(r, r, rr);
        dd = s.mul_add_e_f64s(d, d, dd);
    }
    [s.reduce_sum_f64s(rr), s.reduce_sum_f64s(dd)]
}
