//! Turning a tensor in a device layout back into the one that the model describes.

use super::Layout;
use super::axis::Axis;
use super::strided::Region;
use crate::{DType, Error, Result, Tensor};

/// The tensor of `original_shape`, with its axes ordered as `original_layout` says and without padding.
///
/// Block sizes come from the stored shape. Where axes need names, [`Layout::Nd`] counts as channels first.
pub fn undo_layout(
    stored: &Tensor,
    layout: Layout,
    original_shape: &[usize],
    original_layout: Layout,
) -> Result<Tensor> {
    let regions = plan(stored.shape(), layout, original_shape, original_layout)?;
    let dtype = stored.dtype();
    let mut original = Tensor::with_room_for(dtype, original_shape)?;
    for slab in regions.iter().flat_map(|region| region.slabs(dtype.size())) {
        // Each slab is zeroed just before it is filled, so that its memory is still in the cache.
        original.reset(dtype, &[slab.end.max(original.len())])?;
        slab.copy(dtype.size(), stored.bytes(), original.bytes_mut());
    }
    original.reset(dtype, original_shape)?;
    Ok(original)
}

/// The copies that fill the original. A plan exists only if the original is no larger than what is stored.
pub(super) fn plan(
    stored: &[usize],
    layout: Layout,
    original: &[usize],
    original_layout: Layout,
) -> Result<Vec<Region>> {
    let misfit = || {
        Error::input(format!(
            "a tensor stored as {layout} {stored:?} cannot be the {original_layout} tensor {original:?}"
        ))
    };
    let (Some(stored_len), Some(len)) = (DType::U8.bytes_for(stored), DType::U8.bytes_for(original)) else {
        return Err(misfit());
    };
    let names = |channels_first: &'static [u8]| match original_layout {
        Layout::Nd => Some(channels_first),
        Layout::Nchw if channels_first.len() == 5 => Some(channels_first),
        other => other.axes().filter(|axes| axes.len() == channels_first.len()),
    };
    let regions = match layout {
        Layout::GroupedFractalZ => {
            return Err(Error::input("the FRACTAL_Z layout of a grouped convolution cannot be undone"));
        }
        Layout::Other(_) => return Err(Error::input(format!("the layout {layout} cannot be undone"))),
        _ if len == 0 || stored_len == 0 => (len == stored_len).then(Vec::new),
        Layout::FractalNz => matrix_blocks(stored, original),
        Layout::Nc1hwc0 => named(original, names(b"NCHW"), |axes| channel_blocks(stored, b"NCHW", axes)),
        Layout::Ndc1hwc0 => named(original, names(b"NCDHW"), |axes| channel_blocks(stored, b"NDCHW", axes)),
        Layout::FractalZ => named(original, names(b"NCHW"), |axes| weight_blocks(stored, axes)),
        _ if keeps_order(stored, layout, original, original_layout) => {
            (len == stored_len).then(|| vec![Region::new(0, 0, vec![Axis { len, from: 1, to: 1 }])])
        }
        _ => layout.axes().and_then(|order| {
            let channels_first: &[u8] = if order.len() == 4 { b"NCHW" } else { b"NCDHW" };
            named(original, names(channels_first), |axes| permutation(stored, order, axes))
        }),
    };
    regions.ok_or_else(misfit)
}

/// Whether a tensor without blocks differs from its original by a reshape at most.
fn keeps_order(stored: &[usize], layout: Layout, original: &[usize], original_layout: Layout) -> bool {
    let is_default = |layout| matches!(layout, Layout::Nd | Layout::Nchw | Layout::Ncdhw);
    let is_label_only =
        original_layout == Layout::Nd || layout.axes().is_none_or(|axes| axes.len() != stored.len());
    let above_one = |shape: &[usize]| shape.iter().copied().filter(|&size| size != 1).collect::<Vec<_>>();
    layout == original_layout
        || (is_default(layout) && is_default(original_layout))
        || (is_label_only && above_one(stored) == above_one(original))
}

/// The original's axes, by letter.
struct NamedAxes {
    names: &'static [u8],
    sizes: Vec<usize>,
}

impl NamedAxes {
    /// The axis `name`, whose stride in the stored tensor is `from`.
    fn axis(&self, name: u8, from: usize) -> Option<Axis> {
        let at = self.names.iter().position(|&letter| letter == name)?;
        Some(Axis { len: self.sizes[at], from, to: self.sizes[at + 1..].iter().product() })
    }

