//! The inner loops, written once and compiled for every instruction set.

use std::sync::LazyLock;

use accelrig_feeds::{DType, Element, f16};
use bytemuck::{Pod, cast_slice};
use half::slice::HalfFloatSliceExt;
use pulp::{Arch, Scalar, Simd, WithSimd};

use super::Options;
use super::block::{Elements, huge_pair_matches, nonfinite_pair_matches};

/// Calls `$kernel` on the whole vectors of two slices and on the elements left over, and joins the results.
macro_rules! over_lanes {
    ($simd:expr, $kernel:ident($reference:expr, $target:expr $(, $extra:expr)*), $join:expr) => {
        Simd::vectorize(
            $simd,
            #[inline(always)]
            || {
                let (reference, reference_rest) = S::as_simd_f64s($reference);
                let (target, target_rest) = S::as_simd_f64s($target);
                let whole = $kernel($simd, reference, target $(, $extra)*);
                if reference_rest.is_empty() {
                    return whole;
                }
                $join(whole, $kernel(Scalar::new(), reference_rest, target_rest $(, $extra)*))
            },
        )
    };
}

/// What can be summed without squaring. After a NaN or an infinity `sum_abs` is not finite, and the
/// rest means nothing.
#[derive(Clone, Copy)]
pub struct Errors {
    pub sum_abs: f64,
    pub max_abs: f64,
    /// Where the reference is beyond machine epsilon, as msprobe has it.
    pub sum_rel: f64,
    pub max_rel: f64,
    pub sum_rel_of_nonzero: f64,
    pub nonzero: f64,
    pub outside: f64,
    /// Of the reference and of the target.
    pub lowest: [f64; 2],
    pub highest: [f64; 2],
}

impl Default for Errors {
    fn default() -> Self {
        Self {
            sum_abs: 0.0,
            max_abs: 0.0,
            sum_rel: 0.0,
            max_rel: 0.0,
            sum_rel_of_nonzero: 0.0,
            nonzero: 0.0,
            outside: 0.0,
            lowest: [f64::INFINITY; 2],
            highest: [f64::NEG_INFINITY; 2],
        }
    }
}

impl Errors {
    pub fn join(self, other: Self) -> Self {
        Self {
            sum_abs: self.sum_abs + other.sum_abs,
            max_abs: self.max_abs.max(other.max_abs),
            sum_rel: self.sum_rel + other.sum_rel,
            max_rel: self.max_rel.max(other.max_rel),
            sum_rel_of_nonzero: self.sum_rel_of_nonzero + other.sum_rel_of_nonzero,
            nonzero: self.nonzero + other.nonzero,
            outside: self.outside + other.outside,
            lowest: [0, 1].map(|side| self.lowest[side].min(other.lowest[side])),
            highest: [0, 1].map(|side| self.highest[side].max(other.highest[side])),
        }
    }

    /// The largest magnitude of the reference and of the target.
    pub fn magnitudes(&self) -> [f64; 2] {
        [0, 1].map(|side| self.highest[side].max(-self.lowest[side]).max(0.0))
    }
}

/// Sums of products of reference (r), target (t) and t - r (d), and the largest magnitudes.
#[derive(Clone, Copy, Default)]
pub struct Products {
    pub rr: f64,
    pub tt: f64,
    pub dd: f64,
    pub rt: f64,
    pub rd: f64,
    pub max_r: f64,
    pub max_t: f64,
    pub max_d: f64,
}

impl Products {
    pub fn join(self, other: Self) -> Self {
        Self {
            rr: self.rr + other.rr,
            tt: self.tt + other.tt,
            dd: self.dd + other.dd,
            rt: self.rt + other.rt,
            rd: self.rd + other.rd,
            max_r: self.max_r.max(other.max_r),
            max_t: self.max_t.max(other.max_t),
            max_d: self.max_d.max(other.max_d),
        }
    }
}

/// Slices given together have one length.
pub trait Kernels: Send + Sync {
    fn widen(&self, elements: Elements, out: &mut [f64]);

    fn errors(&self, reference: &[f64], target: &[f64], options: &Options) -> Errors;

    /// With reference, target and difference multiplied by `scales`: the sums of each side's distance
    /// from its first element and of its square, then of the sides' product and the squared difference.
    fn moments(&self, reference: &[f64], target: &[f64], scales: [f64; 3]) -> [f64; 6];

    fn products(&self, reference: &[f64], target: &[f64]) -> Products;

    /// The sums of the squared reference and of the squared difference.
    fn squares(&self, reference: &[f64], target: &[f64]) -> [f64; 2];

    /// Adds the same two squares to `sums`, element by element.
    fn add_squares(&self, reference: &[f64], target: &[f64], sums: [&mut [f64]; 2]);

