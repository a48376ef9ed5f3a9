//! Made-up inputs that a model can really use.

use std::ffi::OsStr;
use std::ops::RangeInclusive;

use accelrig_feeds::{DType, Result, Tensor, TensorSpec};
use accelrig_graph::OnnxModel;
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Filler {
    Zeros,
    Ones,
    Random,
}

impl Filler {
    pub fn named(word: &OsStr) -> Option<Self> {
        match word.to_str()? {
            "zeros" => Some(Self::Zeros),
            "ones" => Some(Self::Ones),
            "rand" => Some(Self::Random),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Constant(u8),
    /// Uniform in [0, 1).
    Fractions,
    /// Valid by construction: indices into a table of known size, or any bytes or truth values.
    Integers(RangeInclusive<i64>),
    /// Small integers for an input whose meaning is not known.
    GuessedInputs(RangeInclusive<i64>),
    /// The full length of the sequence that another input holds.
    SequenceLength,
}

impl Values {
    pub fn choose(filler: Filler, input: &TensorSpec, graph: Option<&OnnxModel>) -> Self {
        let name = input.name.to_lowercase();
        let has_word =
            |words: &[&str]| name.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
        let table_size = graph.and_then(|graph| graph.index_limit(&input.name)).filter(|&size| size > 0);
        match (filler, table_size) {
            (Filler::Zeros, _) => Self::Constant(0),
            (Filler::Ones, _) => Self::Constant(1),
            _ if name.replace("masked", "").contains("mask") => Self::Constant(1),
            (_, Some(size)) => Self::Integers(0..=(size as i64 - 1).min(largest_exact(input.dtype))),
            _ if input.dtype.is_float() => Self::Fractions,
            _ if input.dtype == DType::Bool => Self::Integers(0..=1),
            _ if graph.is_some_and(|graph| graph.is_divisor(&input.name)) => Self::GuessedInputs(1..=9),
            _ if has_word(&["len", "lens", "length", "lengths", "seqlen", "seqlens"]) => Self::SequenceLength,
            _ if input.dtype == DType::U8 => Self::Integers(0..=255),
            _ if input.dtype == DType::I8 => Self::Integers(-128..=127),
            // Without a graph to look into, only 0 and 1 are valid in every table.
            _ => Self::GuessedInputs(0..=if graph.is_some() { 9 } else { 1 }),
        }
    }

    pub fn is_guess(&self) -> bool {
        matches!(self, Self::GuessedInputs(_) | Self::SequenceLength)
    }

    /// The same `key` (seed, input, request) gives the same values on every machine.
    pub fn fill(&self, tensor: &mut Tensor, key: [u64; 3], sequence_length: usize) -> Result<()> {
        let mut seed = [0; 32];
        seed[..24].copy_from_slice(key.map(u64::to_le_bytes).as_flattened());
        let mut random = ChaCha8Rng::from_seed(seed);
        let dtype = tensor.dtype();
        // Only as many bits as the type holds, so that no value rounds up to 1.
        let steps = largest_exact(dtype).min(1 << 24) as u32;
        let next = || match self {
            Self::Constant(value) => f64::from(*value),
            Self::Fractions => f64::from(random.next_u32() % steps) / f64::from(steps),
            Self::Integers(range) | Self::GuessedInputs(range) => random.random_range(range.clone()) as f64,
            Self::SequenceLength => (sequence_length as i64).min(largest_exact(dtype)) as f64,
        };
        *tensor = Tensor::from_f64(dtype, tensor.shape(), std::iter::repeat_with(next).take(tensor.len()))?;
        Ok(())
    }
}

/// Up to here the type holds every whole number.
fn largest_exact(dtype: DType) -> i64 {
    match dtype {
        DType::Bool => 1,
        DType::I8 => i8::MAX.into(),
        DType::U8 => u8::MAX.into(),
        DType::BF16 => 1 << 8,
        DType::F16 => 1 << 11,
        DType::I16 => i16::MAX.into(),
        DType::U16 => u16::MAX.into(),
        DType::F32 => 1 << 24,
        _ => i32::MAX.into(),
    }
}
