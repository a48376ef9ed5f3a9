//! Statistics of finite pairs, in a form that can be joined.
//!
//! It keeps norms where a textbook keeps sums of squares, which overflow from 1e154 on and vanish
//! below 1e-162.

use super::Options;
use super::elements::{relative, safe_scale};
use super::kernels::Kernels;
use super::sums::Errors;

#[derive(Clone, Copy, Default)]
pub struct Side {
    pub mean: f64,
    /// The norm of the distances from the mean.
    pub spread: f64,
    pub norm: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub count: f64,
    pub errors: Errors,
    pub reference: Side,
    pub target: Side,
    pub error_norm: f64,
    /// The cosine, or 0 while a side is all zero.
    alignment: f64,
}

impl Summary {
    /// `errors` are those of the same elements, of which there is at least one.
    pub fn of(kernels: &dyn Kernels, reference: &[f64], target: &[f64], errors: Errors) -> Self {
        let scales = [errors.magnitudes[0], errors.magnitudes[1], errors.max_abs].map(safe_scale);
        let moments = kernels.moments(reference, target, scales);
        Self::from_sums(reference.len(), [reference[0], target[0]], errors, moments, scales)
    }

    /// The same for ordinary float32 values, which never need scaling.
    pub fn of_singles(kernels: &dyn Kernels, pair: [&[f32]; 2], options: &Options) -> Option<Self> {
        let (errors, moments) = kernels.errors_and_moments(pair, options)?;
        Some(Self::from_sums(pair[0].len(), pair.map(|side| side[0].into()), errors, moments, [1.0; 3]))
    }

    fn from_sums(len: usize, origins: [f64; 2], errors: Errors, moments: [f64; 6], scales: [f64; 3]) -> Self {
        let (count, [sum_r, rr, sum_t, tt, rt, dd]) = (len as f64, moments);
        // Sums taken around one of the values do not cancel, however large the mean.
        let side = |origin: f64, sum: f64, squares: f64, scale: f64| {
            let offset = sum / count;
            let (mean, deviations) = (origin * scale + offset, (squares - sum * offset).max(0.0));
            let norm = (deviations + count * mean * mean).sqrt();
            (Side { mean: mean / scale, spread: deviations.sqrt() / scale, norm: norm / scale }, norm)
        };
        let (reference, reference_norm) = side(origins[0], sum_r, rr, scales[0]);
        let (target, target_norm) = side(origins[1], sum_t, tt, scales[1]);
        let alignment = relative(rt, reference_norm * target_norm);
        Self { count, errors, reference, target, error_norm: dd.sqrt() / scales[2], alignment }
    }

    pub fn join(&self, other: &Self) -> Self {
        if self.count == 0.0 || other.count == 0.0 {
            return if self.count == 0.0 { *other } else { *self };
        }
        let count = self.count + other.count;
        let share = other.count / count;
        let weight = (self.count * share).sqrt();
        let side = |left: Side, right: Side| Side {
            mean: left.mean + (right.mean - left.mean) * share,
            spread: norm([left.spread, right.spread, (right.mean - left.mean).abs() * weight]),
            norm: norm([left.norm, right.norm]),
        };
        let (reference, target) = (side(self.reference, other.reference), side(self.target, other.target));
        let alignment = |part: &Self| {
            part.alignment
                * relative(part.reference.norm, reference.norm)
                * relative(part.target.norm, target.norm)
        };
        Self {
            count,
            errors: self.errors.join(other.errors),
            reference,
            target,
            error_norm: norm([self.error_norm, other.error_norm]),
            alignment: alignment(self) + alignment(other),
        }
    }

    pub fn cosine(&self) -> f64 {
        if self.error_norm == 0.0 {
            1.0
        } else if self.reference.norm == 0.0 || self.target.norm == 0.0 {
            f64::NAN
        } else {
            self.alignment.clamp(-1.0, 1.0)
        }
    }

    pub fn rel_l2(&self) -> f64 {
        relative(self.error_norm, self.reference.norm)
    }

    /// A constant reference has no variance to explain: it scores 1 if matched exactly, and else 0.
    pub fn r2(&self) -> f64 {
        if self.reference.spread == 0.0 {
            return f64::from(self.error_norm == 0.0);
        }
        1.0 - (self.error_norm / self.reference.spread).powi(2)
    }
}

/// Like `hypot`, which is several times slower.
fn norm<const N: usize>(sizes: [f64; N]) -> f64 {
    let scale = safe_scale(sizes.into_iter().fold(0.0, f64::max));
    sizes.into_iter().map(|size| (size * scale).powi(2)).sum::<f64>().sqrt() / scale
}
