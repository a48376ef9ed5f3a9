//! The files of one input, one for each sample.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_feeds::image::is_image;
use accelrig_feeds::{DType, Error, Result, StoredTensor, Tensor, TensorSpec};

use crate::inputs::expression::Sizes;
use crate::inputs::files::entry_in;
use crate::inputs::images::Images;
use crate::inputs::options::ImageOptions;
use crate::inputs::shapes::default_shapes;
use crate::inputs::split::{Division, divide};
use crate::paths::has_extension;

/// One of a model's inputs, as the flags leave it.
#[derive(Clone)]
pub struct Input {
    pub spec: TensorSpec,
    pub index: usize,
    pub batch_axis: usize,
}

pub struct SampleFiles {
    pub paths: Arc<[PathBuf]>,
    pub input: Input,
    /// If any file is an image.
    pub images: Option<Images>,
    /// The sizes that the flags give, for raw bytes.
    sizes: Sizes,
}

/// What a sample's file holds.
pub enum Content {
    /// A request or less, which is read whole when its turn comes.
    Small(DType, Division),
    Arrays(Vec<(StoredTensor, Division)>),
}

impl Input {
    pub fn divide(&self, path: &Path, shape: &[usize], counted: bool) -> Result<Division> {
        divide(shape, &self.spec, self.batch_axis, counted).ok_or_else(|| {
            let (name, wanted) = (&self.spec.name, self.spec.shape_text());
            Error::in_file(path, format!("the shape is {shape:?}, but input '{name}' is {wanted}"))
        })
    }

    pub fn raw_shape(&self, sizes: &Sizes) -> Result<Vec<usize>> {
        Ok(default_shapes(&[(&self.spec, self.batch_axis)], sizes.clone())?.swap_remove(0))
    }
}

impl SampleFiles {
    pub fn new(paths: Vec<PathBuf>, input: &Input, sizes: &Sizes, flags: &ImageOptions) -> Result<Self> {
        let image = paths.iter().find(|path| is_image(path));
        let images = image.map(|_| Images::new(flags, &input.spec)).transpose()?;
        Ok(Self { paths: paths.into(), input: input.clone(), images, sizes: sizes.clone() })
    }

    fn arrays(&self, path: &Path) -> Result<Vec<StoredTensor>> {
        let Input { spec, index, batch_axis } = &self.input;
        let named = entry_in(path, &spec.name, Some(*index));
        if let Some(entry) = named
            .or_else(|error| entry_in(path, &spec.name, None).ok().filter(|_| *index == 0).ok_or(error))?
        {
            return Ok(entry.parts);
        }
        // Raw bytes hold a whole batch, or one row of it.
        let mut shape = self.input.raw_shape(&self.sizes).map_err(|error| error.context(path.display()))?;
        let whole = StoredTensor::raw(path, spec.dtype, &shape);
        shape.get_mut(*batch_axis).into_iter().for_each(|rows| *rows = 1);
        Ok(vec![whole.or_else(|_| StoredTensor::raw(path, spec.dtype, &shape))?])
    }

    /// Reads only the file's header.
    pub fn examine(&self, sample: usize) -> Result<Content> {
        let path = &self.paths[sample];
        if let Some(images) = self.images.as_ref().filter(|_| is_image(path)) {
            return Ok(Content::Small(
                self.input.spec.dtype,
                self.input.divide(path, &images.shape_of(path)?, false)?,
            ));
        }
        let arrays = self.arrays(path)?;
        let counted = has_extension(path, &["popef"]);
        let divided = arrays
            .into_iter()
            .map(|it| self.input.divide(path, it.shape(), counted).map(|division| (it, division)));
        let mut arrays = divided.collect::<Result<Vec<_>>>()?;
        Ok(match arrays.pop() {
            Some((only, division)) if arrays.is_empty() && division.is_part_of_a_request() => {
                Content::Small(only.dtype(), division)
            }
            last => Content::Arrays(arrays.into_iter().chain(last).collect()),
        })
    }

    /// The elements of a [`Content::Small`] sample, in the input's type.
    pub fn load(&self, sample: usize) -> Result<Tensor> {
        let (path, dtype) = (&self.paths[sample], self.input.spec.dtype);
        let tensor = match self.images.as_ref().filter(|_| is_image(path)) {
            Some(images) => images.load(path)?,
            None => match &self.arrays(path)?[..] {
                [only] => only.read()?,
                _ => {
                    return Err(Error::in_file(
                        path,
                        "changed while it was in use; run again once it is complete",
                    ));
                }
            },
        };
        if tensor.dtype() == dtype {
            Ok(tensor)
        } else {
            tensor.cast(dtype).map_err(|error| error.context(path.display()))
        }
    }
}
