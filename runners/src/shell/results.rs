//! Reads a comparison's CSV: ours, Huawei's in its old or new columns, or one that a spreadsheet saved again.

use std::path::Path;

use accelrig_feeds::table::Row;
use accelrig_feeds::{Error, Result, table};
use indexmap::IndexMap;

use crate::console;

const COSINE: &str = "cosinesimilarity";

/// The rows of one operator in one sample.
#[derive(Default)]
pub struct Operator {
    pub index: String,
    pub op: String,
    pub left: String,
    pub right: String,
    pub sample: String,
    pub inputs: Vec<Cosine>,
    pub outputs: Vec<Cosine>,
    /// Whether the tool that wrote the file failed it, perhaps by another figure.
    pub is_marked: bool,
}

pub struct Cosine {
    pub slot: String,
    /// NaN for any cell that holds no number.
    pub value: f64,
    pub reason: String,
}

pub fn read(path: &Path) -> Result<Vec<Operator>> {
    let rows = table::read_headed(path, "tensorindex")?;
    let is_header = |row: &Row| row.cells.len() > 1 && row.cells.iter().any(|cell| key(cell) == COSINE);
    let mut rows = rows.iter().skip_while(|row| !is_header(row));
    let no_column =
        |name| Error::in_file(path, format!("has no {name} column; name the result of a comparison"));
    let mut header = rows.next().ok_or_else(|| no_column("CosineSimilarity"))?;
    let mut operators = IndexMap::<[String; 3], Operator>::new();
    for row in rows {
        if is_header(row) {
            header = row;
            continue;
        }
        let cell = |names: &[&str]| {
            let column = header.cells.iter().position(|cell| names.contains(&key(cell).as_str()))?;
            Some(row.cells.get(column).cloned().unwrap_or_default())
        };
        let text = |name| cell(&[name]).filter(|it| !it.eq_ignore_ascii_case("nan")).unwrap_or_default();
        let left = cell(&["npudump", "leftop"]).ok_or_else(|| no_column("NPUDump or LeftOp"))?;
        let right = cell(&["groundtruth", "rightop"]).ok_or_else(|| no_column("GroundTruth or RightOp"))?;
        let tensor = cell(&["tensorindex"]).ok_or_else(|| no_column("TensorIndex"))?;
        let at_line = |cause: String| Error::in_file(path, format!("line {}: {cause}", row.line));
        if [&left, &right, &tensor].iter().all(|it| it.is_empty()) {
            console::note(at_line("names no operator, and is passed over".into()));
            continue;
        } else if row.cells.len() > header.cells.len() && is_split_number(row, header) {
            return Err(at_line("has more cells than the header; a decimal comma needs quotes".into()));
        }
        let value = cosine(&text(COSINE)).map_err(at_line)?;
        let sample = text("sample");
        let operator = operators.entry([left.clone(), right.clone(), sample.clone()]).or_insert_with(|| {
            Operator { index: text("index"), op: text("optype"), left, right, sample, ..Operator::default() }
        });
        operator.is_marked |= text("isprecisionerror").eq_ignore_ascii_case("yes");
        let (rest, slot) = tensor.rsplit_once(':').unwrap_or(("", "?"));
        let is_input = rest.rsplit(':').next().is_some_and(|role| role.eq_ignore_ascii_case("input"));
        let list = if is_input { &mut operator.inputs } else { &mut operator.outputs };
        list.push(Cosine { slot: slot.into(), value, reason: text("comparefailreason") });
    }
    let mut operators = Vec::from_iter(operators.into_values());
    if operators.is_empty() {
        return Err(Error::in_file(path, "has a header but no rows"));
    }
    // The first suspect is the one that matters, however a spreadsheet has sorted the rows.
    let position = |it: &Operator| it.index.replace(',', ".").parse::<f64>().ok().map(|it| it as u64);
    if operators.iter().all(|it| position(it).is_some()) {
        operators.sort_by_key(position);
    }
    Ok(operators)
}

fn key(heading: &str) -> String {
    heading.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

/// Whether the cosine's cell is a whole number and the next one only digits, as `0,81` without quotes is.
fn is_split_number(row: &Row, header: &Row) -> bool {
    let column = header.cells.iter().position(|cell| key(cell) == COSINE).unwrap_or_default();
    row.cells[column..][..2].iter().all(|cell| cell.parse::<i64>().is_ok())
}

/// A cosine is at most 1, so a comma in it can only be a decimal one.
fn cosine(cell: &str) -> std::result::Result<f64, String> {
    let plain = table::narrow_digits(cell)
        .replace(',', ".")
        .replace('\u{2212}', "-")
        .replace(|c: char| c.is_whitespace() || c == '=' || c == '"', "");
    let plain = plain
        .strip_prefix('(')
        .and_then(|it| it.strip_suffix(')'))
        .map_or(plain.clone(), |it| format!("-{it}"));
    let (digits, scale) = plain.strip_suffix('%').map_or((plain.as_str(), 1.0), |digits| (digits, 100.0));
    match digits.parse::<f64>().map(|value| value / scale) {
        Ok(value) if value.abs() < 1.001 => Ok(value),
        Ok(value) if !value.is_finite() => Ok(f64::NAN),
        Err(_) if !digits.starts_with(|c: char| c.is_ascii_digit()) => Ok(f64::NAN),
        _ => Err(format!(
            "the cosine '{}' is not a number from -1 to 1; import the CSV with . as the decimal mark",
            table::shown(cell)
        )),
    }
}
