use accelrig_feeds::Result;

use crate::{Availability, Device, LoadOptions, Model};

pub(crate) fn load(_rank: u8, model: &Model, _options: &LoadOptions) -> Result<Box<dyn Device>> {
    Err(model.source.refusal())
}

pub(crate) fn survey() -> Vec<Availability> {
    Vec::new()
}
