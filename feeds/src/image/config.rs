//! Preprocessing as Hugging Face's `preprocessor_config.json` and timm's `config.json` state it.

use std::path::Path;

use serde::Deserialize;

use super::preprocessing::{Filter, Preprocessing, Resize, Size};
use crate::{Error, Result, text};

/// Processors for which a bare `size` is the shorter side. For the others it is a square.
const BY_SHORTER_SIDE: [&str; 8] =
    ["bit", "clip", "convnext", "detr", "mobilenet", "mobilevit", "poolformer", "yolos"];
/// From this size on, ConvNeXT's processor stretches an image instead of cropping it.
const UNCROPPED_SIZE: usize = 384;

#[derive(Deserialize)]
struct Config {
    image_processor_type: Option<String>,
    feature_extractor_type: Option<String>,
    do_resize: Option<bool>,
    size: Option<Extent>,
    max_size: Option<usize>,
    resample: Option<usize>,
    crop_pct: Option<f64>,
    do_center_crop: Option<bool>,
    crop_size: Option<Extent>,
    do_rescale: Option<bool>,
    rescale_factor: Option<f64>,
    do_normalize: Option<bool>,
    image_mean: Option<PerChannel>,
    image_std: Option<PerChannel>,
    #[serde(alias = "do_flip_channels")]
    do_flip_channel_order: Option<bool>,
    pretrained_cfg: Option<Timm>,
    #[serde(flatten)]
    others: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
struct Timm {
    input_size: [usize; 3],
    interpolation: String,
    crop_pct: Option<f64>,
    crop_mode: Option<String>,
    mean: PerChannel,
    std: PerChannel,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "a size is a number, or has height and width, or shortest_edge")]
enum Extent {
    Side(usize),
    Pair(Size),
    Both { height: usize, width: usize },
    Edges { shortest_edge: usize, longest_edge: Option<usize> },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "a mean or a std is one number, or three")]
enum PerChannel {
    All(f64),
    Grey([f64; 1]),
    Each([f64; 3]),
}

impl PerChannel {
    fn values(self) -> [f64; 3] {
        match self {
            Self::All(value) | Self::Grey([value]) => [value; 3],
            Self::Each(values) => values,
        }
    }
}

impl Extent {
    fn size(self) -> Size {
        match self {
            Self::Side(side) | Self::Edges { shortest_edge: side, .. } => [side; 2],
            Self::Pair([height, width]) | Self::Both { height, width } => [height, width],
        }
    }
}

impl Preprocessing {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&text::read(path)?).map_err(|error| error.context(path.display()))
    }

    pub fn parse(json: &str) -> Result<Self> {
        let config: Config = serde_json::from_str(json)
            .map_err(|cause| Error::input(format!("is no preprocessor_config.json: {cause}")))?;
        config.pretrained_cfg.as_ref().map_or_else(|| config.steps(), Timm::steps)
    }
}

impl Config {
    fn steps(&self) -> Result<Preprocessing> {
        if self.size.is_none() && self.image_mean.is_none() && self.do_rescale.is_none() {
            return Err(Error::input("says nothing of images: it has no `size` and no `image_mean`"));
        }
        // These change only labels, or a batch of unequal images.
        let is_harmless = |key: &str| {
            ["convert", "reduce_labels"].iter().any(|it| key.contains(it))
                || key == "do_pad" && self.kind().contains("detr")
        };
        let is_step = |key: &str| key.starts_with("do_") || ["rescale_offset", "include_top"].contains(&key);
        if let Some((key, _)) =
            self.others.iter().find(|(key, value)| is_step(key) && **value == true && !is_harmless(key))
        {
            return Err(Error::input(format!(
                "`{key}` is a step that accelrig lacks; save the preprocessed images as .npy"
            )));
        }
        let mut steps =
            Preprocessing { is_bgr: self.do_flip_channel_order == Some(true), ..Preprocessing::default() };
        if let Some(number) = self.resample {
            steps.filter =
                *Filter::ALL.get(number).ok_or_else(|| Error::input("`resample` must be 0 to 5"))?;
        }
        steps.crop = self.crop_size.filter(|_| self.do_center_crop != Some(false)).map(Extent::size);
        let kind = self.kind();
        let is_side_shorter =
            BY_SHORTER_SIDE.iter().any(|it| kind.contains(it)) || kind.is_empty() && steps.crop.is_some();
        steps.resize =
            self.size.filter(|_| self.do_resize != Some(false)).map(|size| match (size, self.crop_pct) {
                (Extent::Side(side) | Extent::Edges { shortest_edge: side, .. }, Some(part)) => {
                    if side >= UNCROPPED_SIZE && steps.crop.is_none() {
                        return Resize::To([side; 2]);
                    }
                    steps.crop.get_or_insert([side; 2]);
                    Resize::ShorterSide((side as f64 / part) as usize, None)
                }
                (Extent::Edges { shortest_edge, longest_edge }, _) => {
                    Resize::ShorterSide(shortest_edge, longest_edge)
                }
                (Extent::Side(side), _) if is_side_shorter => Resize::ShorterSide(side, self.max_size),
                _ => Resize::To(size.size()),
            });
        steps.rescale =
            if self.do_rescale == Some(false) { 1.0 } else { self.rescale_factor.unwrap_or(steps.rescale) };
        match (self.do_normalize, self.image_mean.zip(self.image_std)) {
            (Some(false), _) | (None, None) => {}
            (_, Some((mean, std))) => (steps.mean, steps.std) = (mean.values(), std.values()),
            (Some(true), None) => {
                return Err(Error::input("asks to normalise, but lacks `image_mean` or `image_std`"));
            }
        }
        Ok(steps)
    }

    fn kind(&self) -> String {
        self.image_processor_type
            .as_ref()
            .or(self.feature_extractor_type.as_ref())
            .map_or(String::new(), |it| it.to_lowercase())
    }
}

impl Timm {
    fn steps(&self) -> Result<Preprocessing> {
        let [_, height, width] = self.input_size;
        let scaled = [height, width].map(|side| (side as f64 / self.crop_pct.unwrap_or(0.875)) as usize);
        let resize = match self.crop_mode.as_deref().unwrap_or("center") {
            "squash" => Resize::To(scaled),
            "center" if height == width => Resize::ShorterSide(scaled[0], None),
            _ => {
                return Err(Error::input(
                    "crops in a way that accelrig lacks; save the preprocessed images as .npy",
                ));
            }
        };
        Ok(Preprocessing {
            resize: Some(resize),
            filter: Filter::named(&self.interpolation)
                .ok_or_else(|| Error::input("has an unknown `interpolation`"))?,
            crop: Some([height, width]),
            crops_at_even: true,
            mean: self.mean.values(),
            std: self.std.values(),
            ..Preprocessing::default()
        })
    }
}
