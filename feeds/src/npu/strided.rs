//! Copying between two strided views of the same elements, in tiles that stay in the cache.

use std::cmp::Reverse;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use wide::i16x8;

/// A length, and the strides along it in the source and the target, in elements.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub len: usize,
    pub from: usize,
    pub to: usize,
}

const SINGLE: Axis = Axis { len: 1, from: 0, to: 0 };
/// The side of a tile that is transposed in registers.
const LANES: usize = 8;
/// The elements of a target row that are written before the next row is begun.
const STRIP: usize = 256;

/// A box of elements, as a stack of planes that are each transposed.
#[derive(Debug)]
pub struct Region {
    from: usize,
    to: usize,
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
        let cell = axes.pop_if(|axis| axis.from == 1 && axis.to == 1).map_or(1, |axis| axis.len);
        let columns = axes.pop().unwrap_or(SINGLE);
        axes.sort_by_key(|axis| Reverse(axis.from));
        let rows = axes.pop().unwrap_or(SINGLE);
        Self { from, to, outer: axes, plane: Plane { rows, columns, cell } }
    }

    pub fn copy(&self, element_size: usize, source: &[u8], target: &mut [u8]) {
        let Plane { rows, columns, cell } = self.plane;
        let is_transpose = cell == 1 && rows.from == 1 && columns.to == 1;
        match element_size {
            1 => self.each_plane(source, target, Plane::copy::<u8>),
            2 if is_transpose && rows.len.min(columns.len) >= LANES => {
                self.each_plane(source, target, Plane::transpose_halves);
            }
            2 => self.each_plane(source, target, Plane::copy::<u16>),
            4 => self.each_plane(source, target, Plane::copy::<u32>),
            _ => self.each_plane(source, target, Plane::copy::<u64>),
        }
    }

    fn each_plane<T: Pod>(&self, source: &[u8], target: &mut [u8], copy: impl Fn(Plane, &[T], &mut [T])) {
        fn walk(axes: &[Axis], from: usize, to: usize, visit: &mut impl FnMut(usize, usize)) {
            match axes {
                [] => visit(from, to),
                [axis, inner @ ..] => {
                    (0..axis.len).for_each(|at| walk(inner, from + at * axis.from, to + at * axis.to, visit));
                }
            }
        }
        let (source, target) = (cast_slice(source), cast_slice_mut(target));
        walk(&self.outer, self.from, self.to, &mut |from, to| {
            copy(self.plane, &source[from..], &mut target[to..]);
        });
    }
}

impl Plane {
    fn copy<T: Pod>(self, source: &[T], target: &mut [T]) {
        // A length that the compiler knows turns a call of memcpy into a few moves.
        match self.cell {
            1 => self.copy_cells(1, STRIP, source, target),
            16 => self.copy_cells(16, 8, source, target),
            32 => self.copy_cells(32, 8, source, target),
            cell => self.copy_cells(cell, 8, source, target),
        }
    }

    #[inline(always)]
    fn copy_cells<T: Pod>(self, cell: usize, strip: usize, source: &[T], target: &mut [T]) {
        let Self { rows, columns, .. } = self;
        for first in (0..columns.len).step_by(strip) {
            for row in 0..rows.len {
                for column in first..columns.len.min(first + strip) {
                    let from = row * rows.from + column * columns.from;
                    let to = row * rows.to + column * columns.to;
                    target[to..][..cell].copy_from_slice(&source[from..][..cell]);
                }
            }
        }
    }

    /// For 16-bit elements, and at least one tile each way. The last tile overlaps the one before it.
    fn transpose_halves(self, source: &[i16], target: &mut [i16]) {
        let Self { rows, columns, .. } = self;
        for first in (0..columns.len).step_by(STRIP) {
            for row in (0..rows.len).step_by(LANES).map(|row| row.min(rows.len - LANES)) {
                for column in (first..columns.len.min(first + STRIP)).step_by(LANES) {
                    let column = column.min(columns.len - LANES);
                    let source = &source[row + column * columns.from..];
                    transpose_tile(source, columns.from, &mut target[row * rows.to + column..], rows.to);
                }
            }
        }
    }
}

#[inline(always)]
fn transpose_tile(source: &[i16], source_stride: usize, target: &mut [i16], target_stride: usize) {
    let mut tile = [i16x8::ZERO; LANES];
    for (at, line) in tile.iter_mut().enumerate() {
        let from = at * source_stride;
        *line = bytemuck::pod_read_unaligned(cast_slice(&source[from..from + LANES]));
    }
    for (at, line) in i16x8::transpose(tile).into_iter().enumerate() {
        let to = at * target_stride;
        target[to..to + LANES].copy_from_slice(&line.to_array());
    }
}
