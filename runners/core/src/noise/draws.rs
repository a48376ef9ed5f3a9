//! Predicts noise by running a part of a model again, with its tensors moved as rounding could move them.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use accelrig_feeds::{Error, Result, Tensor};
use accelrig_ffi::Precision;

use super::format::{Format, coarsest, has_16_bits, quantile, unit, values};
use super::operators::{Kernel, is_norm, only_moves};
use super::policies::{HIGHEST_MASK, is_exact};
use super::score::{Noise, Score, difference};
use crate::layers::{Named, Part};

/// Draws go on until the error is explained, or its excess is beyond what more of them could change.
const STAGES: [(usize, f64); 5] = [(0, f64::INFINITY), (4, 100.0), (12, 5.0), (32, 1.4), (96, 1.0)];
/// Moves a value by up to a step and a half, which a 16-bit tensor can hold, and which breaks near ties.
const GAIN: f64 = 3.0;
/// The deviation of a rounding error, in steps.
const DEVIATION: f64 = 0.289;

/// Adding this rounds to a whole number, with no call into the C library.
const ROUNDER: f64 = (3_u64 << 51) as f64;

/// How a device computes.
#[derive(Clone, Copy)]
pub struct Arithmetic<'a> {
    pub precision: Precision,
    /// Sums are kept in `precision` too, and not in float32.
    pub has_narrow_sums: bool,
    /// Makes no draws, and so gives a score that may be too high.
    pub is_rough: bool,
    /// Multiplies the limits.
    pub tolerance: f64,
    /// The format of each tensor that is quantised.
    pub quantiser: &'a dyn Fn(&str, &Tensor) -> Option<Format>,
}

/// Of either sign, and about 1 in size. It is never near 0, so that a few draws already tell the spread.
fn deviate(key: u64) -> f64 {
    let mixed = (key ^ key >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(0x94d0_49bb_1331_11eb);
    let signed = f64::from((mixed >> 32) as i32) / f64::from(i32::MAX);
    0.4_f64.copysign(signed) + 1.2 * signed
}

/// The tensor stays as it is if a result would not fit its type.
fn with_values(tensor: &Arc<Tensor>, values: impl Iterator<Item = f64>) -> Arc<Tensor> {
    let changed = match tensor.as_slice::<f32>() {
        Some(_) => Tensor::from_slice(tensor.shape(), &Vec::from_iter(values.map(|it| it as f32))),
        None => Tensor::from_f64(tensor.dtype(), tensor.shape(), values),
    };
    changed.map_or_else(|_| tensor.clone(), Arc::new)
}

pub(super) struct Draws<'a> {
    arithmetic: Arithmetic<'a>,
    part: Part<'a>,
    /// Every movement is this many times too large.
    pub gain: f64,
    /// Equal tensors move alike, so that a comparison of them keeps its result.
    moves_alike: bool,
    /// Of the nodes that have run.
    kernels: HashMap<String, Kernel>,
    seed: u64,
}

impl<'a> Draws<'a> {
    pub fn new(arithmetic: Arithmetic<'a>, part: Part<'a>, like: &Tensor) -> Self {
        let dtypes =
            part.inputs.iter().map(|it| it.1.dtype()).chain([like.dtype()]).chain(part.graph.float_type());
        let gain = if has_16_bits(coarsest(Precision::F32, dtypes)) { GAIN } else { 1.0 };
        Self { arithmetic, part, gain, moves_alike: false, kernels: HashMap::new(), seed: 0 }
    }

    /// The outputs, before the last operator's own noise, or with it if `to_the_end`.
    pub fn next(&mut self, to_the_end: bool) -> Result<Named> {
        let (whole, precision) = (self.part, self.arithmetic.precision);
        self.seed += 1;
        let mut data = HashSet::<String>::from_iter(whole.inputs.iter().map(|it| it.0.clone()));
        whole.trace(|part| {
            let node = part.last();
            let known = self.kernels.get(node.name()).copied().unwrap_or_default();
            // A norm subtracts its mean, whose drift is then relative to the operand.
            let summing =
                self.arithmetic.summing_error(known).hypot(if is_norm(node) { known.drift } else { 0.0 });
            let mut operands = part.float_operands();
            if part.inputs.iter().any(|it| data.contains(&it.0)) && !["Shape", "Size"].contains(&node.op()) {
                data.extend(part.outputs.iter().cloned());
            } else if whole.nodes.len() > 1 && operands.iter().all(|it| it.1.len() <= 16) {
                // Runtimes work out shapes ahead of time, and exactly.
                return part.run();
            }
            let is_scale =
                |name: &String| ["Resize", "Upsample"].contains(&node.op()) && node.inputs()[0] != *name;
            for (name, tensor) in operands.iter_mut().filter(|it| !is_scale(&it.0)) {
                let summing = if node.inputs().first() == Some(name) { summing } else { 0.0 };
                if whole.nodes.len() == 1
                    || !only_moves(node)
                    || (self.arithmetic.quantiser)(name, tensor).is_some()
                {
                    *tensor = self.rounded(name, tensor, summing);
                }
            }
            let mut outputs = Part { inputs: &operands, ..part }.run()?;
            let kernel = self.kernels.entry(node.name().into());
            let mut kernel = *kernel.or_insert_with(|| Kernel::of(&part, &outputs[0].1, precision));
            if to_the_end && has_16_bits(precision) {
                // These allow for the worst of devices. A whole model's margin does so instead.
                (kernel.relative, kernel.absolute) = (0.0, 0.0);
            }
            for (name, tensor) in &mut outputs {
                let is_last = whole.outputs.contains(name);
                if kernel.relative + kernel.terms > 0.0 && (to_the_end || !is_last) {
                    *tensor = self.approximated(name, tensor, kernel);
                }
                if is_last && to_the_end {
                    *tensor = self.rounded(name, tensor, 0.0);
                }
            }
            Ok(outputs)
        })
    }

