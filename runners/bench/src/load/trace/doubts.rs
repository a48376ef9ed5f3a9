//! Signs in a trace's first row that the chosen cell is not the whole arrival time.

use accelrig_feeds::table::{self, Row};

use super::times::{self, Moment, clock_time, moment};

type Result<T> = std::result::Result<T, String>;

/// Python's logging and log4j put a comma before the milliseconds, which a column of status codes looks like too.
pub fn refuse_split_fraction(row: &Row, column: usize) -> Result<()> {
    match row.cells.get(column..) {
        Some([time, next, ..])
            if time.matches(':').count() == 2
                && time.rsplit(':').next().is_some_and(|seconds| seconds.len() == 2)
                && matches!(next.bytes().take_while(u8::is_ascii_digit).count(), 3 | 6 | 9) =>
        {
            let date = match time.get(4..11).map(str::as_bytes) {
                Some(&[b'-', .., between]) => format!("%Y-%m-%d{}", char::from(between)),
                _ => String::new(),
            };
            Err(format!(
                "line {}: in '{}', the comma may come before a fraction of a second; \
                 pass --arrivals-format '{date}%H:%M:%S,%f', or the same without ',%f'",
                row.line,
                table::shown(&format!("{time},{next}"))
            ))
        }
        _ => Ok(()),
    }
}

/// A small number is weak evidence of a time, where the row has a clock time too, or starts with an index.
pub fn refuse_other_number(row: &Row, column: usize, headings: usize, title: &str) -> Result<()> {
    let has_clock = |cell: &String| cell.split([' ', 'T', ',']).any(|word| clock_time(word).is_some());
    let is_unix = row.cells[column].parse().is_ok_and(|it: f64| it >= 1e9);
    let is_outranked =
        !is_unix && !title.eq_ignore_ascii_case("timestamp") && row.cells.iter().any(has_clock);
    let is_shifted = headings + 1 == row.cells.len() && headings > 0 && row.cells[0] == "0";
    if !is_outranked && !is_shifted {
        return Ok(());
    }
    Err(format!(
        "line {}: '{}' may not be the arrival time; pass --arrivals-column, or --arrivals-format with a pattern",
        row.line,
        table::shown(&row.cells[column])
    ))
}

/// The cells that the time in `column` leaves out, with their first values. They do no harm while they stay the same.
pub fn companions(row: &Row, column: usize) -> Vec<(usize, String)> {
    let is_companion = |at: &usize| match row.cells.get(column).and_then(|cell| moment(cell)) {
        Some(Moment::TimeOfDay(_)) if *at < column => {
            let near = &row.cells[at.saturating_sub(1)..(at + 2).min(column)];
            times::may_complete_a_time(&row.cells[*at]) || near.iter().any(|cell| times::is_month(cell))
        }
        Some(Moment::TimeOfDay(_) | Moment::Seconds(_)) => {
            *at == column + 1 && times::may_complete_a_time(&row.cells[*at])
        }
        _ => false,
    };
    (0..row.cells.len().min(256)).filter(is_companion).map(|at| (at, row.cells[at].clone())).collect()
}
