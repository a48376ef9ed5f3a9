//! Bounds on what a model file can make us hold in memory.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use accelrig_feeds::{Error, Result};

/// The largest message that other protobuf parsers accept.
pub const MAX_MESSAGE_BYTES: u64 = i32::MAX as u64;

/// The most nodes in a graph, and entries in any other list of messages.
/// An entry of two bytes in the file takes hundreds of bytes in memory.
pub const MAX_ENTRIES: usize = 1_000_000;

/// For values that a file only implies: a sparse weight, or a graph's constants with their repeats filled in.
const MAX_EXPANDED_BYTES: usize = 4 << 30;

pub fn check_expansion(bytes: usize) -> Result<()> {
    if bytes <= MAX_EXPANDED_BYTES {
        return Ok(());
    }
    let limit = MAX_EXPANDED_BYTES >> 30;
    Err(Error::input(format!("would fill in to {bytes} bytes, and the limit is {limit} GiB")))
}

/// All of a file or a pipe, unless it is over protobuf's limit of 2 GiB. `too_long` then ends the message.
pub fn read_whole(path: &Path, too_long: &str) -> Result<Vec<u8>> {
    let read = || {
        let file = File::open(path)?;
        let (len, mut bytes) = (file.metadata()?.len(), Vec::new());
        if len <= MAX_MESSAGE_BYTES {
            bytes.try_reserve_exact(len as usize)?;
            file.take(MAX_MESSAGE_BYTES + 1).read_to_end(&mut bytes)?;
        }
        std::io::Result::Ok((len.max(bytes.len() as u64) <= MAX_MESSAGE_BYTES).then_some(bytes))
    };
    let bytes = read().map_err(|cause| Error::in_file(path, cause))?;
    bytes.ok_or_else(|| Error::in_file(path, format!("is over 2 GiB, {too_long}")))
}