    /// Zeroes every pair that is huge or not finite. Counts those pairs, the huge mismatches and the
    /// non-finite mismatches.
    fn keep_ordinary(&self, reference: &mut [f64], target: &mut [f64], huge: f64) -> [u64; 3];
}

/// The kernels for the widest vectors that this processor has.
pub fn fastest() -> &'static dyn Kernels {
    struct Choose;
    impl WithSimd for Choose {
        type Output = Box<dyn Kernels>;

        fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
            Box::new(simd)
        }
    }
    static FASTEST: LazyLock<Box<dyn Kernels>> = LazyLock::new(|| Arch::new().dispatch(Choose));
    FASTEST.as_ref()
}

// Only code inlined into `vectorize` is compiled for the chosen instruction set, hence `inline(always)`.
impl<S: Simd> Kernels for S {
    fn widen(&self, elements: Elements, out: &mut [f64]) {
        let bytes = elements.bytes;
        Simd::vectorize(
            *self,
            #[inline(always)]
            || match elements.dtype {
                DType::Bool => convert(bytes, out, |byte: u8| f64::from(byte != 0)),
                DType::U8 => convert(bytes, out, u8::to_f64),
                DType::U16 => convert(bytes, out, u16::to_f64),
                DType::U32 => convert(bytes, out, u32::to_f64),
                DType::U64 => convert(bytes, out, u64::to_f64),
                DType::I8 => convert(bytes, out, i8::to_f64),
                DType::I16 => convert(bytes, out, i16::to_f64),
                DType::I32 => convert(bytes, out, i32::to_f64),
                DType::I64 => convert(bytes, out, i64::to_f64),
                DType::F16 => cast_slice::<u8, f16>(bytes).convert_to_f64_slice(out),
                DType::BF16 => convert(bytes, out, |bits: u16| f32::from_bits(u32::from(bits) << 16).into()),
                DType::F32 => convert(bytes, out, f32::to_f64),
                DType::F64 => out.copy_from_slice(cast_slice(bytes)),
                other => unreachable!("a test widens every type, and {other} is not one"),
            },
        );
    }

    fn errors(&self, reference: &[f64], target: &[f64], options: &Options) -> Errors {
        over_lanes!(*self, errors(reference, target, options), Errors::join)
    }

    fn moments(&self, reference: &[f64], target: &[f64], scales: [f64; 3]) -> [f64; 6] {
        let origins = [reference[0] * scales[0], target[0] * scales[1]];
        over_lanes!(*self, moments(reference, target, scales, origins), add)
    }

    fn products(&self, reference: &[f64], target: &[f64]) -> Products {
        over_lanes!(*self, products(reference, target), Products::join)
    }

    fn squares(&self, reference: &[f64], target: &[f64]) -> [f64; 2] {
        over_lanes!(*self, squares(reference, target), add)
    }

    fn add_squares(&self, reference: &[f64], target: &[f64], [rr, dd]: [&mut [f64]; 2]) {
        Simd::vectorize(
            *self,
            #[inline(always)]
            || {
                for ((r, t), (rr, dd)) in reference.iter().zip(target).zip(rr.iter_mut().zip(dd)) {
                    *rr += r * r;
                    *dd += (t - r) * (t - r);
                }
            },
        );
    }

    fn keep_ordinary(&self, reference: &mut [f64], target: &mut [f64], huge: f64) -> [u64; 3] {
        Simd::vectorize(
            *self,
            #[inline(always)]
            || {
                let (mut removed, mut huge_mismatches, mut nonfinite_mismatches) = (0, 0, 0);
                // No branches, so that the compiler vectorises it: padded tensors come here for most blocks.
                for (r, t) in reference.iter_mut().zip(target) {
                    let ordinary = (r.abs() < huge) & (t.abs() < huge);
                    let finite = r.is_finite() & t.is_finite();
                    removed += u64::from(!ordinary);
                    huge_mismatches += u64::from(finite & !ordinary & !huge_pair_matches(*r, *t));
                    nonfinite_mismatches += u64::from(!finite & !nonfinite_pair_matches(*r, *t));
                    *r = if ordinary { *r } else { 0.0 };
                    *t = if ordinary { *t } else { 0.0 };
                }
                [removed, huge_mismatches, nonfinite_mismatches]
            },
        )
    }
}

#[inline(always)]
fn add<const N: usize>(left: [f64; N], right: [f64; N]) -> [f64; N] {
    std::array::from_fn(|index| left[index] + right[index])
}

#[inline(always)]
fn convert<T: Pod>(bytes: &[u8], out: &mut [f64], widen: impl Fn(T) -> f64) {
    for (out, &value) in out.iter_mut().zip(cast_slice(bytes)) {
        *out = widen(value);
    }
}