    /// The axes of a row-major tensor of `sizes`, in `order`, whose elements are `unit` apart.
    fn in_order(&self, order: &[u8], sizes: &[usize], unit: usize) -> Option<Vec<Axis>> {
        let axis =
            |(at, &name): (usize, &u8)| self.axis(name, unit * sizes[at + 1..].iter().product::<usize>());
        (order.len() == sizes.len()).then(|| order.iter().enumerate().map(axis).collect())?
    }
}

/// Pads a short shape with ones wherever `fit` accepts it. The stored shape fixes every size but one, and
/// the element count fixes that, so all paddings that fit are the same.
fn named(
    original: &[usize],
    names: Option<&'static [u8]>,
    fit: impl Fn(&NamedAxes) -> Option<Vec<Region>>,
) -> Option<Vec<Region>> {
    let names = names?;
    (0..1_u32 << names.len()).filter(|kept| kept.count_ones() as usize == original.len()).find_map(|kept| {
        let mut given = original.iter().copied();
        let sizes = (0..names.len()).map(|at| if kept >> at & 1 == 1 { given.next() } else { Some(1) });
        fit(&NamedAxes { names, sizes: sizes.collect::<Option<_>>()? })
    })
}

fn has_sizes(axes: &[Axis], sizes: &[usize]) -> bool {
    axes.iter().map(|axis| axis.len).eq(sizes.iter().copied())
}

fn permutation(stored: &[usize], order: &[u8], original: &NamedAxes) -> Option<Vec<Region>> {
    let axes = original.in_order(order, stored, 1)?;
    has_sizes(&axes, stored).then(|| vec![Region::new(0, 0, axes)])
}

fn channel_blocks(stored: &[usize], order: &[u8], original: &NamedAxes) -> Option<Vec<Region>> {
    let (&block, outer) = stored.split_last()?;
    let mut axes = original.in_order(order, outer, block)?;
    let mut sizes = outer.to_vec();
    let at = order.iter().position(|&name| name == b'C')?;
    let (channels, blocks) = (axes.remove(at), sizes.remove(at));
    has_sizes(&axes, &sizes).then(|| split(axes, channels, blocks, block))?
}

fn weight_blocks(stored: &[usize], original: &NamedAxes) -> Option<Vec<Region>> {
    let &[planes, filter_blocks, filter_block, block] = stored else { return None };
    let filters = original.axis(b'N', block)?;
    let width = original.axis(b'W', filter_blocks * filter_block * block)?;
    let height = original.axis(b'H', width.from.checked_mul(width.len)?)?;
    let channels = original.axis(b'C', height.from.checked_mul(height.len)?)?;
    let window = height.len * width.len;
    let fits = filters.len.div_ceil(filter_block) == filter_blocks && planes.is_multiple_of(window);
    fits.then(|| split(vec![height, width, filters], channels, planes / window, block))?
}

fn matrix_blocks(stored: &[usize], original: &[usize]) -> Option<Vec<Region>> {
    let (stored_batch, &[column_blocks, row_blocks, row_block, block]) = stored.split_last_chunk()?;
    let mut sizes = original.iter().rev().copied();
    let (columns, rows) = (sizes.next().unwrap_or(1), sizes.next().unwrap_or(1));
    let batch: usize = sizes.product();
    let strip = row_blocks * row_block * block;
    let axes = vec![
        Axis { len: batch, from: column_blocks * strip, to: rows * columns },
        Axis { len: rows, from: block, to: columns },
    ];
    let fits = batch == stored_batch.iter().product::<usize>() && rows.div_ceil(row_block) == row_blocks;
    fits.then(|| split(axes, Axis { len: columns, from: strip, to: 1 }, column_blocks, block))?
}

/// The full blocks of `blocked`, whose stored stride is that of a block, then the padded last one.
fn split(others: Vec<Axis>, blocked: Axis, blocks: usize, block: usize) -> Option<Vec<Region>> {
    if blocked.len.div_ceil(block) != blocks {
        return None;
    }
    let (full, rest) = (blocked.len / block, blocked.len % block);
    let within = |len| Axis { len, from: 1, to: blocked.to };
    let mut regions = Vec::new();
    if full > 0 {
        let across = Axis { len: full, from: blocked.from, to: block * blocked.to };
        regions.push(Region::new(0, 0, [&others[..], &[across, within(block)]].concat()));
    }
    if rest > 0 {
        let axes = [&others[..], &[within(rest)]].concat();
        regions.push(Region::new(full * blocked.from, full * block * blocked.to, axes));
    }
    Some(regions)
}
