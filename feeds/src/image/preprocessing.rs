//! Resizing, cropping and normalising an image, and laying it out for a model.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

pub use super::decode::Size;
use super::decode::{Pixels, check_size, decode};
use crate::{DType, Error, Result, Tensor};

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Resize {
    To(Size),
    /// Keeps the proportions. The shorter side gets the first length, unless the longer would exceed the second.
    ShorterSide(usize, Option<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Filter {
    Nearest,
    Bilinear,
    Bicubic,
    Lanczos,
    Box,
    Hamming,
}

/// The steps, in their order. The default gives RGB in 0..1, at the image's own size.
#[derive(Clone, Debug)]
pub struct Preprocessing {
    pub resize: Option<Resize>,
    pub filter: Filter,
    /// From the centre.
    pub crop: Option<Size>,
    /// Where a crop cannot be centred, torchvision starts at an even pixel, and Hugging Face at the earlier one.
    pub crops_at_even: bool,
    /// Multiplies pixels of 0 to 255.
    pub rescale: f64,
    /// In the order of the tensor's channels.
    pub mean: [f64; 3],
    pub std: [f64; 3],
    pub is_bgr: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    /// 1 or 3.
    pub channels: usize,
    pub has_channels_last: bool,
}

impl Default for Preprocessing {
    fn default() -> Self {
        Self {
            resize: None,
            filter: Filter::Bilinear,
            crop: None,
            crops_at_even: false,
            rescale: 1.0 / 255.0,
            mean: [0.0; 3],
            std: [1.0; 3],
            is_bgr: false,
        }
    }
}

impl Resize {
    fn of(self, [height, width]: Size) -> Size {
        let (short, long) = (height.min(width) as f64, height.max(width) as f64);
        let (short, long) = match self {
            Self::To(size) => return size,
            Self::ShorterSide(wanted, Some(most)) if wanted as f64 * long / short > most as f64 => {
                ((most as f64 * short / long).round() as usize, most)
            }
            Self::ShorterSide(wanted, _) => (wanted, (wanted as f64 * long / short) as usize),
        };
        if height < width { [short, long] } else { [long, short] }
    }
}

impl Preprocessing {
    /// The size of every result, if it does not depend on the image.
    pub fn fixed_size(&self) -> Option<Size> {
        self.crop.or(if let Some(Resize::To(size)) = self.resize { Some(size) } else { None })
    }

    pub fn size_for(&self, image: Size) -> Size {
        self.crop.or(self.resize.map(|resize| resize.of(image))).unwrap_or(image)
    }

    /// A float32 tensor of three axes.
    pub fn load(&self, path: &Path, layout: Layout) -> Result<Tensor> {
        let mut pixels = decode(path, layout.channels)?;
        let about = |error: Error| error.context(path.display());
        if let Some(size) = self.resize.map(|resize| resize.of(pixels.size)) {
            // Pillow resizes the rows first, and rounds in between.
            for step in [[pixels.size[0], size[1]], size] {
                check_size(step).map_err(|error| about(error.context("once resized, it")))?;
                pixels = resized(pixels, step, self.filter).map_err(about)?;
            }
        }
        self.normalised(&pixels, layout).map_err(about)
    }

    fn normalised(&self, pixels: &Pixels, layout: Layout) -> Result<Tensor> {
        let (&Pixels { size, channels, .. }, [height, width]) = (pixels, self.crop.unwrap_or(pixels.size));
        let margin = |spare: usize| spare / 2 + usize::from(self.crops_at_even && spare % 4 == 3);
        let Some((top, left)) = size[0].checked_sub(height).zip(size[1].checked_sub(width)) else {
            let cause = format!("is {} x {}, too small for a crop of {height} x {width}", size[0], size[1]);
            return Err(Error::input(cause).advice(format!("pass --resize {}", height.max(width))));
        };
        let (top, left) = (margin(top), margin(left));
        let shape =
            if layout.has_channels_last { [height, width, channels] } else { [channels, height, width] };
        let mut tensor = Tensor::zeros(DType::F32, &shape)?;
        let values: &mut [f32] = bytemuck::cast_slice_mut(tensor.bytes_mut());
        for channel in 0..channels {
            let table: [f32; 256] = std::array::from_fn(|pixel| {
                ((pixel as f64 * self.rescale - self.mean[channel]) / self.std[channel]) as f32
            });
            let source = if self.is_bgr { channels - 1 - channel } else { channel };
            let (first, step) =
                if layout.has_channels_last { (channel, channels) } else { (channel * height * width, 1) };
            for (row, from) in pixels.bytes.chunks(size[1] * channels).skip(top).take(height).enumerate() {
                let from = from[left * channels..][..width * channels].chunks_exact(channels);
                let to = values[first + row * width * step..].iter_mut().step_by(step);
                from.zip(to).for_each(|(pixel, value)| *value = table[usize::from(pixel[source])]);
            }
        }
        Ok(tensor)
    }
}

fn resized(pixels: Pixels, size: Size, filter: Filter) -> Result<Pixels> {
    fn resize<P: PixelTrait>(from: &Pixels, to: &mut Pixels, options: &ResizeOptions) -> Result<()> {
        let [[height, width], [new_height, new_width]] =
            [from.size, to.size].map(|size| size.map(|it| it as u32));
        let from = TypedImageRef::<P>::from_buffer(width, height, &from.bytes).map_err(Error::input)?;
        let mut to =
            TypedImage::<P>::from_buffer(new_width, new_height, &mut to.bytes).map_err(Error::input)?;
        Resizer::new().resize_typed(&from, &mut to, options).map_err(Error::input)
    }
    if size == pixels.size {
        return Ok(pixels);
    }
    let options = ResizeOptions::new().use_alpha(false).resize_alg(match filter {
        Filter::Nearest => ResizeAlg::Nearest,
        Filter::Bilinear => ResizeAlg::Convolution(FilterType::Bilinear),
        Filter::Bicubic => ResizeAlg::Convolution(FilterType::CatmullRom),
        Filter::Lanczos => ResizeAlg::Convolution(FilterType::Lanczos3),
        Filter::Box => ResizeAlg::Convolution(FilterType::Box),
        Filter::Hamming => ResizeAlg::Convolution(FilterType::Hamming),
    });
    let mut result =
        Pixels { size, channels: pixels.channels, bytes: vec![0; size[0] * size[1] * pixels.channels] };
    let resize = if pixels.channels == 1 { resize::<U8> } else { resize::<U8x3> };
    resize(&pixels, &mut result, &options).map(|()| result)
}

impl Filter {
    /// By Pillow's number for each.
    pub const ALL: [Self; 6] =
        [Self::Nearest, Self::Lanczos, Self::Bilinear, Self::Bicubic, Self::Box, Self::Hamming];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|filter| filter.to_string().eq_ignore_ascii_case(name))
    }
}

