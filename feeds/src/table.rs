//! Text tables as people save them: any common delimiter, byte-order marks, UTF-16, blank and comment lines.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use crate::text::{self, Lines, printable};
use crate::{Error, Result, check_memory};

const DELIMITERS: &[u8] = b"\t;,|";
/// These start like comments, but stand where a value should be.
const SPREADSHEET_ERRORS: [&str; 7] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"];
/// A last row of our own, which a quote that is never closed swallows. No file that is read holds it.
const END: &str = "\0";
/// About what a row and a cell take beyond their text.
const ROW_BYTES: usize = 200;
const CELL_BYTES: usize = 64;
/// The delimiter is found within this much of a file's start.
const HEAD_BYTES: usize = 1 << 16;

pub struct Row {
    /// Counted from 1, for messages.
    pub line: usize,
    pub cells: Vec<String>,
}

impl Row {
    /// The heading that pandas gives unnamed columns: nothing over the index, and then 0, 1 and so on.
    pub fn is_numbered_heading(&self) -> bool {
        matches!(&self.cells[..], [index, columns @ ..]
            if index.is_empty() && columns.iter().enumerate().all(|(at, cell)| *cell == at.to_string()))
    }
}

/// A table that is read as it is needed.
pub struct Table<'a> {
    /// Those above the first row, other than one that became its heading.
    pub comments: Vec<String>,
    /// `None` for blanks.
    pub delimiter: Option<u8>,
    pub rows: Box<dyn Iterator<Item = std::result::Result<Row, String>> + 'a>,
}

pub fn open(path: &Path) -> Result<Table<'static>> {
    parse(text::open(path)?, None).map_err(|cause| Error::in_file(path, cause))
}

pub fn read(path: &Path) -> Result<Vec<Row>> {
    read_with(path, None)
}

/// For a table whose cells hold delimiters too: the line with `heading`, one lower-case word, shows which is meant.
pub fn read_headed(path: &Path, heading: &str) -> Result<Vec<Row>> {
    read_with(path, Some(heading))
}

/// A number as Chinese and Japanese keyboards type it, in ASCII.
pub fn narrow_digits(cell: &str) -> String {
    let narrow = |c| match c {
        '０'..='９' | '．' | '－' => char::from((c as u32 + '0' as u32 - '０' as u32) as u8),
        _ => c,
    };
    cell.chars().map(narrow).collect()
}

/// A cell as it may stand in a message of one line.
pub fn shown(cell: &str) -> String {
    printable(&cell.chars().take(40).collect::<String>())
}

/// Puts an apostrophe before what a spreadsheet would run as a formula, or turn into another number or a date.
pub fn as_cell(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r', '\'']);
    let looks_numeric = text.contains(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || ".,-/:eE% ".contains(c));
    let survives = text.len() < 12 && text.parse::<u64>().is_ok_and(|number| number.to_string() == text);
    if is_formula || (looks_numeric && !survives) { format!("'{text}").into() } else { text.into() }
}

/// For a file whose lines may differ in their delimiter: the cells that are not empty, and the first delimiter
/// outside quotes.
pub(crate) fn split_line(line: &str) -> csv::Result<(Vec<String>, char)> {
    let mut unquoted = line.split('"').step_by(2).flat_map(str::bytes);
    let delimiter = unquoted.find(|byte| DELIMITERS.contains(byte)).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).delimiter(delimiter).buffer_capacity(line.len() + 1);
    let record = reader.from_reader(line.as_bytes()).records().next().transpose()?.unwrap_or_default();
    Ok((record.iter().filter(|cell| !cell.trim().is_empty()).map(String::from).collect(), delimiter.into()))
}

fn read_with(path: &Path, heading: Option<&str>) -> Result<Vec<Row>> {
    let text = text::read(path)?;
    check_size(text.as_bytes()).map_err(|error| error.context(path.display()))?;
    let table = parse(text.as_bytes(), heading).map_err(|cause| Error::in_file(path, cause))?;
    table.rows.collect::<std::result::Result<_, _>>().map_err(|cause| Error::in_file(path, cause))
}

fn check_size(bytes: &[u8]) -> Result<()> {
    let mut needed = 2 * bytes.len();
    let line_end = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    for (index, line) in bytes.split(|&byte| byte == line_end).enumerate() {
        text::check_line(index + 1, line)?;
        needed += ROW_BYTES + CELL_BYTES * line.iter().filter(|byte| DELIMITERS.contains(byte)).count();
    }
    check_memory("its rows", needed).map_err(|error| error.advice("give a part of it"))
}

