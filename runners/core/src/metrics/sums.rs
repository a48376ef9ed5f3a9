//! What the kernels add up over a block.

/// What can be summed without squaring. After a NaN or an infinity `sum_abs` is not finite, and the
/// rest means nothing.
#[derive(Clone, Copy, Default)]
pub struct Errors {
    pub sum_abs: f64,
    pub max_abs: f64,
    /// Where the reference is beyond machine epsilon, as msprobe has it.
    pub sum_rel: f64,
    pub max_rel: f64,
    pub sum_rel_of_nonzero: f64,
    pub nonzero: u64,
    pub outside: u64,
    /// The largest of the reference and of the target.
    pub magnitudes: [f64; 2],
}

impl Errors {
    pub fn join(self, other: Self) -> Self {
        Self {
            sum_abs: self.sum_abs + other.sum_abs,
            max_abs: self.max_abs.max(other.max_abs),
            sum_rel: self.sum_rel + other.sum_rel,
            max_rel: self.max_rel.max(other.max_rel),
            sum_rel_of_nonzero: self.sum_rel_of_nonzero + other.sum_rel_of_nonzero,
            nonzero: self.nonzero + other.nonzero,
            outside: self.outside + other.outside,
            magnitudes: [0, 1].map(|side| self.magnitudes[side].max(other.magnitudes[side])),
        }
    }
}

/// Sums of products of reference (r), target (t) and t - r (d), and the largest magnitudes.
#[derive(Clone, Copy, Default)]
pub struct Products {
    pub rr: f64,
    pub tt: f64,
    pub dd: f64,
    pub rt: f64,
    pub rd: f64,
    pub max_r: f64,
    pub max_t: f64,
    pub max_d: f64,
}

impl Products {
    pub fn join(self, other: Self) -> Self {
        Self {
            rr: self.rr + other.rr,
            tt: self.tt + other.tt,
            dd: self.dd + other.dd,
            rt: self.rt + other.rt,
            rd: self.rd + other.rd,
            max_r: self.max_r.max(other.max_r),
            max_t: self.max_t.max(other.max_t),
            max_d: self.max_d.max(other.max_d),
        }
    }
}
