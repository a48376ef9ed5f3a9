//! Copying between two strided views of the same elements, in tiles that stay in the cache.

use std::cmp::Reverse;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::axis::Axis;
use super::shuffles::{Portable, Shuffles};
use super::tiles::{self, MAX_STRIDE, TILE_SIDE};

const SINGLE: Axis = Axis { len: 1, from: 0, to: 0 };
/// The part of the target that stays in the second-level cache between being cleared and being filled.
const SLAB_BYTES: usize = 256 << 10;
/// A slab is larger where the source would otherwise be read in shorter runs than this.
const RUN_BYTES: usize = 512;
/// The rows of a plane that are finished before the next ones are begun.
const ROW_BAND: usize = 16;

/// A box of elements.
#[derive(Debug)]
pub struct Region {
    from: usize,
    to: usize,
    /// By falling stride in the target.
    axes: Vec<Axis>,
}

/// A part of a region, as a stack of planes that are each transposed.
pub struct Slab {
    from: usize,
    to: usize,
    /// Where it ends in the target.
    pub end: usize,
    outer: Vec<Axis>,
    plane: Plane,
}

#[derive(Clone, Copy, Debug)]
struct Plane {
    /// The axis of the shortest stride in the source.
    rows: Axis,
    /// The axis of the shortest stride in the target.
    columns: Axis,
    /// The elements that are neighbours on both sides, and so move as one.
    cell: usize,
}

impl Region {
    pub fn new(from: usize, to: usize, mut axes: Vec<Axis>) -> Self {
        axes.retain(|axis| axis.len != 1);
        axes.sort_by_key(|axis| axis.to);
        axes.dedup_by(|outer, inner| {
            let continues = outer.from == inner.from * inner.len && outer.to == inner.to * inner.len;
            inner.len *= if continues { outer.len } else { 1 };
            continues
        });
        axes.reverse();
        Self { from, to, axes }
    }

    /// Cuts the region into parts, in the target's order.
    pub fn slabs(&self, element_size: usize) -> Vec<Slab> {
        let Some((&outer, inner)) = self.axes.split_first() else {
            return vec![Slab::new(self.from, self.to, Vec::new())];
        };
        let fewest = (RUN_BYTES / element_size).div_ceil(outer.from);
        let step = (SLAB_BYTES / element_size / outer.to).max(1).next_multiple_of(fewest);
        let cut = |first: usize| {
            let (from, to) = (self.from + first * outer.from, self.to + first * outer.to);
            match step.min(outer.len - first) {
                1 => Self { from, to, axes: inner.to_vec() }.slabs(element_size),
                len => vec![Slab::new(from, to, [&[Axis { len, ..outer }], inner].concat())],
            }
        };
        (0..outer.len).step_by(step).flat_map(cut).collect()
    }
}

impl Slab {
    fn new(from: usize, to: usize, mut axes: Vec<Axis>) -> Self {
        let end = to + 1 + axes.iter().map(|axis| (axis.len - 1) * axis.to).sum::<usize>();
        let cell = axes.pop_if(|axis| axis.from == 1 && axis.to == 1).map_or(1, |axis| axis.len);
        let columns = axes.pop().unwrap_or(SINGLE);
        axes.sort_by_key(|axis| Reverse(axis.from));
        let rows = axes.pop().unwrap_or(SINGLE);
        Self { from, to, end, outer: axes, plane: Plane { rows, columns, cell } }
    }

    pub fn copy(&self, element_size: usize, source: &[u8], target: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = pulp::x86::V3::try_new() {
            return self.copy_with(avx2, element_size, source, target);
        }
        self.copy_with(Portable, element_size, source, target);
    }

