//! `mapping.csv`: the true names of the files whose names were too long, as `number,true name` lines.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use super::dump_name::{DumpName, is_hash};
use crate::Result;
use crate::input_file::InputFile;
use crate::table::split_line;
use crate::text::Lines;

/// Room for a hundred thousand names that are each too long for a file system.
const MAX_BYTES: u64 = 64 << 20;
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
    parse(file.open()?, folder).map_err(|cause| file.error(cause))
}

fn parse(bytes: impl Read, folder: &Path) -> std::result::Result<HashMap<String, String>, String> {
    let (mut names, mut has_words) = (HashMap::new(), false);
    for (index, line) in Lines::new(bytes).enumerate() {
        let line = line.map_err(|cause| format!("{cause}, or {RESTORE}"))?;
        has_words |= line.contains(char::is_alphanumeric);
        let at_line = |cause: String| format!("line {}: {cause}", index + 1);
        let Some((short, name)) = entry(&line, folder).map_err(at_line)? else { continue };
        if names.get(&short).is_some_and(|earlier| *earlier != name) {
            return Err(at_line(format!("{short:?} has a second name; remove the wrong line")));
        }
        names.insert(short, name);
    }
    if names.is_empty() && has_words {
        return Err(format!("has no line of the form `number,true name`; {RESTORE}"));
    }
    Ok(names)
}

/// `None` for a title, a header, a comment or an empty row.
fn entry(line: &str, folder: &Path) -> std::result::Result<Option<(String, String)>, String> {
    let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let (cells, delimiter) = split_line(line).map_err(|cause| cause.to_string())?;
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