#[inline(always)]
fn errors<S: Simd>(s: S, reference: &[S::f64s], target: &[S::f64s], options: &Options) -> Errors {
    let (zero, one, epsilon) = (s.splat_f64s(0.0), s.splat_f64s(1.0), s.splat_f64s(f64::EPSILON));
    let (atol, rtol) = (s.splat_f64s(options.atol), s.splat_f64s(options.rtol));
    let [mut sum_abs, mut max_abs, mut sum_rel, mut max_rel] = [zero; 4];
    let [mut sum_rel_of_nonzero, mut nonzero, mut outside] = [zero; 3];
    let mut lowest = [s.splat_f64s(f64::INFINITY); 2];
    let mut highest = [s.splat_f64s(f64::NEG_INFINITY); 2];
    for (&r, &t) in reference.iter().zip(target) {
        let (size, error) = (s.abs_f64s(r), s.abs_f64s(s.sub_f64s(t, r)));
        sum_abs = s.add_f64s(sum_abs, error);
        max_abs = s.max_f64s(max_abs, error);
        let is_outside = s.less_than_f64s(s.mul_add_e_f64s(rtol, size, atol), error);
        outside = s.add_f64s(outside, s.select_f64s(is_outside, one, zero));
        let (ratio, is_nonzero) = (s.div_f64s(error, size), s.less_than_f64s(zero, size));
        nonzero = s.add_f64s(nonzero, s.select_f64s(is_nonzero, one, zero));
        sum_rel_of_nonzero = s.add_f64s(sum_rel_of_nonzero, s.select_f64s(is_nonzero, ratio, zero));
        let rel = s.select_f64s(s.less_than_f64s(epsilon, size), ratio, zero);
        sum_rel = s.add_f64s(sum_rel, rel);
        max_rel = s.max_f64s(max_rel, rel);
        lowest = [s.min_f64s(lowest[0], r), s.min_f64s(lowest[1], t)];
        highest = [s.max_f64s(highest[0], r), s.max_f64s(highest[1], t)];
    }
    Errors {
        sum_abs: s.reduce_sum_f64s(sum_abs),
        max_abs: s.reduce_max_f64s(max_abs),
        sum_rel: s.reduce_sum_f64s(sum_rel),
        max_rel: s.reduce_max_f64s(max_rel),
        sum_rel_of_nonzero: s.reduce_sum_f64s(sum_rel_of_nonzero),
        nonzero: s.reduce_sum_f64s(nonzero),
        outside: s.reduce_sum_f64s(outside),
        lowest: [s.reduce_min_f64s(lowest[0]), s.reduce_min_f64s(lowest[1])],
        highest: [s.reduce_max_f64s(highest[0]), s.reduce_max_f64s(highest[1])],
    }
}

#[inline(always)]
fn moments<S: Simd>(
    s: S,
    reference: &[S::f64s],
    target: &[S::f64s],
    scales: [f64; 3],
    origins: [f64; 2],
) -> [f64; 6] {
    let scales = [s.splat_f64s(scales[0]), s.splat_f64s(scales[1]), s.splat_f64s(scales[2])];
    let origins = [s.splat_f64s(origins[0]), s.splat_f64s(origins[1])];
    let [mut sum_r, mut rr, mut sum_t, mut tt, mut rt, mut dd] = [s.splat_f64s(0.0); 6];
    for (&r, &t) in reference.iter().zip(target) {
        let d = s.mul_f64s(s.sub_f64s(t, r), scales[2]);
        let (r, t) = (s.mul_f64s(r, scales[0]), s.mul_f64s(t, scales[1]));
        dd = s.mul_add_e_f64s(d, d, dd);
        rt = s.mul_add_e_f64s(r, t, rt);
        let (r, t) = (s.sub_f64s(r, origins[0]), s.sub_f64s(t, origins[1]));
        sum_r = s.add_f64s(sum_r, r);
        sum_t = s.add_f64s(sum_t, t);
        rr = s.mul_add_e_f64s(r, r, rr);
        tt = s.mul_add_e_f64s(t, t, tt);
    }
    [
        s.reduce_sum_f64s(sum_r),
        s.reduce_sum_f64s(rr),
        s.reduce_sum_f64s(sum_t),
        s.reduce_sum_f64s(tt),
        s.reduce_sum_f64s(rt),
        s.reduce_sum_f64s(dd),
    ]
}

#[inline(always)]
fn products<S: Simd>(s: S, reference: &[S::f64s], target: &[S::f64s]) -> Products {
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
fn squares<S: Simd>(s: S, reference: &[S::f64s], target: &[S::f64s]) -> [f64; 2] {
    let [mut rr, mut dd] = [s.splat_f64s(0.0); 2];
    for (&r, &t) in reference.iter().zip(target) {
        let d = s.sub_f64s(t, r);
        rr = s.mul_add_e_f64s(r, r, rr);
        dd = s.mul_add_e_f64s(d, d, dd);
    }
    [s.reduce_sum_f64s(rr), s.reduce_sum_f64s(dd)]
}
