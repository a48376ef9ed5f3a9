//! From a file to upright pixels of 8 bits.

use std::io::{Cursor, Read};
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use crate::input_file::InputFile;
use crate::{Error, Result};

/// Pillow's limit. A few kilobytes of PNG can claim gigabytes.
const MOST_PIXELS: u64 = 89_478_485;
/// That many pixels of four 16-bit channels.
const MOST_BYTES: u64 = 8 * MOST_PIXELS;

/// Height and width.
pub type Size = [usize; 2];

/// Rows of grey or of RGB pixels.
pub struct Pixels {
    pub size: Size,
    pub channels: usize,
    pub bytes: Vec<u8>,
}

/// By its name.
pub fn is_image(path: &Path) -> bool {
    ImageFormat::from_path(path).is_ok_and(|format| format.reading_enabled())
}

pub(super) fn check_size([height, width]: Size) -> Result<()> {
    match (height as u64).saturating_mul(width as u64) {
        0 => Err(Error::input(format!("is {height} x {width}, which holds no pixel"))),
        1..=MOST_PIXELS => Ok(()),
        _ => Err(Error::input(format!(
            "is {height} x {width}, over the limit of {MOST_PIXELS} pixels, and may be a decompression bomb"
        ))),
    }
}

/// By content, since data sets hold PNGs that are named as JPEGs.
fn format_of(head: &[u8]) -> Result<ImageFormat> {
    match image::guess_format(head) {
        Ok(format) if format.reading_enabled() => Ok(format),
        Ok(format) => Err(Error::input(format!("is a {format:?} image; save it as JPEG, PNG or BMP"))),
        Err(_) if head.is_empty() => Err(Error::input("is empty")),
        Err(_) => Err(Error::input("is not a JPEG, PNG or BMP image")),
    }
}

fn read(path: &Path, most_bytes: u64) -> Result<Vec<u8>> {
    let file = InputFile::find(path)?;
    let mut bytes = Vec::with_capacity(file.len.min(most_bytes) as usize + 1);
    file.open()?.take(most_bytes).read_to_end(&mut bytes).map_err(|cause| file.error(cause))?;
    Ok(bytes)
}

/// Reads only the file's first bytes.
pub fn check(path: &Path) -> Result<()> {
    format_of(&read(path, 32)?).map(drop).map_err(|error| error.context(path.display()))
}

/// Once it is upright.
pub fn size_of(path: &Path) -> Result<Size> {
    let bytes = read(path, MOST_BYTES)?;
    open(&bytes).map(|(_, _, size)| size).map_err(|error| error.context(path.display()))
}

fn damaged(cause: image::ImageError) -> Error {
    Error::input(format!(
        "cannot be decoded: {}",
        cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
    ))
}

fn open(bytes: &[u8]) -> Result<(impl ImageDecoder, Orientation, Size)> {
    let format = format_of(bytes)?;
    // The decoder would paint the missing part grey.
    if format == ImageFormat::Jpeg && !is_whole_jpeg(bytes) {
        return Err(Error::input("is truncated: the JPEG has no end"));
    }
    let (mut reader, mut limits) = (ImageReader::with_format(Cursor::new(bytes), format), Limits::default());
    limits.max_alloc = Some(MOST_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    let ((width, height), orientation) =
        (decoder.dimensions(), decoder.orientation().unwrap_or(Orientation::NoTransforms));
    // EXIF's orientations 5 to 8 turn the image on its side.
    let size =
        if orientation.to_exif() > 4 { [width, height] } else { [height, width] }.map(|it| it as usize);
    check_size(size).map(|()| (decoder, orientation, size))
}

/// Whether an end marker follows the first scan. The segments before that may hold a thumbnail, with its own.
fn is_whole_jpeg(bytes: &[u8]) -> bool {
    let mut rest = &bytes[2..];
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        let length = u16::from_be_bytes([high, low]);
        rest = rest.get(2 + usize::from(length)..).unwrap_or_default();
    }
    rest.windows(2).rev().any(|pair| pair == [0xff, 0xd9])
}

/// `channels` is 1 or 3. Alpha is dropped.
pub(super) fn decode(path: &Path, channels: usize) -> Result<Pixels> {
    let file = read(path, MOST_BYTES)?;
    let upright = || {
        let (decoder, orientation, size) = open(&file)?;
        let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
        image.apply_orientation(orientation);
        Ok::<_, Error>((image, size))
    };
    let (image, size) = upright().map_err(|error| error.context(path.display()))?;
    let bytes = match image {
        DynamicImage::ImageLuma8(grey) if channels == 1 => grey.into_raw(),
        // ITU-R 601's weights, as in Pillow and OpenCV. The `image` crate's own are those of 709.
        colour if channels == 1 => {
            let luma =
                |[red, green, blue]: [u32; 3]| (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
            colour.into_rgb8().as_chunks().0.iter().map(|pixel| luma(pixel.map(u32::from)) as u8).collect()
        }
        image => image.into_rgb8().into_raw(),
    };
    Ok(Pixels { size, channels, bytes })
}
