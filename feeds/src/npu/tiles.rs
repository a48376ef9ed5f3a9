//! Transposing a plane of 16-bit elements, whose rows are neighbours in the source and columns in the target.

use bytemuck::{cast, cast_slice, pod_read_unaligned};
use wide::i16x8;

use super::axis::Axis;
use super::shuffles::{HALF, Line, Shuffles};

/// The side of a tile that is transposed in registers.
pub const TILE_SIDE: usize = 2 * HALF;
/// The elements of a target row that are written before the next rows are begun.
const STRIP: usize = 256;
/// Strides that cannot overflow let the compiler check the bounds of a whole tile at once.
pub const MAX_STRIDE: usize = u32::MAX as usize;

/// From the start of the first line to the end of the last.
#[inline(always)]
fn reach(lines: usize, stride: u32) -> usize {
    (lines - 1) * stride as usize + TILE_SIDE
}

#[inline(always)]
fn load(source: &[i16], line: usize, stride: u32) -> Line {
    pod_read_unaligned(cast_slice(&source[line * stride as usize..][..TILE_SIDE]))
}

#[inline(always)]
fn store(target: &mut [i16], at: usize, line: Line) {
    target[at..][..TILE_SIDE].copy_from_slice(&cast::<_, [i16; TILE_SIDE]>(line));
}

/// For at least a tile's width of columns.
#[inline(always)]
pub fn transpose(s: impl Shuffles, rows: Axis, columns: Axis, source: &[i16], target: &mut [i16]) {
    // A tile reads whole lines even where there are fewer rows, so it must end before the source does.
    let readable = source.len().checked_sub(TILE_SIDE).map_or(0, |last| last / columns.from + 1);
    let tiled = Some(columns.len.min(readable)).filter(|&count| count >= TILE_SIDE).unwrap_or(0);
    for first in (0..tiled).step_by(STRIP) {
        for row in (0..rows.len).step_by(TILE_SIDE) {
            for column in (first..tiled.min(first + STRIP)).step_by(TILE_SIDE) {
                // A last tile overlaps the one before it.
                let (row, column) =
                    (row.min(rows.len.saturating_sub(TILE_SIDE)), column.min(tiled - TILE_SIDE));
                let (source, target) =
                    (&source[row + column * columns.from..], &mut target[row * rows.to + column..]);
                match rows.len {
                    TILE_SIDE.. => {
                        transpose_tile(s, source, columns.from as u32, target, rows.to as u32, TILE_SIDE)
                    }
                    kept => transpose_tile(s, source, columns.from as u32, target, rows.to as u32, kept),
                }
            }
        }
    }
    transpose_singly(rows, columns, tiled, source, target);
}

/// Writes the first `kept` lines.
#[inline(always)]
fn transpose_tile(s: impl Shuffles, source: &[i16], from: u32, target: &mut [i16], to: u32, kept: usize) {
    let (source, target) = (&source[..reach(TILE_SIDE, from)], &mut target[..reach(kept, to)]);
    // Unrolled by hand: the compiler would keep the loop, and hold the lines on the stack instead of in registers.
    store_half(target, to, 0, kept, s.transpose(load_half(source, from, 0)));
    store_half(target, to, HALF, kept, s.transpose(load_half(source, from, 1)));
}

#[inline(always)]
fn load_half(source: &[i16], stride: u32, half: usize) -> [Line; HALF] {
    let mut lines = [[i16x8::ZERO; 2]; HALF];
    for (at, line) in lines.iter_mut().enumerate() {
        *line = [load(source, at, stride)[half], load(source, at + HALF, stride)[half]];
    }
    lines
}

#[inline(always)]
fn store_half(target: &mut [i16], stride: u32, first: usize, kept: usize, lines: [Line; HALF]) {
    for (at, &line) in lines.iter().enumerate() {
        if first + at < kept {
            store(target, (first + at) * stride as usize, line);
        }
    }
}

/// Pixels of three channels.
#[inline(always)]
pub fn split_triples(s: impl Shuffles, rows: Axis, columns: Axis, source: &[i16], target: &mut [i16]) {
    let (groups, _) = source[..3 * columns.len].as_chunks::<{ 3 * TILE_SIDE }>();
    for (index, &group) in groups.iter().enumerate() {
        let [a, b, c, d, e, f]: [i16x8; 6] = cast(group);
        for (row, line) in s.split_triples([[a, d], [b, e], [c, f]]).into_iter().enumerate() {
            store(target, row * rows.to + index * TILE_SIDE, line);
        }
    }
    transpose_singly(rows, columns, groups.len() * TILE_SIDE, source, target);
}

/// A block of 16 channels of a 3x3 filter. So small a plane needs sizes that the compiler knows.
#[inline(always)]
pub fn transpose_window(s: impl Shuffles, stride: usize, source: &[i16], target: &mut [i16]) {
    let stride = stride as u32;
    let (source, mut lines) = (&source[..reach(9, stride)], [[i16x8::ZERO; 2]; HALF]);
    for (at, line) in lines.iter_mut().enumerate() {
        *line = load(source, at, stride);
    }
    let (lines, last) = (s.transpose(lines), &source[HALF * stride as usize..][..TILE_SIDE]);
    for (at, filter) in target[..TILE_SIDE * 9].as_chunks_mut::<9>().0.iter_mut().enumerate() {
        filter[..HALF].copy_from_slice(lines[at % HALF][at / HALF].as_array());
        filter[HALF] = last[at];
    }
}

#[inline(always)]
fn transpose_singly(rows: Axis, columns: Axis, first: usize, source: &[i16], target: &mut [i16]) {
    for column in first..columns.len {
        let line = &source[column * columns.from..][..rows.len];
        line.iter().enumerate().for_each(|(row, &value)| target[row * rows.to + column] = value);
    }
}
