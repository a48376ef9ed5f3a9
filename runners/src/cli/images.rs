//! The flags that turn images into tensors.

use std::path::PathBuf;

use accelrig_core::inputs::ImageOptions;
use accelrig_feeds::image::{Filter, Resize, Size};
use clap::{Args, ValueEnum};

#[derive(Args, Default)]
#[command(next_help_heading = "Images")]
pub struct ImageArgs {
    /// Take the steps from a Hugging Face preprocessor_config.json, or timm's config.json. The flags override it.
    #[arg(long, value_name = "FILE")]
    preprocess: Option<PathBuf>,
    /// The shorter side, such as 256, or both, such as 224x224 [default: the input's size].
    #[arg(long, value_name = "N|HxW", value_parser = resize)]
    resize: Option<Resize>,
    /// The filter of --resize [default: bilinear].
    #[arg(long, value_name = "FILTER")]
    interpolation: Option<Interpolation>,
    /// Then keep this much of the centre [default: the input's size].
    #[arg(long, value_name = "N|HxW", value_parser = size)]
    crop: Option<Size>,
    /// Multiplies the pixels, which are 0 to 255 [default: 1/255; 1 for integers, or a --mean in bytes].
    #[arg(long, value_name = "FACTOR", value_parser = number)]
    rescale: Option<f64>,
    /// Subtracted from each channel.
    #[arg(long, value_name = "R,G,B", value_parser = channels, allow_hyphen_values = true)]
    mean: Option<[f64; 3]>,
    /// Then divides each channel.
    #[arg(long, value_name = "R,G,B", value_parser = channels)]
    std: Option<[f64; 3]>,
    /// Put blue first. --mean and --std are then in that order too.
    #[arg(long)]
    bgr: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Interpolation {
    Nearest,
    Bilinear,
    Bicubic,
    Lanczos,
}

impl ImageArgs {
    pub fn options(&self) -> ImageOptions {
        let mut options = ImageOptions::default();
        (options.preprocess, options.resize, options.crop) =
            (self.preprocess.clone(), self.resize, self.crop);
        (options.rescale, options.mean, options.std, options.bgr) =
            (self.rescale, self.mean, self.std, self.bgr);
        options.interpolation = self.interpolation.map(|filter| match filter {
            Interpolation::Nearest => Filter::Nearest,
            Interpolation::Bilinear => Filter::Bilinear,
            Interpolation::Bicubic => Filter::Bicubic,
            Interpolation::Lanczos => Filter::Lanczos,
        });
        options
    }
}

const SIDE_SEPARATORS: [char; 3] = ['x', 'X', ','];

fn size(text: &str) -> Result<Size, &'static str> {
    let side = |text: &str| text.trim().parse().ok().filter(|side| (1..=65_535).contains(side));
    let (height, width) = text.split_once(SIDE_SEPARATORS).unwrap_or((text, text));
    side(height).zip(side(width)).map(Into::into).ok_or("expected pixels, such as 224 or 480x640")
}

fn resize(text: &str) -> Result<Resize, &'static str> {
    size(text).map(|size| {
        if text.contains(SIDE_SEPARATORS) { Resize::To(size) } else { Resize::ShorterSide(size[0], None) }
    })
}

fn number(text: &str) -> Result<f64, &'static str> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let quotient = above.trim().parse().ok().zip(below.trim().parse().ok()).map(|(a, b): (f64, f64)| a / b);
    quotient.filter(|it| it.is_finite()).ok_or("expected a number, such as 0.5 or 1/255")
}

fn channels(text: &str) -> Result<[f64; 3], &'static str> {
    let values = text.trim().trim_matches(['[', ']', '(', ')']).split(',').map(number);
    match values.collect::<Result<Vec<_>, _>>()?[..] {
        [all] => Ok([all; 3]),
        [red, green, blue] => Ok([red, green, blue]),
        _ => Err("expected one number, or three joined by commas"),
    }
}
