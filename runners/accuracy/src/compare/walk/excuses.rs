//! A tensor beyond the pass rule that is no fault of the target.

use accelrig_core::noise::has_16_bits;
use accelrig_core::noise::policies::{is_converted_tensor, narrowest, without_masks};
use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Precision;

use super::Setup;
use crate::compare::{Row, Status};

/// What has happened on the way to a tensor.
#[derive(Clone, Copy, Default)]
pub struct History {
    /// A failed tensor or a culprit.
    pub fault: bool,
    pub culprit: bool,
    /// Quantisation that the reference does not have.
    pub loss: bool,
    /// A random operator, and one whose draws the reference was not given.
    pub random: bool,
    pub other_draws: bool,
    /// A wrong value that the reference went on from.
    pub wrong_reference: bool,
}

impl History {
    pub fn join(self, other: &Self) -> Self {
        Self {
            fault: self.fault | other.fault,
            culprit: self.culprit | other.culprit,
            loss: self.loss | other.loss,
            random: self.random | other.random,
            other_draws: self.other_draws | other.other_draws,
            wrong_reference: self.wrong_reference | other.wrong_reference,
        }
    }
}

/// Masks and constants that a 16-bit type cannot hold. What users receive has no such excuse.
pub fn excuse_narrowing(
    row: &mut Row,
    sides @ [ours, theirs]: [&Tensor; 2],
    device: Option<Precision>,
    setup: &Setup,
) -> Result<()> {
    let precision = device.map(|it| narrowest(it, &[theirs.dtype()]));
    let Some(precision) = precision.filter(|_| row.status == Status::Fail && !row.is_output) else {
        return Ok(());
    };
    let what = if has_16_bits(precision)
        && setup.graph.is_weight(&row.name)
        && is_converted_tensor(ours, theirs, precision)
    {
        "the constant is"
    } else if let Some([ours, theirs]) = without_masks(ours, sides, precision)
        && Row::default().judged_in_memory(&ours, &theirs, setup.settings)?.status == Status::Pass
    {
        "only its masks differ, which are"
    } else {
        return Ok(());
    };
    let range = if ours.dtype().is_float() { precision.to_string() } else { "int32".into() };
    (row.status, row.reason) = (Status::Inherited, Some(format!("{what} beyond the range of {range}")));
    Ok(())
}

/// `inherits` says that noise explains the operator and all before it. `is_stated` that the user set the limits.
pub fn excuse_upstream(row: &mut Row, history: History, is_random: bool, inherits: bool, is_stated: bool) {
    let Some(metrics) = &row.metrics else { return };
    let is_finite = metrics.nonfinite_mismatches + metrics.huge.mismatches == 0;
    let (status, reason) = match row.status {
        _ if is_random => (Status::Unchecked, "a random operator cannot be checked".into()),
        _ if history.other_draws => (Status::Unchecked, "follows a random operator".into()),
        Status::Fail if history.wrong_reference && !history.culprit && !row.is_output => {
            (Status::Unchecked, "the reference is wrong before it".into())
        }
        Status::Fail if inherits && metrics.is_integer => (
            Status::Inherited,
            format!("{} integers differ through tolerated noise upstream", metrics.integer_differences),
        ),
        Status::Fail if inherits && is_finite && !(history.loss || row.is_output || is_stated) => (
            Status::Inherited,
            format!("{}, through tolerated noise upstream", row.reason.as_deref().unwrap_or_default()),
        ),
        _ => return,
    };
    (row.status, row.reason) = (status, Some(reason));
}
