//! Differences between a pair of tensors that are no fault of the target.

use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Precision;

use super::Setup;
use crate::compare::culprit::{Masks, is_converted_constant, narrowest};
use crate::compare::{Row, Status};

/// Masks and constants that a 16-bit type cannot hold. What users receive has no such excuse.
pub fn excuse_narrowing(
    row: &mut Row,
    [ours, theirs]: [&Tensor; 2],
    device: Option<Precision>,
    setup: &Setup,
) -> Result<()> {
    let Some(device) = device.filter(|_| row.status == Status::Fail && !row.is_output) else {
        return Ok(());
    };
    let precision = narrowest(device, [theirs.dtype()].into_iter());
    let what = if setup.graph.is_weight(&row.name) && is_converted_constant(ours, theirs, precision) {
        "the constant is"
    } else if let Some(masks) = Masks::find(ours, [ours, theirs], precision, None)
        && let [ours, theirs] = [ours, theirs].map(|it| masks.zeroed_in(it))
        && Row::default().judged_in_memory(&ours, &theirs, setup.settings)?.status == Status::Pass
    {
        "only its masks differ, which are"
    } else {
        return Ok(());
    };
    (row.status, row.reason) = (Status::Inherited, Some(format!("{what} beyond the range of {precision}")));
    Ok(())
}

/// Randomness, and integers that tolerated noise has flipped.
pub fn excuse_upstream(row: &mut Row, after_random: bool, is_random: bool, inherits: bool) {
    let Some(metrics) = &row.metrics else { return };
    if after_random {
        let reason =
            if is_random { "a random operator cannot be checked" } else { "follows a random operator" };
        (row.status, row.reason) = (Status::Unchecked, Some(reason.into()));
    } else if row.status == Status::Fail && metrics.is_integer && inherits {
        let reason =
            format!("{} integers differ through tolerated noise upstream", metrics.integer_differences);
        (row.status, row.reason) = (Status::Inherited, Some(reason));
    }
}
