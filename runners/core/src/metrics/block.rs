//! Walking two tensors in blocks of float64, and the rules for single pairs of elements.

use accelrig_feeds::{DType, Tensor};
use bytemuck::cast_slice;

use super::kernels::Kernels;

/// Both sides of a block stay in the first-level cache while several loops pass over them.
pub const BLOCK: usize = 1536;

/// Clearing a whole block would be most of the cost of comparing a small output.
const SMALL_BLOCK: usize = 64;

/// From here on, a float64 does not hold every integer.
const INEXACT: f64 = (1u64 << 53) as f64;

/// A run of elements, aligned for their type.
#[derive(Clone, Copy)]
pub struct Elements<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
}

impl<'a> Elements<'a> {
    pub fn of(tensor: &'a Tensor) -> Self {
        Self { dtype: tensor.dtype(), bytes: tensor.bytes() }
    }

    fn part(self, first: usize, len: usize) -> Self {
        let size = self.dtype.size();
        Self { dtype: self.dtype, bytes: &self.bytes[first * size..][..len * size] }
    }

    /// What rounding the element at `index` to the float64 `widened` took away.
    fn remainder(self, index: usize, widened: f64) -> f64 {
        match self.dtype {
            DType::I64 => (i128::from(cast_slice::<u8, i64>(self.bytes)[index]) - widened as i128) as f64,
            DType::U64 => (i128::from(cast_slice::<u8, u64>(self.bytes)[index]) - widened as i128) as f64,
            _ => 0.0,
        }
    }
}

pub struct Block<'a> {
    /// The index of the block's first element.
    pub first: usize,
    pub reference: &'a mut [f64],
    pub target: &'a mut [f64],
    sources: [Elements<'a>; 2],
}

impl Block<'_> {
    /// Fills both sides from the tensors, undoing any change to them.
    pub fn load(&mut self, kernels: &dyn Kernels) {
        kernels.widen(self.sources[0], self.reference);
        kernels.widen(self.sources[1], self.target);
    }

    /// Both sides as they are stored, if that is in float32.
    pub fn singles(&self) -> Option<[&[f32]; 2]> {
        let are_singles = self.sources.iter().all(|source| source.dtype == DType::F32);
        are_singles.then(|| self.sources.map(|source| cast_slice(source.bytes)))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (f64, f64)> {
        self.reference.iter().copied().zip(self.target.iter().copied())
    }

    /// If either side holds integers, counts the places whose exact values differ. Also gives the place
    /// and size of the largest finite difference, where float64 may have rounded it away.
    pub fn integer_differences(&self) -> (u64, Option<(usize, f64)>) {
        let [reference, target] = self.sources;
        let are_floats = reference.dtype.is_float() && target.dtype.is_float();
        if are_floats || (reference.dtype == target.dtype && reference.bytes == target.bytes) {
            return (0, None);
        }
        if self.pairs().fold(true, |exact, (r, t)| exact & (r.abs() < INEXACT) & (t.abs() < INEXACT)) {
            return (self.pairs().filter(|(r, t)| r != t).count() as u64, None);
        }
        let (mut count, mut largest) = (0, None);
        for (index, (r, t)) in self.pairs().enumerate() {
            let lost = target.remainder(index, t) - reference.remainder(index, r);
            count += u64::from(r != t || lost != 0.0);
            let size = (t - r + lost).abs();
            if size.is_finite() && size > largest.map_or(0.0, |(_, size)| size) {
                largest = Some((index, size));
            }
        }
        (count, largest)
    }
}

/// The visitor has to load each block before it reads it.
pub fn for_each_block(reference: Elements, target: Elements, mut visit: impl FnMut(Block)) {
    #[repr(align(64))]
    struct Buffers<const N: usize>([[f64; N]; 2]);

    let total = reference.bytes.len() / reference.dtype.size();
    let mut walk = |buffers: &mut [f64]| {
        let (left, right) = buffers.split_at_mut(buffers.len() / 2);
        for first in (0..total).step_by(BLOCK) {
            let len = BLOCK.min(total - first);
            let sources = [reference.part(first, len), target.part(first, len)];
            visit(Block { first, reference: &mut left[..len], target: &mut right[..len], sources });
        }
    };
    if total <= SMALL_BLOCK {
        walk(Buffers([[0.0; SMALL_BLOCK]; 2]).0.as_flattened_mut());
    } else {
        walk(Buffers([[0.0; BLOCK]; 2]).0.as_flattened_mut());
    }
}

/// The magnitude from which a pair counts as huge. It holds for both sides, so that 65400 in float32
/// matches its own rounding to float16.
pub fn huge_threshold(dtypes: [DType; 2]) -> f64 {
    if dtypes.contains(&DType::F16) { 65000.0 } else { 1e30 }
}

#[inline(always)]
pub fn huge_pair_matches(reference: f64, target: f64) -> bool {
    (target - reference).abs() <= 0.01 * reference.abs()
}

#[inline(always)]
pub fn nonfinite_pair_matches(reference: f64, target: f64) -> bool {
    (reference == target) | (reference.is_nan() & target.is_nan())
}

/// A power of two that brings `magnitude` to where its square neither overflows nor underflows.
pub fn safe_scale(magnitude: f64) -> f64 {
    const UP: f64 = f64::from_bits((1023 + 700) << 52);
    match magnitude {
        1e100.. => 1.0 / UP,
        ..1e-100 if magnitude > 0.0 => UP,
        _ => 1.0,
    }
}

/// The size of an error against the size of its reference. No error is 0, even against nothing.
pub fn relative(error: f64, reference: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error / reference }
}
