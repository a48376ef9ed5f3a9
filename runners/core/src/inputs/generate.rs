//! Made-up inputs that a model can really use.

use std::ffi::OsStr;
use std::ops::RangeInclusive;

use accelrig_feeds::{DType, Result, Tensor, TensorSpec};
use accelrig_graph::{Extent, OnnxModel};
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
    /// Valid by construction: any bytes or truth values.
    Integers(RangeInclusive<i64>),
    /// Below `limit`, and below the size of each of `axes`, given as an input and its axis.
    Indices {
        limit: usize,
        axes: Vec<(usize, usize)>,
    },
    /// Into a table of unknown size. That is most likely one of the other inputs' `axes`.
    GuessedIndices {
        axes: Vec<(usize, usize)>,
    },
    /// Small integers for an input whose meaning is not known.
    GuessedInputs(RangeInclusive<i64>),
    /// The full length of the sequence that another input holds.
    SequenceLength,
}

impl Values {
    /// `declared` are all the model's inputs.
    pub fn choose(
        filler: Filler,
        input: &TensorSpec,
        declared: &[TensorSpec],
        graph: Option<&OnnxModel>,
    ) -> Self {
        let name = input.name.to_lowercase();
        let has_word =
            |words: &[&str]| name.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
        match (filler, graph.and_then(|graph| Self::indices(input, declared, graph))) {
            (Filler::Zeros, _) => Self::Constant(0),
            (Filler::Ones, _) => Self::Constant(1),
            _ if name.replace("masked", "").contains("mask") => Self::Constant(1),
            (_, Some(indices)) => indices,
            _ if input.dtype.is_float() => Self::Fractions,
            _ if input.dtype == DType::Bool => Self::Integers(0..=1),
            _ if graph.is_some_and(|graph| graph.is_divisor(&input.name)) => Self::GuessedInputs(1..=9),
            _ if has_word(&["len", "lens", "length", "lengths", "seqlen", "seqlens"]) => Self::SequenceLength,
            _ if input.dtype == DType::U8 => Self::Integers(0..=255),
            _ if input.dtype == DType::I8 => Self::Integers(-128..=127),
            _ if input.dtype == DType::U4 => Self::Integers(0..=15),
            _ if input.dtype == DType::I4 => Self::Integers(-8..=7),
            // Without a graph to look into, only 0 and 1 are valid in every table.
            _ => Self::GuessedInputs(0..=if graph.is_some() { 9 } else { 1 }),
        }
    }

    fn indices(input: &TensorSpec, declared: &[TensorSpec], graph: &OnnxModel) -> Option<Self> {
        let (mut limit, mut axes, indexed) = (usize::MAX, Vec::new(), graph.indexed_axes(&input.name));
        for extent in &indexed {
            match extent {
                Extent::Fixed(size @ 1..) => limit = limit.min(*size),
                Extent::OfInput(name, axis) => {
                    axes.extend(declared.iter().position(|it| it.name == *name).map(|at| (at, *axis)))
                }
                _ => {}
            }
        }
        if limit < usize::MAX || !axes.is_empty() {
            return Some(Self::Indices { limit, axes });
        }
        let others = declared.iter().enumerate().filter(|(_, other)| other.name != input.name);
        let axes = others
            .flat_map(|(at, other)| (0..other.dims.as_ref().map_or(0, Vec::len)).map(move |axis| (at, axis)));
        (!indexed.is_empty() && !input.dtype.is_float())
            .then(|| Self::GuessedIndices { axes: axes.collect() })
    }

    pub fn is_random(&self) -> bool {
        !matches!(self, Self::Constant(_) | Self::SequenceLength)
    }

    pub fn is_guess(&self) -> bool {
        matches!(self, Self::GuessedInputs(_) | Self::GuessedIndices { .. } | Self::SequenceLength)
    }

    /// The same `key` (seed, input, request) gives the same values on every machine. `shapes` are those of
    /// the request's inputs.
    pub fn fill(
        &self,
        tensor: &mut Tensor,
        key: [u64; 3],
        shapes: &[Vec<usize>],
        sequence_length: usize,
    ) -> Result<()> {
        let mut seed = [0; 32];
        seed[..24].copy_from_slice(key.map(u64::to_le_bytes).as_flattened());
        let mut random = ChaCha8Rng::from_seed(seed);
        let dtype = tensor.dtype();
        // Only as many bits as the type holds, so that no value rounds up to 1.
        let steps = largest_exact(dtype).min(1 << 24) as u32;
        let size = |&(input, axis): &(usize, usize)| shapes.get(input)?.get(axis).copied();
        let rows = match self {
            Self::Indices { limit, axes } => axes.iter().filter_map(size).fold(*limit, usize::min),
            Self::GuessedIndices { axes } => {
                axes.iter().filter_map(size).filter(|&it| it > 1).fold(10, usize::min)
            }
            _ => 1,
        };
        let last_row = (rows.clamp(1, i64::MAX as usize) as i64 - 1).min(largest_exact(dtype));
        let next = || match self {
            Self::Indices { .. } | Self::GuessedIndices { .. } => random.random_range(0..=last_row) as f64,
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
        DType::F4E2M1 => 2,
        DType::I4 => 7,
        DType::F8E5M2 | DType::F8E5M2FNUZ => 8,
        DType::U4 => 15,
        DType::F8E4M3FN | DType::F8E4M3FNUZ => 16,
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
