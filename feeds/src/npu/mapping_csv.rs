//! `mapping.csv`: the true names of the files whose names were too long, as `number,true name` lines.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use super::dump_name::{DumpName, is_hash};
use crate::Result;
use crate::input_file::InputFile;

/// Room for a hundred thousand names that are each too long for a file system.
const MAX_BYTES: u64 = 64 << 20;
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// Spreadsheets keep this many digits of a number.
const SPREADSHEET_DIGITS: usize = 15;
const RESTORE: &str = "restore the file that came with the dump";

/// The true name for each shortened file name in `folder`. Empty if it has no `mapping.csv`.
pub fn read_mapping(folder: impl AsRef<Path>) -> Result<HashMap<String, String>> {
    let folder = folder.as_ref();
    let path = folder.join("mapping.csv");
    if !path.exists() {
        return Ok(HashMap::new());
    }
    let file = InputFile::find(&path)?;
    if file.len > MAX_BYTES {
        return Err(file.error(format!("is over the limit of {} MiB; {RESTORE}", MAX_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    file.open()?.read_to_end(&mut bytes).map_err(|cause| file.error(cause))?;
    parse(&bytes, folder).map_err(|cause| file.error(cause))
}

fn parse(bytes: &[u8], folder: &Path) -> std::result::Result<HashMap<String, String>, String> {
    if bytes.starts_with(b"PK\x03\x04") {
        return Err("is a spreadsheet or an archive; restore the CSV file that came with the dump".into());
    }
    // Follows a byte-order mark.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    if text.contains('\0') {
        return Err("is not text, or is UTF-16 without a byte-order mark; save it as UTF-8".into());
    }
    let mut names = HashMap::new();
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        let at_line = |cause: String| format!("line {}: {cause}", index + 1);
        let Some((short, name)) = entry(line, folder).map_err(at_line)? else { continue };
        if names.get(&short).is_some_and(|earlier| *earlier != name) {
            return Err(at_line(format!("{short:?} has a second name; remove the wrong line")));
        }
        names.insert(short, name);
    }
    if names.is_empty() && text.contains(char::is_alphanumeric) {
        return Err(format!("has no line of the form `number,true name`; {RESTORE}"));
    }
    Ok(names)
}

/// `None` for a title, a header, a comment or an empty row.
fn entry(line: &str, folder: &Path) -> std::result::Result<Option<(String, String)>, String> {
    let line = line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}'));
    let (cells, delimiter) = cells(line).map_err(|cause| cause.to_string())?;
    let Some((short, rest)) = cells.split_first().filter(|_| !line.starts_with('#')) else { return Ok(None) };
    let short = short.trim().trim_matches(['=', '"', '\'']);
    let exists = folder.join(short).is_file();
    let is_short = |cell: &str| is_hash(cell.strip_suffix(".npy").unwrap_or(cell));
    let is_rounded = is_hash(short)
        && short
            .get(SPREADSHEET_DIGITS..)
            .is_some_and(|tail| tail.len() > 1 && tail.bytes().all(|b| b == b'0'));
    let is_reformatted = !is_short(short) && rest.iter().any(|cell| is_true_name(cell.trim()));
    if !exists && (is_rounded || is_reformatted) {
        return Err(format!(
            "{short:?} is not the name of a file here: a spreadsheet may have rewritten it as a number; {RESTORE}"
        ));
    }
    if !exists && !is_short(short) {
        return Ok(None);
    }
    if rest.len() > 1 && is_short(rest[0].trim()) {
        return Err(format!("has a column before the file's number; remove it, or {RESTORE}"));
    }
    // The writers do not quote a name that holds a comma, and people add columns of their own.
    let joined =
        |count: usize| rest[..count].join(&delimiter.to_string()).trim().trim_matches('"').to_owned();
    let name = (1..=rest.len().min(64)).map(joined).find(|name| is_true_name(name));
    let name = name.unwrap_or_else(|| joined(rest.len()));
    if name.is_empty() {
        return Err(format!("{short:?} has no true name after it; {RESTORE}"));
    }
    if name.contains(char::REPLACEMENT_CHARACTER) {
        return Err("the name is not UTF-8; save the file as \"CSV UTF-8\"".into());
    }
    Ok(Some((short.into(), name)))
}

fn is_true_name(name: &str) -> bool {
    name.ends_with(".npy") || DumpName::parse(name).is_some()
}

/// The cells of a line that are not empty, and its delimiter: the first one outside quotes.
fn cells(line: &str) -> csv::Result<(Vec<String>, char)> {
    let unquoted = line.split('"').step_by(2).flat_map(str::chars);
    let delimiter = unquoted.into_iter().find(|c| DELIMITERS.contains(c)).unwrap_or(',');
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).delimiter(delimiter as u8).buffer_capacity(line.len() + 1);
    let record = reader.from_reader(line.as_bytes()).records().next().transpose()?.unwrap_or_default();
    Ok((record.iter().filter(|cell| !cell.trim().is_empty()).map(String::from).collect(), delimiter))
}