impl Display for Filter {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Preprocessing {
    /// What is done to an image, in words.
    pub fn describe(&self, layout: Layout) -> String {
        let colours = [["RGB", "BGR"][usize::from(self.is_bgr)], "grey"][usize::from(layout.channels == 1)];
        let mut steps = vec![format!("turned upright, read as {colours} without alpha")];
        steps.extend(self.resize.map(|resize| match resize {
            Resize::To([height, width]) => format!("resized to {height} x {width} ({})", self.filter),
            Resize::ShorterSide(side, most) => {
                let most = most.map_or(String::new(), |most| format!(" and a longer of at most {most}"));
                format!("resized to a shorter side of {side}{most} ({})", self.filter)
            }
        }));
        steps.extend(self.crop.map(|[height, width]| format!("cropped to the central {height} x {width}")));
        steps.push(format!("scaled to 0..{}", (255.0 * self.rescale) as f32));
        let list =
            |values: [f64; 3]| Vec::from_iter(values[..layout.channels].iter().map(f64::to_string)).join(",");
        if (self.mean, self.std) != ([0.0; 3], [1.0; 3]) {
            steps.push(format!("normalised by mean {} and std {}", list(self.mean), list(self.std)));
        }
        steps.push(format!("laid out as {}", if layout.has_channels_last { "NHWC" } else { "NCHW" }));
        steps.join(", ")
    }
}
