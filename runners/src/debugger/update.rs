//! `--update`: new values for weights.

use std::path::{Path, PathBuf};

use accelrig_core::names::nearest;
use accelrig_feeds::text::printable;
use accelrig_feeds::{DType, Dim, Error, FeedFile, Result, StoredTensor, Tensor, TensorSpec};
use accelrig_graph::OnnxModel;
use rand_mt::Mt;

use crate::console;

#[derive(Default)]
pub struct Updates {
    values: Vec<(String, Tensor)>,
    /// The files that values were read from.
    pub files: Vec<PathBuf>,
}

impl Updates {
    pub fn parse(pairs: &[String], model: &OnnxModel, seed: u32) -> Result<Self> {
        let known = [model.weight_names(), model.input_names()].concat();
        let (mut updates, mut random) = (Self::default(), Mt::new(seed));
        for pair in pairs {
            let (name, value) = split(pair, &known, model)?;
            let in_context = |error: Error| error.context(format!("'{}'", printable(name)));
            if updates.names().any(|earlier| earlier == name) {
                return Err(in_context(Error::input("is given twice")));
            }
            let spec = spec_of(model, name).map_err(in_context)?;
            let tensor = match value {
                "zeros" => filled(&spec, || 0.0),
                "ones" => filled(&spec, || 1.0),
                "rand" => filled(&spec, || cast_as_numpy(fraction(&mut random), spec.dtype)),
                path => {
                    updates.files.push(path.into());
                    from_file(Path::new(path), &spec)
                }
            };
            updates.values.push((name.into(), tensor.map_err(in_context)?));
            if value == "rand" && !spec.dtype.is_float() {
                console::note(format!(
                    "rand draws from [0, 1), so all of '{name}' gets the same {} value",
                    spec.dtype
                ));
            }
        }
        Ok(updates)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|(name, _)| name.as_str())
    }

    pub fn apply(&self, model: &OnnxModel) -> Result<OnnxModel> {
        if self.values.is_empty() {
            return Ok(model.clone());
        }
        model.with_weights(&Vec::from_iter(self.values.iter().map(|(name, tensor)| (name.as_str(), tensor))))
    }
}

/// Names and paths may both hold `=`, so the name is the longest start that the model knows.
fn split<'a>(pair: &'a str, known: &[&str], model: &OnnxModel) -> Result<(&'a str, &'a str)> {
    let mut splits = pair.rmatch_indices('=').map(|(at, _)| (&pair[..at], &pair[at + 1..]));
    if let Some(found) = splits.find(|(name, value)| known.contains(name) && !value.is_empty()) {
        return Ok(found);
    }
    Err(Error::input(match pair.split_once('=').filter(|(_, value)| !value.is_empty()) {
        None => format!("expected NAME=FILE|zeros|ones|rand, not '{}'", printable(pair)),
        Some((name, _)) if model.producer(name).is_some() => {
            format!("'{}' is computed by a node; name a weight or an input", printable(name))
        }
        Some((name, _)) => {
            format!(
                "there is no weight or input '{}'; the nearest are {}",
                printable(name),
                nearest(name, known)
            )
        }
    }))
}

fn spec_of(model: &OnnxModel, name: &str) -> Result<TensorSpec> {
    let stated = model.stated(name).ok_or_else(|| Error::input("the model does not state its type"))?;
    let unsupported = || Error::input(format!("values of type {} are not supported", stated.type_name));
    Ok(TensorSpec { name: name.into(), dtype: stated.dtype.ok_or_else(unsupported)?, dims: stated.dims })
}

fn filled(spec: &TensorSpec, next: impl FnMut() -> f64) -> Result<Tensor> {
    let shape = fixed_shape(spec)?;
    // A weight with no data behind it may claim any shape.
    if spec.dtype.bytes_for(&shape).is_none_or(|bytes| bytes > i32::MAX as usize) {
        return Err(Error::input(format!("{shape:?} takes over 2 GiB, which no ONNX file holds")));
    }
    Tensor::from_f64(spec.dtype, &shape, std::iter::repeat_with(next).take(shape.iter().product()))
}

fn fixed_shape(spec: &TensorSpec) -> Result<Vec<usize>> {
    let open = || {
        Error::input(format!("its shape, {}, is not fixed; give a .npy file", printable(&spec.shape_text())))
    };
    spec.fixed_shape().ok_or_else(open)
}

/// numpy's legacy `rand`: 53 bits from two draws.
fn fraction(random: &mut Mt) -> f64 {
    let (high, low) = (u64::from(random.next_u32() >> 5), u64::from(random.next_u32() >> 6));
    (high << 26 | low) as f64 / (1u64 << 53) as f64
}

fn cast_as_numpy(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::Bool => value.ceil(),
        _ if dtype.is_float() => value,
        _ => value.trunc(),
    }
}

fn from_file(path: &Path, spec: &TensorSpec) -> Result<Tensor> {
    let mut parts = match FeedFile::open(path)? {
        FeedFile::Single(entry) => entry.parts,
        FeedFile::Named(entries) => {
            entries.into_iter().filter(|it| it.name == spec.name).flat_map(|it| it.parts).collect()
        }
        FeedFile::Raw { .. } => vec![StoredTensor::raw(path, spec.dtype, &fixed_shape(spec)?)?],
    };
    let stored = parts.pop().filter(|_| parts.is_empty());
    let stored = stored.ok_or_else(|| Error::in_file(path, "does not hold one tensor of that name"))?;
    let fits = |dims: &Vec<Dim>| {
        dims.len() == stored.shape().len()
            && dims.iter().zip(stored.shape()).all(|(dim, &size)| dim.fixed().is_none_or(|it| it == size))
    };
    let is_flat_copy =
        |shape: &Vec<usize>| stored.shape().len() <= 1 && DType::U8.bytes_for(shape) == Some(stored.len());
    let shape = spec.dims.as_ref().is_none_or(fits).then(|| stored.shape().to_vec());
    let shape = shape.or(spec.fixed_shape().filter(is_flat_copy)).ok_or_else(|| {
        let wanted = printable(&spec.shape_text());
        Error::in_file(path, format!("has the shape {:?}, but the model needs {wanted}", stored.shape()))
    })?;
    let mut tensor = stored.read()?.cast(spec.dtype).map_err(|error| error.context(path.display()))?;
    if stored.dtype() != spec.dtype {
        console::note(format!("{}: converted from {} to {}", path.display(), stored.dtype(), spec.dtype));
    }
    tensor.reset(spec.dtype, &shape)?;
    Ok(tensor)
}