    fn key(&self, name: &str) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new()
            .hash_one((self.seed, if self.moves_alike { "" } else { name }))
    }

    /// Every other draw moves each value by its real rounding error, so that errors go together where real ones do.
    /// The rest stand for a device that read finer values than it shows.
    fn rounded(&self, name: &str, tensor: &Arc<Tensor>, summing: f64) -> Arc<Tensor> {
        let format = self.arithmetic.format(name, tensor);
        if !tensor.dtype().is_float()
            || matches!(format, Format::Float(it) if summing == 0.0 && is_exact(tensor, it))
        {
            return tensor.clone();
        }
        let (values, key) = (values(tensor), self.key(name));
        let (steps, sign) = (format.steps(&values, tensor.shape()), deviate(key).signum());
        // Converters move what underflows float16 away from 0.
        let is_clamped = format == Format::Float(Precision::F16) && self.part.graph.is_weight(name);
        let moved = values.iter().zip(steps).enumerate().map(|(at, (&value, step))| {
            let by_value = self.seed % 2 == 1 || value <= HIGHEST_MASK;
            let random = deviate(key ^ if by_value { value.to_bits() } else { at as u64 });
            let real = if by_value { (value / step + ROUNDER - ROUNDER) * step - value } else { 0.0 };
            let rounding = match by_value && real.abs() > step / 256.0 {
                _ if is_clamped && value != 0.0 && value.abs() < 1e-7 => 1e-7_f64.copysign(value),
                true => real * sign,
                false => (DEVIATION * step).min(value.abs() / 2.0) * random,
            };
            if value.abs() < 1e30 { value + self.gain * (rounding + summing * value * random) } else { value }
        });
        with_values(tensor, moved)
    }

    fn approximated(&self, name: &str, tensor: &Arc<Tensor>, kernel: Kernel) -> Arc<Tensor> {
        if !tensor.dtype().is_float() || is_exact(tensor, self.arithmetic.precision) {
            return tensor.clone();
        }
        let (relative, key) = (self.arithmetic.relative_error(kernel), !self.key(name));
        let moved = values(tensor).into_iter().enumerate().map(|(at, value)| {
            // It keeps its sign, or a later root or logarithm would have no value.
            let deviation = relative * value.abs() + kernel.absolute.min(value.abs() / 2.0 / self.gain);
            if value.abs() < 1e30 { value + self.gain * deviation * deviate(key ^ at as u64) } else { value }
        });
        with_values(tensor, moved)
    }
}

impl<'a> Arithmetic<'a> {
    pub fn of(precision: Precision) -> Self {
        Self { precision, has_narrow_sums: false, is_rough: false, tolerance: 1.0, quantiser: &|_, _| None }
    }

    fn format(&self, name: &str, tensor: &Tensor) -> Format {
        (self.quantiser)(name, tensor).unwrap_or(Format::Float(coarsest(self.precision, [tensor.dtype()])))
    }

    /// Relative to the terms of a sum, and to the sum.
    fn summing_error(&self, kernel: Kernel) -> f64 {
        kernel.terms.sqrt() / 3.0 * if self.has_narrow_sums { unit(self.precision) } else { 0.5_f64.powi(23) }
    }

    fn relative_error(&self, kernel: Kernel) -> f64 {
        kernel.relative.hypot(kernel.drift).hypot(self.summing_error(kernel))
    }