/// A long line of short cells takes many times its size once it is split.
fn within_memory(line: String) -> io::Result<String> {
    if line.len() > 1 << 20 {
        check_memory("its cells", CELL_BYTES * line.len() / 2).map_err(io::Error::other)?;
    }
    Ok(line)
}

fn is_content(line: &str) -> bool {
    let is_comment = line.starts_with('#') && !SPREADSHEET_ERRORS.iter().any(|error| line.starts_with(error));
    !(line.trim().is_empty() || is_comment || line.starts_with("sep=") || line.starts_with("```"))
}

/// The heading that numpy.savetxt writes as a comment, which may hold the only word on the unit.
fn commented_heading<'a>(comment: &'a str, first_row: &str, delimiter: Option<u8>) -> Option<&'a str> {
    let is_number = |text: &str| text.trim_start().starts_with(|c: char| c.is_ascii_digit());
    let width = |line: &str| match delimiter {
        Some(delimiter) => line.split(char::from(delimiter)).count(),
        None => line.split_whitespace().filter(|word| !word.starts_with(['(', '['])).count(),
    };
    let heading =
        comment.strip_prefix('#').filter(|it| !it.contains(|c: char| c.is_ascii_digit() || c == '"'))?;
    (is_number(first_row) && width(heading) == width(first_row)).then_some(heading)
}

fn parse<'a>(bytes: impl Read + 'a, heading: Option<&str>) -> io::Result<Table<'a>> {
    let mut rest = Lines::new(bytes).map(|line| line.and_then(within_memory));
    let (mut head, mut size) = (Vec::new(), 0);
    while (size < HEAD_BYTES || head.len() < 10)
        && let Some(line) = rest.next().transpose()?
    {
        size += line.len() + 1;
        head.push(line);
    }
    let is_telling = |line: &str| {
        heading.is_none_or(|heading| line.to_lowercase().replace([' ', '_'], "").contains(heading))
    };
    let lines: Vec<_> = head.iter().filter(|line| is_content(line) && is_telling(line)).collect();
    let in_most_lines = |delimiter: &u8| {
        2 * lines.iter().filter(|it| it.as_bytes().contains(delimiter)).count() > lines.len()
    };
    let delimiter = DELIMITERS.iter().copied().find(in_most_lines);

    if let Some(above) = head.iter().position(|line| is_content(line)).and_then(|first| first.checked_sub(1))
        && let Some(heading) = commented_heading(&head[above], &head[above + 1], delimiter)
    {
        head[above] = heading.to_owned();
    }
    let above = head.iter().take_while(|line| !is_content(line));
    let comments = above.filter(|line| line.starts_with('#')).cloned().collect();
    // Emptied rather than removed, so that line numbers stay true.
    let emptied = |line: String| if is_content(&line) { line } else { " ".into() };
    let lines = head.into_iter().map(Ok).chain(rest).map(move |line| line.map(emptied));
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(delimiter.unwrap_or(b'\t'));
    let records = reader.from_reader(Joined::new(lines.chain([Ok(END.into())]))).into_records();
    let rows = records.map(move |record| row(&record.map_err(|cause| cause.to_string())?, delimiter));
    Ok(Table { comments, delimiter, rows: Box::new(rows.filter_map(std::result::Result::transpose)) })
}

/// `None` for a record that holds nothing.
fn row(record: &csv::StringRecord, delimiter: Option<u8>) -> std::result::Result<Option<Row>, String> {
    let line = record.position().map_or(0, |position| position.line() as usize);
    match record.as_slice() {
        END if record.len() == 1 => return Ok(None),
        text if text.contains(END) => return Err(format!("line {line}: a quote is not closed")),
        _ => {}
    }
    let tidy = |cell: &str| cell.trim().trim_matches(['"', '\'', '\u{feff}']).trim().to_owned();
    let mut cells: Vec<_> = match delimiter {
        Some(_) => record.iter().map(tidy).collect(),
        None => record.iter().flat_map(str::split_whitespace).map(tidy).collect(),
    };
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    Ok((!cells.is_empty()).then_some(Row { line, cells }))
}

/// Lines as a stream of bytes again.
struct Joined<I> {
    lines: I,
    line: io::Cursor<String>,
}

impl<I> Joined<I> {
    fn new(lines: I) -> Self {
        Self { lines, line: io::Cursor::default() }
    }
}

impl<I: Iterator<Item = io::Result<String>>> Read for Joined<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            let Some(line) = self.lines.next() else { return Ok(0) };
            self.line = io::Cursor::new(line? + "\n");
        }
        self.line.read(buffer)
    }
}
