//! Row-major reads from a column-major array, one bounded window at a time.
//!
//! Neighbours in row-major order lie far apart in such a file, so a window of many rows is gathered in
//! one forward pass and later reads are served from it.

use std::io;

use super::bytes::ArrayBytes;

const WINDOW_BYTES: usize = 32 << 20;
/// A multiple of every element size, so that no element straddles two blocks.
const BLOCK_BYTES: usize = 8 << 10;

#[derive(Clone, Copy)]
struct Axis {
    size: usize,
    /// Bytes between neighbours in the file.
    file_stride: usize,
    /// Bytes between neighbours in row-major order.
    row_stride: usize,
}

pub(super) struct Transposer {
    axes: Vec<Axis>,
    element_bytes: usize,
    total_bytes: usize,
    window: Vec<u8>,
    /// The row-major position of the window, in bytes.
    window_start: usize,
}

impl Transposer {
    /// `None` if both orders are the same for this shape.
    pub fn new(shape: &[usize], element_bytes: usize) -> Option<Self> {
        if shape.contains(&0) {
            return None;
        }
        let total_bytes = shape.iter().product::<usize>() * element_bytes;
        let (mut file_stride, mut row_stride) = (element_bytes, total_bytes);
        let mut axes = Vec::new();
        for &size in shape.iter().filter(|&&size| size > 1) {
            row_stride /= size;
            axes.push(Axis { size, file_stride, row_stride });
            file_stride *= size;
        }
        (axes.len() > 1).then_some(Self {
            axes,
            element_bytes,
            total_bytes,
            window: Vec::new(),
            window_start: 0,
        })
    }

    pub fn read_at(
        &mut self,
        file: &mut ArrayBytes,
        mut position: usize,
        mut out: &mut [u8],
    ) -> io::Result<()> {
        while !out.is_empty() {
            if !(self.window_start..self.window_start + self.window.len()).contains(&position) {
                self.gather(file, position).inspect_err(|_| self.window.clear())?;
            }
            let ready = &self.window[position - self.window_start..];
            let (now, later) = out.split_at_mut(ready.len().min(out.len()));
            now.copy_from_slice(&ready[..now.len()]);
            position += now.len();
            out = later;
        }
        Ok(())
    }

    /// Loads the window around `position`: one index of the leading axes, a range of the next, all of the rest.
    fn gather(&mut self, file: &mut ArrayBytes, position: usize) -> io::Result<()> {
        let split = self.axes.partition_point(|axis| axis.row_stride > WINDOW_BYTES);
        let index_on = |axis: &Axis| position / axis.row_stride % axis.size;
        let mut spanned = self.axes[split..].to_vec();
        let ranged = &mut spanned[0];
        let steps = WINDOW_BYTES / ranged.row_stride;
        let first_step = index_on(ranged) / steps * steps;

        let mut source = first_step * ranged.file_stride;
        self.window_start = first_step * ranged.row_stride;
        for axis in &self.axes[..split] {
            source += index_on(axis) * axis.file_stride;
            self.window_start += index_on(axis) * axis.row_stride;
        }
        ranged.size = steps.min(ranged.size - first_step);
        self.window.resize(ranged.size * ranged.row_stride, 0);

        let size = self.element_bytes;
        let (mut block, mut block_start) = (Vec::new(), 0);
        let mut indices = vec![0; spanned.len()];
        let mut target = 0;
        for _ in 0..self.window.len() / size {
            if source >= block_start + block.len() {
                block_start = source - source % BLOCK_BYTES;
                block.resize(BLOCK_BYTES.min(self.total_bytes - block_start), 0);
                file.read_at(block_start, &mut block)?;
            }
            self.window[target..][..size].copy_from_slice(&block[source - block_start..][..size]);
            // The first axis turns fastest, so `source` only grows.
            for (index, axis) in indices.iter_mut().zip(&spanned) {
                if *index + 1 < axis.size {
                    *index += 1;
                    source += axis.file_stride;
                    target += axis.row_stride;
                    break;
                }
                source -= *index * axis.file_stride;
                target -= *index * axis.row_stride;
                *index = 0;
            }
        }
        Ok(())
    }
}
