//! Conversion between element types, by value.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

use crate::narrow::Codes;
use crate::{DType, Error, Result, Tensor};

/// Evaluates `$body` with `$T` standing for the Rust type of `$dtype`.
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!($dtype, $T, $body, Bool RawBool, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32,
            I64 i64, F16 f16, BF16 bf16, F32 f32, F64 f64)
    };
    ($dtype:expr, $T:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $dtype {
            $(DType::$variant => {
                type $T = $rust;
                $body
            })*
            narrow => unreachable!("{narrow} goes through its table"),
        }
    };
}

impl Tensor {
    /// The same values in another type. Floats round to nearest; any other change of value is an error.
    pub fn cast(&self, to: DType) -> Result<Tensor> {
        let mut out = Tensor::empty(to);
        self.cast_into(to, &mut out)?;
        Ok(out)
    }

    /// Like [`cast`](Self::cast), reusing the buffer of `out`, whose values are unspecified after an error.
    pub fn cast_into(&self, to: DType, out: &mut Tensor) -> Result<()> {
        if to == self.dtype() {
            return out.copy_from(self);
        }
        out.reset(to, self.shape())?;
        if to.is_narrow() || self.dtype().is_narrow() {
            return fill_any(out, self.values_f64()).map(drop);
        }
        with_type!(self.dtype(), Source => {
            let numbers = bytemuck::cast_slice::<u8, Source>(self.bytes()).iter().map(|value| value.number());
            with_type!(to, Target => fill::<Target>(out, numbers)).map(drop)
        })
    }

    /// Builds a tensor in row-major order, with the checks of [`cast`](Self::cast). `values` must hold
    /// one value per element, or be endless like [`std::iter::repeat`].
    pub fn from_f64(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Result<Tensor> {
        let mut tensor = Tensor::zeros(dtype, shape)?;
        let mut numbers = values.into_iter();
        let endless = numbers.size_hint() == (usize::MAX, None);
        let filled = fill_any(&mut tensor, &mut numbers)?;
        let miscounted = |given: &str| {
            Error::input(format!("{given}{filled} values do not make a {dtype} {shape:?} tensor"))
        };
        if filled < tensor.len() {
            return Err(miscounted(""));
        }
        if !endless && numbers.next().is_some() {
            return Err(miscounted("more than "));
        }
        Ok(tensor)
    }
}

/// Like [`fill`], for a tensor of any type.
fn fill_any(out: &mut Tensor, values: impl Iterator<Item = f64>) -> Result<usize> {
    let to = out.dtype();
    let Some(codes) = Codes::of(to) else {
        return with_type!(to, Target => fill::<Target>(out, values.map(Number::Float)));
    };
    let mut filled = 0;
    for (element, value) in out.bytes_mut().iter_mut().zip(values) {
        let code = codes.nearest(value).filter(|&code| to.is_float() || codes.value(code) == value);
        *element = code.ok_or_else(|| refusal(Number::Float(value), filled, to))?;
        filled += 1;
    }
    Ok(filled)
}

/// Returns how many elements it wrote.
fn fill<T: Scalar>(out: &mut Tensor, numbers: impl Iterator<Item = Number>) -> Result<usize> {
    let to = out.dtype();
    let mut filled = 0;
    for (element, number) in bytemuck::cast_slice_mut::<u8, T>(out.bytes_mut()).iter_mut().zip(numbers) {
        *element = T::from_number(number).ok_or_else(|| refusal(number, filled, to))?;
        filled += 1;
    }
    Ok(filled)
}

#[cold]
fn refusal(number: Number, index: usize, to: DType) -> Error {
    let reason = match number {
        _ if to == DType::Bool => "only 0 and 1 can",
        Number::Float(value) if !value.is_finite() => "it is not finite",
        Number::Float(value) if !to.is_float() && value.fract() != 0.0 => "its fraction would be cut",
        _ => "it does not fit",
    };
    Error::input(format!("the value {number} at index {index} cannot become {to}: {reason}"))
}

/// Any element, exactly.
#[derive(Clone, Copy)]
enum Number {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            // Unlike Display, this does not spell 1e300 out.
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

trait Scalar: Pod {
    fn number(self) -> Number;
    fn from_number(number: Number) -> Option<Self>;
}

/// A bool as a runtime may leave it: any byte but zero is true.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct RawBool(u8);

impl Scalar for RawBool {
    #[inline]
    fn number(self) -> Number {
        Number::Unsigned(u64::from(self.0 != 0))
    }

    #[inline]
    fn from_number(number: Number) -> Option<Self> {
        u8::from_number(number).filter(|&byte| byte <= 1).map(Self)
    }
}

macro_rules! integers {
    ($variant:ident: $($rust:ty),*) => {$(
        impl Scalar for $rust {
            #[inline]
            fn number(self) -> Number {
                Number::$variant(self.into())
            }

            #[inline]
            fn from_number(number: Number) -> Option<Self> {
                match number {
                    Number::Signed(value) => value.try_into().ok(),
                    Number::Unsigned(value) => value.try_into().ok(),
                    Number::Float(value) => {
                        // A 64-bit MAX rounds up as a float, so the round trip alone would pass MAX + 1.
                        let integer = value as Self;
                        (integer as f64 == value && value < Self::MAX as f64 + 1.0).then_some(integer)
                    }
                }
            }
        }
    )*};
}

integers!(Signed: i8, i16, i32, i64);
integers!(Unsigned: u8, u16, u32, u64);

macro_rules! floats {
    ($($rust:ty => |$value:ident| $round:expr;)*) => {$(
        impl Scalar for $rust {
            #[inline]
            fn number(self) -> Number {
                Number::Float(self.into())
            }

            #[inline]
            fn from_number(number: Number) -> Option<Self> {
                let (rounded, was_finite): (Self, bool) = match number {
                    Number::Signed($value) => ($round, true),
                    Number::Unsigned($value) => ($round, true),
                    Number::Float($value) => ($round, $value.is_finite()),
                };
                (rounded.is_finite() || !was_finite).then_some(rounded)
            }
        }
    )*};
}

floats! {
    f16 => |value| f16::from_f32(round_to_odd(value as f64));
    bf16 => |value| bf16::from_f32(round_to_odd(value as f64));
    f32 => |value| value as f32;
    f64 => |value| value as f64;
}

/// Narrows so that a second rounding gives what a single one would. `half`'s own conversions from f64
/// drop low bits first, and so break near-ties the wrong way.
#[inline]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let bits = nearest.to_bits();
    if f64::from(nearest) == value || !nearest.is_finite() || bits % 2 == 1 {
        return nearest;
    }
    f32::from_bits(if f64::from(nearest).abs() < value.abs() { bits + 1 } else { bits - 1 })
}