    fn copy_with(&self, s: impl Shuffles, element_size: usize, source: &[u8], target: &mut [u8]) {
        let Plane { rows, columns, cell } = self.plane;
        let is_transpose =
            cell == 1 && rows.from == 1 && columns.to == 1 && columns.from.max(rows.to) <= MAX_STRIDE;
        macro_rules! each_plane {
            (|$from:ident: $element:ty, $to:ident| $copy:expr) => {
                self.each_plane::<$element>(
                    s,
                    source,
                    target,
                    #[inline(always)]
                    |$from, $to| $copy,
                )
            };
        }
        match element_size {
            1 => each_plane!(|from: u8, to| self.plane.copy(from, to)),
            2 if is_transpose && (rows.len, rows.to, columns.len) == (TILE_SIDE, 9, 9) => {
                each_plane!(|from: i16, to| tiles::transpose_window(s, columns.from, from, to));
            }
            2 if is_transpose && (rows.len, columns.from) == (3, 3) => {
                each_plane!(|from: i16, to| tiles::split_triples(s, rows, columns, from, to));
            }
            2 if is_transpose && columns.len >= TILE_SIDE => {
                each_plane!(|from: i16, to| tiles::transpose(s, rows, columns, from, to));
            }
            2 => each_plane!(|from: i16, to| self.plane.copy(from, to)),
            4 => each_plane!(|from: u32, to| self.plane.copy(from, to)),
            _ => each_plane!(|from: u64, to| self.plane.copy(from, to)),
        }
    }

    fn each_plane<T: Pod>(
        &self,
        s: impl Shuffles,
        source: &[u8],
        target: &mut [u8],
        copy: impl Fn(&[T], &mut [T]),
    ) {
        fn walk(axes: &[Axis], from: usize, to: usize, visit: &mut impl FnMut(usize, usize)) {
            match axes {
                [] => visit(from, to),
                [axis, inner @ ..] => {
                    (0..axis.len).for_each(|at| walk(inner, from + at * axis.from, to + at * axis.to, visit));
                }
            }
        }
        let (source, target) = (cast_slice(source), cast_slice_mut(target));
        let (inner, outer) = self.outer.split_last().unwrap_or((&SINGLE, &[]));
        walk(outer, self.from, self.to, &mut |from, to| {
            s.run(
                #[inline(always)]
                || {
                    for at in 0..inner.len {
                        copy(&source[from + at * inner.from..], &mut target[to + at * inner.to..]);
                    }
                },
            );
        });
    }
}

impl Plane {
    #[inline(always)]
    fn copy<T: Pod>(self, source: &[T], target: &mut [T]) {
        // A length that the compiler knows turns a call of memcpy into a few moves.
        match self.cell {
            1 => self.copy_cells(1, 64, source, target),
            16 => self.copy_cells(16, 8, source, target),
            32 => self.copy_cells(32, 8, source, target),
            cell => self.copy_cells(cell, 8, source, target),
        }
    }

    /// `strip` is the cells of a target row that are written before the next row is begun.
    #[inline(always)]
    fn copy_cells<T: Pod>(self, cell: usize, strip: usize, source: &[T], target: &mut [T]) {
        let Self { rows, columns, .. } = self;
        for top in (0..rows.len).step_by(ROW_BAND) {
            for first in (0..columns.len).step_by(strip) {
                for row in top..rows.len.min(top + ROW_BAND) {
                    for column in first..columns.len.min(first + strip) {
                        let from = row * rows.from + column * columns.from;
                        let to = row * rows.to + column * columns.to;
                        target[to..][..cell].copy_from_slice(&source[from..][..cell]);
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array;

    use super::*;

    /// Sizes on either side of a tile, a strip and a slab, with this processor's shuffles and the portable ones.
    #[test]
    fn every_order_of_axes_is_that_of_ndarray() {
        for shape in [[2, 37, 3], [9, 5, 16], [3, 17, 33], [2, 275, 7], [3, 301, 290], [1, 50_001, 3]] {
            let source = Array::from_iter((0..shape.iter().product()).map(|at: usize| (at % 65_521) as u16));
            let source = source.into_shape_with_order(shape).unwrap();
            for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
                let view = source.view().permuted_axes(order);
                let axis = |at: usize| Axis {
                    len: view.shape()[at],
                    from: view.strides()[at] as usize,
                    to: view.shape()[at + 1..].iter().product(),
                };
                let (bytes, mut targets) =
                    (cast_slice(source.as_slice().unwrap()), [const { Vec::new() }; 2]);
                for slab in Region::new(0, 0, (0..3).map(axis).collect()).slabs(2) {
                    targets.iter_mut().for_each(|target: &mut Vec<u16>| target.resize(slab.end, 0));
                    slab.copy(2, bytes, cast_slice_mut(&mut targets[0]));
                    slab.copy_with(Portable, 2, bytes, cast_slice_mut(&mut targets[1]));
                }
                assert!(targets.iter().all(|target| target.iter().eq(&view)), "{shape:?} as {order:?}");
            }
        }
    }
}
