//! The preprocessing that the flags ask for, fitted to one input of a model.

use std::path::Path;

use accelrig_feeds::image::{self, Layout, Preprocessing, Resize, Size};
use accelrig_feeds::{Dim, Error, Result, Tensor, TensorSpec};

use super::options::ImageOptions;

/// A mean or a deviation over this cannot be meant for pixels in 0..1.
const LARGEST_FRACTION: f64 = 10.0;

#[derive(Clone)]
pub struct Images {
    steps: Preprocessing,
    layout: Layout,
    /// Whether the input has an axis for the channels. A grey one may lack it.
    has_channel_axis: bool,
    pub has_batch_axis: bool,
}

fn stated(flags: &ImageOptions, input: &TensorSpec) -> Result<Preprocessing> {
    let mut steps = flags.preprocess.as_deref().map_or(Ok(Preprocessing::default()), Preprocessing::read)?;
    (steps.resize, steps.crop) = (flags.resize.or(steps.resize), flags.crop.or(steps.crop));
    (steps.mean, steps.std) = (flags.mean.unwrap_or(steps.mean), flags.std.unwrap_or(steps.std));
    (steps.filter, steps.is_bgr) = (flags.interpolation.unwrap_or(steps.filter), flags.bgr || steps.is_bgr);
    let is_in_bytes = flags.mean.iter().chain(&flags.std).flatten().any(|&it| it > LARGEST_FRACTION);
    steps.rescale =
        flags.rescale.unwrap_or(if is_in_bytes || !input.dtype.is_float() { 1.0 } else { steps.rescale });
    if !steps.std.iter().all(|it| it.is_normal())
        || !steps.mean.iter().chain([&steps.rescale]).all(|it| it.is_finite())
    {
        return Err(Error::input(
            "--mean, --std, --rescale: each must be a finite number, and no std may be 0",
        ));
    }
    let is_whole = |value: &f64| value.fract() == 0.0;
    if !input.dtype.is_float()
        && (steps.std != [1.0; 3] || !steps.mean.iter().chain([&steps.rescale]).all(is_whole))
    {
        return Err(Error::input(format!(
            "input '{}' is {}, and cannot hold normalised pixels; leave out --mean, --std and --preprocess",
            input.name, input.dtype
        )));
    }
    Ok(steps)
}

impl Images {
    pub fn new(flags: &ImageOptions, input: &TensorSpec) -> Result<Self> {
        let (mut steps, dims) = (stated(flags, input)?, input.dims.as_deref().unwrap_or_default());
        let channels = |dim: &Dim| match dim {
            Dim::Named(name) if name.to_lowercase().contains("channel") || name.eq_ignore_ascii_case("c") => {
                Some(3)
            }
            dim => dim.fixed().filter(|count| [1, 3].contains(count)),
        };
        let has_batch_axis = dims.len() == 4
            || matches!(dims, [rows, _, last] if rows.fixed() != Some(3) && channels(last).is_none());
        let (count, has_channels_last, sides) = match &dims[usize::from(has_batch_axis)..] {
            [height, width] if has_batch_axis => (Some(1), false, [height, width]),
            [first, height, width] if channels(first).is_some() => (channels(first), false, [height, width]),
            [height, width, last] => (channels(last), true, [height, width]),
            _ => (None, false, [&Dim::Unknown; 2]),
        };
        let Some(channels) = count else {
            return Err(Error::input(format!(
                "input '{}' is {}, and images need NCHW or NHWC with 1 or 3 channels; if it is so, say it with --input_shape",
                input.name,
                input.shape_text()
            )));
        };
        if let [Some(height), Some(width)] = sides.map(Dim::fixed) {
            fit(&mut steps, [height, width], &input.name)?;
        }
        if channels == 1 && [steps.mean, steps.std].iter().any(|it| it.iter().any(|value| *value != it[0])) {
            return Err(Error::input(format!(
                "input '{}' is grey, so --mean and --std take one value each",
                input.name
            )));
        }
        let has_channel_axis = dims.len() == 4 || !has_batch_axis;
        Ok(Self { steps, layout: Layout { channels, has_channels_last }, has_channel_axis, has_batch_axis })
    }

    /// Of the tensor that the file gives. Where that is the same for all, only the file's kind is checked.
    pub fn shape_of(&self, path: &Path) -> Result<Vec<usize>> {
        let [height, width] = match self.steps.fixed_size() {
            Some(size) => image::check(path).map(|()| size)?,
            None => self.steps.size_for(image::size_of(path)?),
        };
        let mut shape = vec![height, width];
        if self.has_channel_axis {
            shape.insert(if self.layout.has_channels_last { 2 } else { 0 }, self.layout.channels);
        }
        shape.splice(..0, self.has_batch_axis.then_some(1));
        Ok(shape)
    }

    pub fn load(&self, path: &Path) -> Result<Tensor> {
        self.steps.load(path, self.layout)
    }

    pub fn describe(&self) -> String {
        self.steps.describe(self.layout)
    }
}

/// Makes the steps end at the input's `size`.
fn fit(steps: &mut Preprocessing, size: Size, name: &str) -> Result<()> {
    match (steps.resize, steps.crop) {
        (None, None) => steps.resize = Some(Resize::To(size)),
        (Some(resize), None) if resize != Resize::To(size) => steps.crop = Some(size),
        (_, Some([height, width])) if [height, width] != size => {
            let [rows, columns] = size;
            return Err(Error::input(format!(
                "the images are cropped to {height} x {width}, but input '{name}' takes {rows} x {columns}; pass --crop {rows}x{columns}"
            )));
        }
        _ => {}
    }
    Ok(())
}
