//! Files of bare values, which take their shape from the other side: qnn-net-run's `.raw`, and RKNN's `.txt`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use accelrig_core::metrics::{self, Options};
use accelrig_feeds::{DType, Error, Result, StoredTensor, Tensor, TensorSpec, text};

use crate::compare::layout;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    /// Converted to float32, whatever the tensor's type.
    Float32,
    /// In the device's own type, which only `--dtype` can tell.
    Native(Option<DType>),
    /// One number on each line.
    Text,
}

pub struct FlatFile {
    path: PathBuf,
    encoding: Encoding,
    was_channels_last: AtomicBool,
}

impl FlatFile {
    pub fn new(path: PathBuf, encoding: Encoding) -> Self {
        Self { path, encoding, was_channels_last: AtomicBool::new(false) }
    }

    /// A vector, unless it has as many elements as `like`.
    pub fn read(&self, like: Option<(DType, &[usize])>) -> Result<Tensor> {
        let mut tensor = match self.encoding {
            Encoding::Text => self.parse()?,
            _ => {
                let bytes = self.path.metadata().map_err(|cause| Error::in_file(&self.path, cause))?.len();
                let dtype = self.dtype(bytes as usize, like)?;
                StoredTensor::raw(&self.path, dtype, &[bytes as usize / dtype.size()])?.read()?
            }
        };
        let Some((dtype, shape)) = like else { return Ok(tensor) };
        if tensor.len() == shape.iter().product::<usize>() {
            tensor.reset(tensor.dtype(), shape)?;
        }
        let integers = (!dtype.is_float()).then(|| tensor.cast(dtype).ok()).flatten();
        Ok(integers.filter(|integers| integers.values_f64().eq(tensor.values_f64())).unwrap_or(tensor))
    }

    /// A model's input, whose one open dimension follows from the number of values.
    pub fn read_input(&self, spec: &TensorSpec) -> Result<Tensor> {
        let Some(dims) = spec.dims.as_ref().filter(|_| spec.fixed_shape().is_none()) else {
            return self.read(spec.fixed_shape().as_deref().map(|shape| (spec.dtype, shape)));
        };
        let fixed = Vec::from_iter(dims.iter().filter_map(|dim| dim.fixed()));
        if fixed.len() + 1 < dims.len() {
            let cause = format!("has no shape, and input '{}' is {}", spec.name, spec.shape_text());
            return Err(Error::in_file(&self.path, cause).advice("move it away, and pass --input_data"));
        }
        let open = fixed.iter().fold(self.read(None)?.len(), |count, &size| count / size.max(1));
        self.read(Some((spec.dtype, &Vec::from_iter(dims.iter().map(|dim| dim.fixed().unwrap_or(open))))))
    }

    /// Qualcomm's converter moves the channels of some tensors to the last axis, and the files do not say of which.
    /// Values in the wrong order are about as far from `other` as noise is, so the right order stands out.
    pub fn read_beside(&self, other: &Tensor) -> Result<Tensor> {
        let (shape, tensor) = (other.shape(), self.read(Some((other.dtype(), other.shape())))?);
        if self.encoding == Encoding::Text || shape.len() < 3 || tensor.shape() != shape {
            return Ok(tensor);
        }
        let moved = layout::transposed(&tensor, shape, shape[2..].iter().product(), shape[1])?;
        let error = |tensor| metrics::measure(other, tensor, &Options::default()).rmse;
        let is_channels_last = 2.0 * error(&moved) < error(&tensor);
        self.was_channels_last.fetch_or(is_channels_last, Relaxed);
        Ok(if is_channels_last { moved } else { tensor })
    }

    pub fn was_channels_last(&self) -> bool {
        self.was_channels_last.load(Relaxed)
    }

    fn dtype(&self, bytes: usize, like: Option<(DType, &[usize])>) -> Result<DType> {
        let fits = |dtype: &DType| like.is_some_and(|(_, shape)| dtype.bytes_for(shape) == Some(bytes));
        let theirs = like.map(|(dtype, _)| dtype);
        match self.encoding {
            Encoding::Native(given) => {
                // The converter narrows int64. Narrower floats may be float16 or quantised, and the size cannot tell.
                let narrowed = theirs.filter(|&dtype| dtype == DType::I64).map(|_| DType::I32);
                let (integers, floats): (Vec<_>, Vec<_>) =
                    theirs.into_iter().chain(narrowed).partition(|dtype| !dtype.is_float());
                // One run has files of several types, and the flag is meant for its floats.
                integers.into_iter().chain(given).chain(floats).find(fits).or(given).ok_or_else(|| {
                    Error::in_file(&self.path, "is in the device's own type, which it does not state").advice(
                        "pass --dtype float16 if it is that, or run qnn-net-run without --use_native_output_files",
                    )
                })
            }
            _ => Ok(DType::F32),
        }
    }

    fn parse(&self) -> Result<Tensor> {
        let number = |(index, word): (usize, &str)| {
            let cause = |_| Error::in_file(&self.path, format!("value {} is not a number", index + 1));
            word.parse::<f32>().map_err(cause)
        };
        let values =
            text::read(&self.path)?.split_whitespace().enumerate().map(number).collect::<Result<_>>();
        values.and_then(|values: Vec<f32>| Tensor::from_slice(&[values.len()], &values))
    }
}
