//! Number formats, each described by the step between neighbouring values.

use accelrig_feeds::{DType, Tensor, bf16, f16};
use accelrig_ffi::Precision;
use accelrig_graph::Network;

#[derive(Clone, Debug, PartialEq)]
pub enum Format {
    Float(Precision),
    /// A quantiser with this step.
    Step(f64),
    /// One with a step for each channel, whose values come in runs of this length.
    Channels(std::sync::Arc<[f64]>, usize),
    /// A quantiser that divides the range of the values into this many steps.
    Range(f64),
    /// One that does so for each block of a weight, symmetrically. A block lies in a column, or else is contiguous.
    Blocks {
        steps: f64,
        size: usize,
        in_columns: bool,
    },
}

/// A quantiser with a fixed scale.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub step: f64,
    pub lowest: f64,
    pub highest: f64,
}

pub fn has_16_bits(precision: Precision) -> bool {
    matches!(precision, Precision::F16 | Precision::BF16)
}

/// The largest relative error of one rounding. Float32 gets four times its own: few kernels round correctly, and
/// the reference is no better than the device.
pub fn unit(precision: Precision) -> f64 {
    0.5_f64.powi(match precision {
        Precision::BF16 => 8,
        Precision::F16 => 11,
        _ => 22,
    })
}

/// Values beyond the precision's range stay as they are: overflow is a fault, not noise.
pub fn round(value: f64, precision: Precision) -> f64 {
    let rounded = match precision {
        Precision::BF16 => bf16::from_f32(value as f32).to_f64(),
        Precision::F16 => f16::from_f32(value as f32).to_f64(),
        _ => f64::from(value as f32),
    };
    if rounded.is_finite() { rounded } else { value }
}

pub fn coarsest(device: Precision, dtypes: impl IntoIterator<Item = DType>) -> Precision {
    let coarser = |a: Precision, b: Precision| if unit(b) > unit(a) { b } else { a };
    dtypes.into_iter().filter_map(Precision::of).fold(device, coarser)
}

/// With the types that `model` holds or casts to.
pub fn coarsest_in(device: Precision, model: &dyn Network) -> Precision {
    coarsest(device, model.nodes().iter().filter_map(|node| node.cast_type()).chain(model.float_type()))
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    match tensor.as_slice::<f32>() {
        Some(singles) => singles.iter().map(|&it| it.into()).collect(),
        None => tensor.values_f64().collect(),
    }
}

/// `share` is from 0 to 1. It is 0 if there are no values.
pub fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values = Vec::from_iter(values);
    let at = (values.len().saturating_sub(1) as f64 * share) as usize;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(at, f64::total_cmp).1 }
}

impl Format {
    /// What a quantiser is taken to be where its scale is not known.
    pub const BYTES: Self = Self::Range(255.0);

    /// The step at each of a tensor's values.
    pub(super) fn steps(&self, values: &[f64], shape: &[usize]) -> Vec<f64> {
        let ordinary = |value: f64| if value.abs() < 1e30 { value } else { 0.0 };
        match *self {
            Self::Float(precision) => {
                // Devices flush to 0 what is below the normal range.
                let (least, unit) =
                    (if precision == Precision::F16 { 6.2e-5 } else { 1e-30 }, unit(precision));
                let binade = |value: &f64| f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
                values
                    .iter()
                    .map(|it| if it.abs() < least { 2.0 * least } else { 2.0 * unit * binade(it) })
                    .collect()
            }
            Self::Step(step) => vec![step; values.len()],
            Self::Channels(ref steps, run) => {
                (0..values.len()).map(|at| steps[at / run % steps.len()]).collect()
            }
            Self::Range(steps) => {
                let end =
                    |pick: fn(f64, f64) -> f64| values.iter().fold(0.0, |end, &it| pick(end, ordinary(it)));
                vec![((end(f64::max) - end(f64::min)) / steps).max(1e-30); values.len()]
            }
            Self::Blocks { steps, size, in_columns } => {
                let width = shape.last().copied().filter(|width| in_columns && size * width <= values.len());
                let block =
                    |at: usize| width.map_or(at / size, |width| at / width / size * width + at % width);
                let mut largest = vec![0.0_f64; values.len() / size + width.unwrap_or(1)];
                for (at, &value) in values.iter().enumerate() {
                    largest[block(at)] = largest[block(at)].max(ordinary(value).abs());
                }
                (0..values.len()).map(|at| (2.0 * largest[block(at)] / steps).max(1e-30)).collect()
            }
        }
    }

    /// The quantiser whose grid the values lie on, if there are enough of them to tell.
    pub fn of_values(tensor: &Tensor) -> Option<Self> {
        let mut levels = Vec::from_iter(tensor.values_f64().filter(|it| it.is_finite()).take(1 << 14));
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        let gaps = Vec::from_iter(levels.windows(2).map(|pair| pair[1] - pair[0]));
        let (least, range) = (gaps.iter().copied().reduce(f64::min)?, gaps.iter().sum::<f64>());
        // One gap has the rounding of its two values, which many steps would multiply.
        let singles = Vec::from_iter(gaps.iter().filter(|&gap| gap / least < 1.02));
        let least = singles.iter().copied().sum::<f64>() / singles.len() as f64;
        let is_multiple = |gap: f64, step: f64| (gap / step - (gap / step).round()).abs() < 0.02;
        // A few values may have no two neighbours on their grid.
        let steps = (1..=8).map(|parts| least / f64::from(parts)).filter(|step| range / step < 65600.0);
        // A 16-bit float is on a grid too, of a power of two, and its large values are far apart on it.
        let is_float = |step: f64| range / step > 256.5 && (step.log2() - step.log2().round()).abs() < 0.004;
        let fits = |step: &f64| {
            let near = Vec::from_iter(gaps.iter().filter(|&gap| gap / step < 256.5));
            near.len() >= 7 && near.iter().all(|&&gap| is_multiple(gap, *step)) && !is_float(*step)
        };
        steps.into_iter().find(fits).map(Self::Step)
    }
}
