//! Limits on the text that people hand in.

use std::path::Path;

use accelrig_feeds::{Error, Result};

/// Room for millions of labels on one line.
const LONGEST_LINE: usize = 16 << 20;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    accelrig_graph::read_whole(path, "the limit for a text file")
}

/// `number` counts from 1.
pub fn check_line(number: usize, line: &[u8]) -> Result<()> {
    if line.len() <= LONGEST_LINE {
        return Ok(());
    }
    Err(Error::input(format!("line {number} is longer than the limit of {} MiB", LONGEST_LINE >> 20)))
}
