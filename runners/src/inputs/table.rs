//! Text tables as people save them: any common delimiter, byte-order marks, UTF-16, blank and comment lines.

use std::path::Path;

use accelrig_feeds::{Error, Result};

pub struct Row {
    /// Counted from 1, for messages.
    pub line: usize,
    pub cells: Vec<String>,
}

pub fn read(path: &Path) -> Result<Vec<Row>> {
    let bytes = std::fs::read(path).map_err(|cause| Error::in_file(path, cause))?;
    parse(&bytes, None).map_err(|cause| Error::in_file(path, cause))
}

/// For a table whose cells hold delimiters too: the line with `heading`, one lower-case word, shows which is meant.
pub fn read_headed(path: &Path, heading: &str) -> Result<Vec<Row>> {
    let bytes = std::fs::read(path).map_err(|cause| Error::in_file(path, cause))?;
    parse(&bytes, Some(heading)).map_err(|cause| Error::in_file(path, cause))
}

fn parse(bytes: &[u8], heading: Option<&str>) -> std::result::Result<Vec<Row>, String> {
    if bytes.starts_with(b"PK\x03\x04") {
        return Err("is a spreadsheet or an archive; save it as CSV".into());
    }
    // Follows a byte-order mark. Digits and delimiters are the same in UTF-8 and the legacy code pages.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    if text.contains('\0') {
        return Err("is not text, or is UTF-16 without a byte-order mark; save it as UTF-8".into());
    }
    let text = text.trim_end_matches('\u{1a}');
    let is_content = |line: &str| {
        !line.trim().is_empty() && !["#", "sep=", "```"].iter().any(|mark| line.starts_with(mark))
    };
    let is_telling = |line: &str| {
        heading.is_none_or(|heading| line.to_lowercase().replace([' ', '_'], "").contains(heading))
    };
    let lines: Vec<_> = text.lines().filter(|line| is_content(line) && is_telling(line)).collect();
    let in_most_lines = |delimiter: &u8| {
        2 * lines.iter().filter(|it| it.as_bytes().contains(delimiter)).count() > lines.len()
    };
    let delimiter = b"\t;,|".iter().copied().find(in_most_lines);

    // Emptied rather than removed, so that line numbers stay true.
    let content: Vec<_> = text.lines().map(|line| if is_content(line) { line } else { " " }).collect();
    let content = content.join("\n");
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(delimiter.unwrap_or(b'\t'));
    let mut rows = Vec::new();
    for record in reader.from_reader(content.as_bytes()).records() {
        let record = record.map_err(|cause| cause.to_string())?;
        let tidy = |cell: &str| cell.trim().trim_matches(['"', '\'', '\u{feff}']).trim().to_owned();
        let mut cells: Vec<_> = match delimiter {
            Some(_) => record.iter().map(tidy).collect(),
            None => record.iter().flat_map(str::split_whitespace).map(tidy).collect(),
        };
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if !cells.is_empty() {
            rows.push(Row { line: record.position().map_or(0, |position| position.line() as usize), cells });
        }
    }
    Ok(rows)
}
