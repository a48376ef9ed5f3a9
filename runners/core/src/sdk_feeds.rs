//! PopEF feeds through the Poplar SDK, which knows its format better than we do.

use std::path::Path;

use accelrig_feeds::popef::Popef;
use accelrig_feeds::{FeedFile, FeedWriter, Result};
use accelrig_ffi::{DeviceSpec, LoadOptions, ipu};

use crate::Context;
use crate::paths::has_extension;

/// A `.popef` that we cannot parse counts too: the SDK may read it, or the error should speak of that format.
pub fn is_popef(path: &Path) -> bool {
    Popef::is_popef(path) || has_extension(path, &["popef"])
}

pub fn can_read(path: &Path) -> bool {
    path.is_file() && is_popef(path) && ipu::check_feeds().is_ok()
}

/// Like [`FeedFile::open`], with the SDK's reader as the last resort.
pub fn open(path: &Path) -> Result<FeedFile> {
    open_for(path, &|_| true)
}

/// The same for [`FeedFile::open_for`].
pub fn open_for(path: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Result<FeedFile> {
    match FeedFile::open_for(path, is_wanted) {
        Err(_) if can_read(path) && Popef::open(path).is_err() => ipu::read_feeds(path).map(FeedFile::Named),
        opened => opened,
    }
}

/// An IPU's results are for Graphcore's tools, so its SDK writes their `.popef`.
pub fn finish(writer: FeedWriter, path: &Path, device: &str, context: &Context) -> Result<()> {
    let has_writer = |device: DeviceSpec| device.capabilities(&LoadOptions::default()).writes_popef;
    if has_extension(path, &["popef"]) && device.parse().is_ok_and(has_writer) {
        match ipu::check_feeds() {
            Ok(()) => return writer.finish_with(ipu::write_feeds),
            Err(cause) => context.warn(format!("{} is written without the SDK: {cause}", path.display())),
        }
    }
    writer.finish()
}
