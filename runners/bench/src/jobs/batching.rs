//! What `--max-batch-delay` makes of a feed and a model: single items, and inputs that take any batch of them.

use accelrig_core::inputs::Requests;
use accelrig_core::{Context, DeviceOptions};
use accelrig_feeds::{Dim, Error, Result, TensorSpec};

use super::prepared::PreparedModel;
use crate::load::{Batches, Workload};
use crate::measure::most_held;
use crate::options::BatchOptions;
use crate::result::BatchingSummary;
use crate::verify::across;

/// More samples than this say no more of a feed's lengths.
const MOST_SAMPLES: u64 = 100_000;
/// Made-up items of one shape. It is prime, so that batches of any size differ.
const MADE_UP_ITEMS: u64 = 67;

/// Holds as much of the feed as fits, from all over it.
pub fn hold(requests: &mut Requests, anchor: usize, context: &Context) -> Result<Workload> {
    let count = requests.distinct().unwrap_or(MADE_UP_ITEMS);
    let held = most_held(requests, count.min(MOST_SAMPLES))?.max(1);
    if held < count && requests.count().is_some() {
        context.note(format!("using {held} samples from across the feed's {count}"));
    }
    Workload::read(requests, anchor, across(count, held).into_iter())
}

fn needs_fixed_shapes(prepared: &PreparedModel, devices: &[DeviceOptions]) -> Result<bool> {
    devices.iter().try_fold(false, |any, device| Ok(any || prepared.capabilities(device)?.needs_fixed_shapes))
}

/// Whether a part-filled batch runs at its full size. `must_be_full` is for `--verify`, which knows the outputs of
/// whole batches.
pub fn runs_full(
    options: &BatchOptions,
    prepared: &PreparedModel,
    devices: &[DeviceOptions],
    must_be_full: bool,
) -> Result<bool> {
    let rows = prepared.batch_dims.get(prepared.anchor).and_then(|dim| dim.as_ref()?.fixed());
    Ok(options.pad_batches || must_be_full || rows.is_some() || needs_fixed_shapes(prepared, devices)?)
}

/// `None` unless batches are to be formed.
pub fn workload(
    options: &BatchOptions,
    (prepared, requests): (&mut PreparedModel, &mut Requests),
    devices: &[DeviceOptions],
    must_be_full: bool,
    context: &Context,
) -> Result<Option<Workload>> {
    let (size, anchor) = (prepared.setting.batch as usize, prepared.anchor);
    let Some(max_delay) = options.max_batch_delay else {
        if size > 1 && requests.count().is_none() && requests.distinct().is_some() {
            context.warn("each batch holds items of one length, so none is padded; --max-batch-delay mixes them as a server does");
        }
        return Ok(None);
    };
    let (shapes, batch_axes) = (requests.shapes(0)?, requests.batch_axes().to_vec());
    let declared = |input: usize| prepared.batch_dims[input].clone();
    let is_open = |input| declared(input).is_none_or(|dim| dim.fixed().is_none());
    let is_batched = Vec::from_iter(
        (0..shapes.len())
            .map(|at| shapes[at].get(batch_axes[at]) == Some(&size) && is_open(at) == is_open(anchor)),
    );
    if size == 0 || is_batched.get(anchor) != Some(&true) {
        return Err(Error::input(
            "--max-batch-delay: no input has a batch with room for an item; see --anchor and --dim",
        ));
    }
    let needs_fixed_shapes = needs_fixed_shapes(prepared, devices)?;
    let is_full = runs_full(options, prepared, devices, must_be_full)?;
    if is_full && size > 1 && !runs_full(options, prepared, devices, false)? {
        context.note(
            "--verify runs every batch at its full size, which is slower than running only what has arrived",
        );
    }

    requests.split_into_items(&is_batched).map_err(|error| error.context("--max-batch-delay"))?;
    let mut buckets = options.buckets.clone();
    buckets.sort_unstable();
    let axes = Vec::from_iter(
        is_batched.iter().zip(&batch_axes).map(|(is_batched, &axis)| is_batched.then_some(axis)),
    );
    let batches = Batches { size, is_full, axes: axes.clone(), pooled: None };
    let workload = hold(requests, anchor, context)?.in_batches(batches, &buckets, needs_fixed_shapes)?;
    if workload.has_lengths() && needs_fixed_shapes {
        context.note("this device needs fixed shapes, so every batch is padded to the longest sample");
    } else if !workload.has_lengths() && !buckets.is_empty() {
        context.warn("the samples all have one length, so --buckets does nothing; see --lengths");
    }

    let spec = |(index, input): (usize, &TensorSpec)| {
        let dim = |(axis, common): (usize, Option<usize>)| match axes[index] == Some(axis) {
            true if is_full => Dim::Fixed(size),
            true => declared(index).unwrap_or(Dim::Unknown),
            false => common.map_or(Dim::Unknown, Dim::Fixed),
        };
        let mut input = input.clone();
        input.dims = Some(workload.common_sizes(index).into_iter().enumerate().map(dim).collect());
        input
    };
    let inputs = prepared.runnable.inputs.iter().enumerate().map(spec).collect();
    prepared.set_inputs(inputs);
    let max_delay_ns = max_delay.as_nanos() as u64;
    prepared.setting.batching =
        Some(BatchingSummary { max_delay_ns, buckets, padded_to_full: is_full, batches: 0, mean_items: 0.0 });
    Ok(Some(workload))
}
