//! Walking two tensors in blocks of float64.

use accelrig_feeds::DType;
use bytemuck::cast_slice;

use super::elements::Elements;
use super::kernels::Kernels;

/// Both sides of a block stay in the first-level cache while several loops pass over them.
pub const BLOCK: usize = 1536;

/// Clearing a whole block would be most of the cost of comparing a small output.
const SMALL_BLOCK: usize = 64;

/// From here on, a float64 does not hold every integer.
const INEXACT: f64 = (1u64 << 53) as f64;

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
