//! The one way from bytes to text, and limits on the text that people hand in.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::{Error, Result};

/// Room for millions of labels on one line.
const LONGEST_LINE: usize = 16 << 20;
const LARGEST_FILE: u64 = (1 << 31) - 1;

/// UTF-8, unless a byte-order mark says otherwise. Bytes that are not valid become U+FFFD.
pub fn decode<R: Read>(bytes: R) -> DecodeReaderBytes<R, Vec<u8>> {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes)
}

fn too_large(path: &Path) -> Error {
    Error::in_file(path, "is over 2 GiB, the limit for a text file")
}

pub(crate) fn open(path: &Path) -> Result<File> {
    let file = File::open(path).map_err(|cause| Error::in_file(path, cause))?;
    if file.metadata().is_ok_and(|file| file.len() > LARGEST_FILE) { Err(too_large(path)) } else { Ok(file) }
}

/// All the text of a file or a pipe.
pub fn read(path: &Path) -> Result<String> {
    let (mut bytes, mut text) = (open(path)?.take(LARGEST_FILE + 1), String::new());
    decode(&mut bytes).read_to_string(&mut text).map_err(|cause| Error::in_file(path, cause))?;
    if bytes.limit() == 0 { Err(too_large(path)) } else { Ok(text) }
}

/// For a name that stands inside a line.
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        // The second kind would reorder the text around it.
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(c.escape_default())
        } else {
            escaped.push(c)
        }
    }
    escaped
}

/// `number` counts from 1.
pub(crate) fn check_line(number: usize, line: &[u8]) -> Result<()> {
    if line.len() <= LONGEST_LINE {
        return Ok(());
    }
    Err(Error::input(format!("line {number} is longer than the limit of {} MiB", LONGEST_LINE >> 20)))
}

/// Text a line at a time. Nothing is read beyond a line's end, since its writer may be waiting for an answer.
pub struct Lines<R> {
    text: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    number: usize,
    after_return: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(bytes: R) -> Self {
        Self { text: BufReader::new(decode(bytes)), number: 0, after_return: false }
    }

    /// A line ends in LF, CR or both.
    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        if std::mem::take(&mut self.after_return) && self.text.fill_buf()?.starts_with(b"\n") {
            self.text.consume(1);
        }
        self.number += 1;
        let mut line = Vec::new();
        loop {
            let buffer = self.text.fill_buf()?;
            if buffer.is_empty() {
                return Ok(Some(line).filter(|line| !line.is_empty()));
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let length = end.unwrap_or(buffer.len());
            line.extend(&buffer[..length]);
            self.after_return = buffer.get(length) == Some(&b'\r');
            self.text.consume(length + usize::from(end.is_some()));
            check_line(self.number, &line).map_err(io::Error::other)?;
            if end.is_some() {
                return Ok(Some(line));
            }
        }
    }

    fn checked(&self, line: Vec<u8>) -> io::Result<String> {
        if self.number == 1 && line.starts_with(b"PK\x03\x04") {
            return Err(io::Error::other("is a spreadsheet or an archive; save it as CSV"));
        } else if line.contains(&0) {
            return Err(io::Error::other("is not text, since it holds NUL bytes; save it as UTF-8"));
        }
        let mut line = String::from_utf8(line).map_err(io::Error::other)?;
        line.truncate(line.trim_end_matches('\u{1a}').len());
        Ok(line)
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = io::Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.read().transpose()?.and_then(|line| self.checked(line)))
    }
}