    /// Sets what the last operator of `part` adds to the noise.
    fn set_own(&self, noise: &mut Noise, part: &Part, format: &Format, kernel: Kernel) {
        let (values, relative) = (&noise.expected, self.relative_error(kernel));
        let mut own = format.steps(values, &noise.shape);
        let width = noise.shape.last().copied().unwrap_or(1).max(1);
        for (own, row) in own.chunks_mut(width).zip(values.chunks(width)) {
            // A sum that comes out near 0 has the noise of its neighbours. Their lower quartile holds no mask.
            let sampled = row.iter().step_by(width.div_ceil(16)).filter(|_| kernel.terms > 0.0);
            let typical = 2.0 * quantile(sampled.map(|it| it.abs()), 0.27);
            let floor =
                typical * self.summing_error(kernel).max(unit(self.precision) / 2.0) + kernel.absolute;
            for (own, value) in own.iter_mut().zip(row) {
                *own = (DEVIATION * *own).powi(2) + (relative * value).powi(2) + floor * floor;
            }
        }

        let is_quantised =
            |name: &String| part.operand(name).is_some_and(|it| (self.quantiser)(name, &it).is_some());
        // A quantiser rounds all small values to 0, which shrinks the result by a part of the noise.
        let shrinks = !matches!(format, Format::Float(_)) || part.reads().any(is_quantised);
        // A constant is rounded alike for all elements. In float32, so little that a kernel's own bias matters too.
        let bias = match has_16_bits(self.precision) {
            true if part.operators().all(only_moves) => unit(self.precision),
            true => 2.5 * unit(self.precision),
            false => {
                unit(self.precision) * (part.nodes.len() as f64).sqrt()
                    + kernel.relative
                    + self.summing_error(kernel) / 2.0
            }
        };
        noise.own = own;
        // Boxes in the hundreds must not hide the scores beside them. A quantiser's step does.
        noise.highest_floor = if shrinks { f64::INFINITY } else { unit(self.precision).powi(2) };
        // A polynomial errs alike on values that are near each other, as all of a small tensor's may be.
        let is_polynomial = kernel.absolute > 0.0 && !has_16_bits(self.precision);
        noise.shared = [bias + 3.0 * kernel.drift, if shrinks || is_polynomial { 0.1 } else { 0.0 }];
    }

    /// Scores `actual` against `expected`, for a part with one output. `replayed` is what the reference
    /// runtime gives for it. Fails if that will not run on moved values.
    pub fn score(&self, part: Part, replayed: &Tensor, [expected, actual]: [&Tensor; 2]) -> Result<Score> {
        let differences = |from: &[f64], to: &Tensor, gain: f64| {
            Vec::from_iter(from.iter().zip(values(to)).map(|(&from, to)| difference(from, to) / gain))
        };
        let (mut noise, mut draws) =
            (Noise::new(values(expected), expected.shape()), Draws::new(*self, part, replayed));
        let (errors, format) =
            (differences(&noise.expected, actual, self.tolerance), self.format(&part.outputs[0], actual));
        let (mut kernel, mut score) = (Kernel::of(&part, expected, self.precision), Score::default());
        draws.kernels.extend((part.nodes.len() == 1).then(|| (part.last().name().into(), kernel)));
        self.set_own(&mut noise, &part, &format, kernel);
        for (count, hopeless) in STAGES {
            while noise.draws < count {
                let drawn = draws.next(false)?.swap_remove(0).1;
                if drawn.shape() != replayed.shape() {
                    return Err(Error::input("rounding its operands changes its shape"));
                }
                // Only a run shows the length of the sums within a group.
                if let Some(&seen) =
                    draws.kernels.get(part.last().name()).filter(|it| it.terms != kernel.terms)
                {
                    kernel = seen;
                    self.set_own(&mut noise, &part, &format, kernel);
                }
                noise.add(&differences(&values(replayed), &drawn, draws.gain));
            }
            score = noise.score(&errors);
            if score.excess <= 1.0 || score.excess > hopeless || self.is_rough {
                break;
            }
        }
        Ok(Score { ratio: score.ratio * self.tolerance, ..score })
    }

    /// Whether each of the `wrong` integers is one that the part also gives when its operands are rounded differently.
    pub fn explains_integers(&self, part: Part, [expected, actual]: [&Tensor; 2], wrong: u64) -> bool {
        let (ours, theirs) = (values(expected), values(actual));
        let mut unexplained = Vec::from_iter((0..ours.len()).filter(|&at| ours[at] != theirs[at]));
        let mut draws = Draws { gain: GAIN, moves_alike: true, ..Draws::new(*self, part, expected) };
        // Beyond 2^53 a difference is invisible here, and no rounding of floats causes one.
        unexplained.len() as u64 == wrong
            && part.float_operands().iter().any(|it| it.1.dtype().is_float())
            && (0..32).filter_map(|_| Some(values(&draws.next(false).ok()?.pop()?.1))).any(|drawn| {
                unexplained.retain(|&at| drawn.get(at) != Some(&theirs[at]));
                unexplained.is_empty()
            })
    }
}
