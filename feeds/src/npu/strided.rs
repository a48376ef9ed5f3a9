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
const STRIP: usize = 64;
/// The rows of a plane that are finished before the next ones are begun.
const ROW_BAND: usize = 16;
/// The same for the planes of a stack.
const PLANE_BAND: usize = 8;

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
            2 if is_transpose && (rows.len, rows.to, columns.len) == (16, 9, 9) => {
                self.each_plane(source, target, Plane::transpose_window);
            }
            2 if is_transpose && columns.len >= LANES => {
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
        // The innermost axis goes in bands, so that few places in the target are written at a time.
        let (inner, outer) = self.outer.split_last().unwrap_or((&SINGLE, &[]));
        for first in (0..inner.len).step_by(PLANE_BAND) {
            walk(outer, self.from, self.to, &mut |from, to| {
                for at in first..inner.len.min(first + PLANE_BAND) {
                    copy(self.plane, &source[from + at * inner.from..], &mut target[to + at * inner.to..]);
                }
            });
        }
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

    /// A block of 16 channels of a 3x3 filter. So small a plane needs sizes that the compiler knows.
    #[inline(always)]
    fn transpose_window(self, source: &[i16], target: &mut [i16]) {
        let lines = load_pairs::<9>(source, self.columns.from);
        let (filters, _) = target[..16 * 9].as_chunks_mut::<9>();
        for half in 0..2 {
            let tile = i16x8::transpose(std::array::from_fn(|at| lines[at][half]));
            let last = lines[8][half].to_array();
            for at in 0..LANES {
                let filter = &mut filters[half * LANES + at];
                filter[..LANES].copy_from_slice(&tile[at].to_array());
                filter[LANES] = last[at];
            }
        }
    }

    /// For 16-bit elements, and at least a tile's width of columns.
    #[inline(always)]
    fn transpose_halves(self, source: &[i16], target: &mut [i16]) {
        let Self { rows, columns, .. } = self;
        // A tile reads whole lines even for its last few rows, so it must end before the source does.
        let reach = rows.len.next_multiple_of(LANES);
        let mut tiled = columns.len / LANES * LANES;
        while tiled > 0 && (tiled - 1) * columns.from + reach > source.len() {
            tiled -= LANES;
        }
        let mut first = 0;
        while first < tiled {
            let end = tiled.min(first + STRIP);
            let paired = rows.len / (2 * LANES);
            for row in (0..paired).map(|pair| pair * 2 * LANES) {
                for column in (first / LANES..end / LANES).map(|tile| tile * LANES) {
                    let lines = load_pairs::<LANES>(&source[row + column * columns.from..], columns.from);
                    for half in 0..2 {
                        let tile = i16x8::transpose(std::array::from_fn(|at| lines[at][half]));
                        store(&tile, &mut target[(row + half * LANES) * rows.to + column..], rows.to);
                    }
                }
            }
            for row in (2 * paired..reach / LANES).map(|tile| tile * LANES) {
                for column in (first / LANES..end / LANES).map(|tile| tile * LANES) {
                    let source = &source[row + column * columns.from..];
                    let target = &mut target[row * rows.to + column..];
                    match rows.len - row {
                        LANES.. => transpose_tile(source, columns.from, target, rows.to, LANES),
                        3 => transpose_tile(source, columns.from, target, rows.to, 3),
                        left => transpose_tile(source, columns.from, target, rows.to, left),
                    }
                }
            }
            first = end;
        }
        for column in tiled..columns.len {
            let line = &source[column * columns.from..][..rows.len];
            line.iter().enumerate().for_each(|(row, &value)| target[row * rows.to + column] = value);
        }
    }
}

/// Writes the first `kept` lines. Where that is a constant, as for RGB, the other lines' shuffles are dropped.
#[inline(always)]
fn transpose_tile(source: &[i16], from_stride: usize, target: &mut [i16], to_stride: usize, kept: usize) {
    let mut tile = [i16x8::ZERO; LANES];
    for (at, line) in tile.iter_mut().enumerate() {
        let from = at * from_stride;
        *line = bytemuck::pod_read_unaligned(cast_slice(&source[from..from + LANES]));
    }
    store(&i16x8::transpose(tile)[..kept], target, to_stride);
}

/// The lines of two tiles that lie side by side.
#[inline(always)]
fn load_pairs<const LINES: usize>(source: &[i16], stride: usize) -> [[i16x8; 2]; LINES] {
    let mut lines = [[i16x8::ZERO; 2]; LINES];
    for (at, line) in lines.iter_mut().enumerate() {
        let from = at * stride;
        *line = bytemuck::pod_read_unaligned(cast_slice(&source[from..from + 2 * LANES]));
    }
    lines
}

#[inline(always)]
fn store(lines: &[i16x8], target: &mut [i16], stride: usize) {
    for (at, line) in lines.iter().enumerate() {
        let to = at * stride;
        target[to..to + LANES].copy_from_slice(&line.to_array());
    }
}
