//! Floats of 8 and 4 bits, and integers of 4. An element is a code in a byte, and a table gives its value.

use std::sync::LazyLock;

use crate::DType;

/// The value of each code of a narrow type.
pub(crate) struct Codes {
    values: [f64; 256],
    /// The finite values in rising order, each with its code.
    ladder: Vec<(f64, u8)>,
}

fn float(code: u8, [exponent_bits, fraction_bits, bias]: [i32; 3]) -> f64 {
    let code = i32::from(code);
    let (exponent, fraction) =
        (code >> fraction_bits & ((1 << exponent_bits) - 1), code & ((1 << fraction_bits) - 1));
    let significand = fraction + if exponent > 0 { 1 << fraction_bits } else { 0 };
    let magnitude = f64::from(significand) * 2_f64.powi(exponent.max(1) - bias - fraction_bits);
    if code >> (exponent_bits + fraction_bits) & 1 == 1 { -magnitude } else { magnitude }
}

fn decode(dtype: DType, code: u8) -> f64 {
    match (dtype, code & 0x7f) {
        (DType::F8E4M3FN, 0x7f) | (DType::F8E5M2, 0x7d..) => f64::NAN,
        (DType::F8E4M3FNUZ | DType::F8E5M2FNUZ, _) if code == 0x80 => f64::NAN,
        (DType::F8E5M2, 0x7c) => float(code, [5, 2, 15]) * f64::INFINITY,
        (DType::F8E4M3FN, _) => float(code, [4, 3, 7]),
        (DType::F8E4M3FNUZ, _) => float(code, [4, 3, 8]),
        (DType::F8E5M2, _) => float(code, [5, 2, 15]),
        (DType::F8E5M2FNUZ, _) => float(code, [5, 2, 16]),
        (DType::F4E2M1, _) => float(code, [2, 1, 1]),
        (DType::I4, _) => f64::from((code << 4).cast_signed() >> 4),
        _ => f64::from(code & 0xf),
    }
}

impl Codes {
    /// `None` unless `dtype` is narrow.
    pub fn of(dtype: DType) -> Option<&'static Self> {
        static TABLES: LazyLock<Vec<Codes>> =
            LazyLock::new(|| DType::NARROW.iter().map(|&it| Codes::new(it)).collect());
        DType::NARROW.iter().position(|&it| it == dtype).map(|at| &TABLES[at])
    }

    fn new(dtype: DType) -> Self {
        let values = std::array::from_fn(|code| decode(dtype, code as u8));
        let codes = values.into_iter().zip(0..=if dtype.is_packed() { 0xf } else { 0xff });
        let mut ladder = Vec::from_iter(codes.filter(|(value, _)| value.is_finite()));
        ladder.sort_by(|a, b| a.0.total_cmp(&b.0));
        Self { values, ladder }
    }

    pub fn value(&self, code: u8) -> f64 {
        self.values[usize::from(code)]
    }

    /// The code of the nearest value, or of the even one at a tie. `None` if the type has no room for `value`.
    pub fn nearest(&self, value: f64) -> Option<u8> {
        if !value.is_finite() {
            let is_same = |it: &f64| *it == value || it.is_nan() && value.is_nan();
            return self.values.iter().position(is_same).map(|code| code as u8);
        }
        let above = self.ladder.partition_point(|it| it.0.total_cmp(&value).is_lt());
        let [low, high] = *self.ladder[above.clamp(1, self.ladder.len() - 1) - 1..].first_chunk()?;
        let (down, up) = ((value - low.0).abs(), (high.0 - value).abs());
        let is_low = value.total_cmp(&high.0).is_lt() && (down < up || down == up && low.1 % 2 == 0);
        let (chosen, distance) = if is_low { (low.1, down) } else { (high.1, up) };
        (distance <= (high.0 - low.0) / 2.0).then_some(chosen)
    }
}

/// Two elements a byte, the first in the low half.
pub(crate) fn pack(elements: &[u8]) -> impl Iterator<Item = u8> {
    elements.chunks(2).map(|pair| pair[0] & 0xf | pair.get(1).map_or(0, |high| high << 4))
}

impl DType {
    /// The value of one element of a narrow type; NaN for any other type.
    pub fn narrow_value(self, code: u8) -> f64 {
        Codes::of(self).map_or(f64::NAN, |codes| codes.value(code))
    }
}
