//! Work on blocks of float64, written once and compiled for every instruction set.

use std::sync::LazyLock;

use accelrig_feeds::{DType, Element, f16};
use bytemuck::{Pod, cast_slice};
use half::slice::HalfFloatSliceExt;
use pulp::{Arch, Scalar, Simd, WithSimd};

use super::Options;
use super::elements::{Elements, huge_pair_matches, huge_threshold, nonfinite_pair_matches};
use super::loops::{count_above, errors, errors_and_moments, extents, moments, products, squares};
use super::sums::{Errors, Products};

/// Calls `$kernel` on the whole vectors of two slices and on the elements left over, and joins the results.
macro_rules! over_lanes {
    ($simd:expr, $kernel:expr, ($reference:expr, $target:expr $(, $extra:expr)*), $join:expr) => {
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

/// Slices given together have one length.
pub trait Kernels: Send + Sync {
    fn widen(&self, elements: Elements, out: &mut [f64]);

    fn errors(&self, reference: &[f64], target: &[f64], options: &Options) -> Errors;

    /// With reference, target and difference multiplied by `scales`: the sums of each side's distance
    /// from its first element and of its square, then of the sides' product and the squared difference.
    fn moments(&self, reference: &[f64], target: &[f64], scales: [f64; 3]) -> [f64; 6];

    /// `errors` and unscaled `moments` straight from float32. `None` if a value is huge or not finite, or a
    /// reference is tiny.
    fn errors_and_moments(&self, pair: [&[f32]; 2], options: &Options) -> Option<(Errors, [f64; 6])>;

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
                narrow => convert(bytes, out, |code: u8| narrow.narrow_value(code)),
            },
        );
    }

    fn errors(&self, reference: &[f64], target: &[f64], options: &Options) -> Errors {
        over_lanes!(*self, errors, (reference, target, options), Errors::join)
    }

    fn moments(&self, reference: &[f64], target: &[f64], scales: [f64; 3]) -> [f64; 6] {
        let origins = [reference[0] * scales[0], target[0] * scales[1]];
        if scales == [1.0; 3] {
            over_lanes!(*self, moments::<_, false>, (reference, target, scales, origins), add)
        } else {
            over_lanes!(*self, moments::<_, true>, (reference, target, scales, origins), add)
        }
    }

    fn errors_and_moments(&self, pair: [&[f32]; 2], options: &Options) -> Option<(Errors, [f64; 6])> {
        let origins = pair.map(|side| f64::from(side[0]));
        let rest = pair.map(|side| &side[side.len() / S::F64_LANES * S::F64_LANES..]);
        Simd::vectorize(
            *self,
            #[inline(always)]
            || {
                let ((largest, smallest), tiny) = (extents(pair), f64::EPSILON as f32);
                let (magnitudes, huge) = (largest.map(f64::from), huge_threshold([DType::F32; 2]));
                if !magnitudes.iter().all(|&it| it < huge) {
                    return None;
                }
                let (whole, nonzero) = if smallest > tiny {
                    (errors_and_moments::<_, true>(*self, pair, origins, options), pair[0].len() as u32)
                } else {
                    let nonzero = count_above(pair[0], 0.0);
                    if count_above(pair[0], tiny) < nonzero {
                        return None;
                    }
                    (errors_and_moments::<_, false>(*self, pair, origins, options), nonzero)
                };
                let rest = errors_and_moments::<_, false>(Scalar::new(), rest, origins, options);
                let errors = Errors { magnitudes, nonzero: nonzero.into(), ..whole.0.join(rest.0) };
                Some((errors, add(whole.1, rest.1)))
            },
        )
    }

    fn products(&self, reference: &[f64], target: &[f64]) -> Products {
        over_lanes!(*self, products, (reference, target), Products::join)
    }

    fn squares(&self, reference: &[f64], target: &[f64]) -> [f64; 2] {
        over_lanes!(*self, squares, (reference, target), add)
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
