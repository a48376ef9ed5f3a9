//! Finding the arrival times in the rows of a table.

use jiff::{Timestamp, civil, tz::Offset};

use crate::inputs::table::{self, Row};

const TIME_WORDS: [&str; 10] =
    ["timestamp", "timestamps", "time", "times", "ts", "t", "arrival", "arrivals", "datetime", "date"];
/// A heading with one of these holds lengths of time, not moments.
const SPAN_WORDS: [&str; 9] =
    ["gap", "gaps", "delta", "interval", "inter", "interarrival", "latency", "duration", "response"];
const UNITS: [(&[&str], f64); 4] = [
    (&["s", "sec", "secs", "seconds"], 1.0),
    (&["ms", "msec", "millis", "milliseconds"], 1e-3),
    (&["us", "µs", "μs", "usec", "micros", "microseconds"], 1e-6),
    (&["ns", "nsec", "nanos", "nanoseconds"], 1e-9),
];

fn words(heading: &str) -> Vec<String> {
    // Keeps the unit of a heading such as `timeMs` apart.
    let mut spaced = String::new();
    for (before, c) in " ".chars().chain(heading.chars()).zip(heading.chars()) {
        spaced.extend((before.is_lowercase() && c.is_uppercase()).then_some(' '));
        spaced.push(c);
    }
    spaced.to_lowercase().split(|c: char| !c.is_alphabetic()).map(str::to_owned).collect()
}

fn unit_named(word: &str) -> Option<f64> {
    UNITS.iter().find(|(names, _)| names.contains(&word)).map(|(_, unit)| *unit)
}

/// At least one time, in seconds and in the file's order.
pub fn parse(mut rows: Vec<Row>, comments: &[String]) -> std::result::Result<Vec<f64>, String> {
    let cells = rows.iter_mut().flat_map(|row| &mut row.cells);
    cells.filter(|cell| !cell.is_ascii()).for_each(|cell| *cell = table::narrow_digits(cell));
    rows.iter_mut().for_each(join_date_and_time);
    rows.retain(|row| !row.cells.iter().all(|cell| cell.chars().all(|c| "-:=+".contains(c))));
    // A cell that starts like a number is data, even a malformed one: it must not pass for a heading.
    let is_data = |row: &Row| {
        row.cells.iter().any(|cell| {
            cell.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit())
                || cell.parse::<f64>().is_ok()
        })
    };
    let is_heading = |row: &Row| !is_data(row) && row.cells.iter().any(|cell| is_time_heading(cell));
    let first_data = rows.iter().position(is_data).ok_or("holds no timestamps")?;
    // A title above the heading may hold numbers too, but no run of data comes before it.
    let late_heading = rows.iter().take(5).rposition(is_heading).filter(|&at| {
        at > first_data && rows[..at].iter().all(|row| row.cells.iter().any(|cell| moment(cell).is_none()))
    });
    let start = late_heading.map_or(first_data, |at| at + 1);
    let (heading, data) = (start.checked_sub(1).map(|at| &rows[at]), &rows[start..]);
    let data: Vec<_> = data.iter().filter(|row| heading.is_none_or(|it| it.cells != row.cells)).collect();
    let column = choose_column(heading, data.first().ok_or("holds no timestamps")?)?;
    // Without a delimiter, the words of a single heading such as "time (ms)" are cells of their own.
    let title = heading.map_or(String::new(), |row| match data[0].cells.len() {
        1 => row.cells.join(" "),
        _ => row.cells.get(column).cloned().unwrap_or_default(),
    });
    if words(&title).iter().any(|word| SPAN_WORDS.contains(&word.as_str())) {
        let title = table::shown(&title);
        return Err(format!("'{title}' holds lengths of time; give the time at which each request arrived"));
    }
    let width = heading.map_or(0, |row| row.cells.len()).max(data[0].cells.len());
    if let Some(row) = data.iter().find(|row| row.cells.len() > width) {
        return Err(format!(
            "line {}: more cells than the first row has; write decimals with a point",
            row.line
        ));
    }
    let unit = words(&title).iter().find_map(|word| unit_named(word));
    let first = data[0].cells.get(column).and_then(|cell| moment(cell));
    let would_be_seconds =
        unit.is_none() && matches!(first, Some(Moment::Number(it)) if unit_by_size(it) == 1.0);
    match comments.iter().find_map(|comment| small_unit_in(comment)).filter(|_| would_be_seconds) {
        Some(word) => Err(format!(
            "a comment speaks of {word}, but the times have no unit; head them 'time_{word}' or 'time_s'"
        )),
        None => read_column(&data, column, unit),
    }
}

/// A unit under a second. In running text, "us" is more often a word or a region, so it has to end the comment.
fn small_unit_in(comment: &str) -> Option<String> {
    let words: Vec<_> = words(comment).into_iter().filter(|word| !word.is_empty()).collect();
    let is_small = |word: &&String| {
        unit_named(word).is_some_and(|unit| unit < 1.0) && (*word != "us" || words.last() == Some(*word))
    };
    words.iter().find(is_small).cloned()
}

fn is_time_heading(cell: &str) -> bool {
    let words = words(cell);
    let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    (has(&TIME_WORDS) || cell.to_lowercase().contains("timestamp")) && !has(&SPAN_WORDS)
}

fn join_date_and_time(row: &mut Row) {
    let is_split = |pair: &[String]| {
        pair[0].len() == 10 && pair[0].parse::<civil::Date>().is_ok() && clock_time(&pair[1]).is_some()
    };
    // Only where nothing else is in the row, so that no column moves away from its heading.
    if row.cells.len() == 2 && is_split(&row.cells) {
        row.cells = vec![row.cells.join("T")];
    } else if let Some(at) = row.cells.windows(2).position(is_split) {
        // In a wider row the date stays where it is, and the time of day takes it on.
        row.cells[at + 1] = row.cells[at..at + 2].join("T");
    }
}

fn choose_column(heading: Option<&Row>, first: &Row) -> std::result::Result<usize, String> {
    let headings = heading.map_or(&[][..], |row| &row.cells);
    if first.cells.len() == 1 {
        return Ok(0);
    }
    let those =
        |test: &dyn Fn(usize) -> bool| (0..first.cells.len()).filter(|&at| test(at)).collect::<Vec<_>>();
    let named = those(&|at| headings.get(at).is_some_and(|cell| is_time_heading(cell)));
    let exact = those(&|at| headings.get(at).is_some_and(|cell| cell.eq_ignore_ascii_case("timestamp")));
    let dated = those(&|at| matches!(moment(&first.cells[at]), Some(Moment::Seconds(_))));
    let readable = those(&|at| moment(&first.cells[at]).is_some());
    let is_split_number = headings.len() == 1 && readable.len() > 1;
    match [exact, named, dated, readable].into_iter().find(|columns| columns.len() == 1) {
        Some(columns) if !is_split_number => Ok(columns[0]),
        _ => Err(format!(
            "line {}: cannot tell which cell is the arrival time; head its column 'timestamp', \
             and write decimals with a point",
            first.line
        )),
    }
}

enum Moment {
    Seconds(f64),
    /// In a unit that the cell does not give.
    Number(f64),
}

fn clock_time(cell: &str) -> Option<f64> {
    let padded = if cell.find(':')? == 1 { format!("0{cell}") } else { cell.to_owned() };
    let time = padded.trim_end_matches('Z').parse::<civil::Time>().ok().filter(|_| cell.len() <= 24)?;
    Some(time.duration_since(civil::Time::midnight()).as_secs_f64())
}

fn moment(cell: &str) -> Option<Moment> {
    let number =
        |text: &str| text.trim().replacen(',', ".", 1).parse().ok().filter(|it: &f64| it.is_finite());
    let digits = cell.trim_end_matches(char::is_alphabetic);
    if let Some(value) = number(digits) {
        return match &cell[digits.len()..] {
            "" => Some(Moment::Number(value)),
            unit => Some(Moment::Seconds(value * unit_named(unit)?)),
        };
    }
    if cell.find(':')? <= 2 {
        return clock_time(cell).map(Moment::Seconds);
    }
    let cell = cell.trim_end_matches(" UTC").replace('/', "-");
    let in_utc = || Offset::UTC.to_timestamp(cell.parse().ok()?).ok();
    cell.parse::<Timestamp>().ok().or_else(in_utc).map(|it| Moment::Seconds(it.as_duration().as_secs_f64()))
}

/// Unix times give their unit away by their size. Anything smaller is in seconds.
fn unit_by_size(value: f64) -> f64 {
    [(1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3)]
        .iter()
        .find(|(least, _)| value >= *least)
        .map_or(1.0, |it| it.1)
}

fn read_column(data: &[&Row], column: usize, mut unit: Option<f64>) -> std::result::Result<Vec<f64>, String> {
    let cell = |row: &Row| row.cells.get(column).cloned().unwrap_or_default();
    let shown = |row: &Row| table::shown(&cell(row));
    let may_be_thousands = |text: &str| {
        text.split_once(',').is_some_and(|(whole, rest)| {
            whole.len() <= 3 && !whole.starts_with('0') && rest.len() == 3 && rest.parse::<u16>().is_ok()
        })
    };
    let with_comma: Vec<_> = data.iter().filter(|row| cell(row).contains(',')).collect();
    if let Some(row) =
        with_comma.first().filter(|_| with_comma.iter().all(|row| may_be_thousands(&cell(row))))
    {
        return Err(format!("line {}: '{}' may be thousands or decimals; use a point", row.line, shown(row)));
    }
    let mut seconds = Vec::new();
    for row in data {
        seconds.push(match moment(&cell(row)) {
            Some(Moment::Seconds(time)) => time,
            Some(Moment::Number(value)) => value * *unit.get_or_insert(unit_by_size(value)),
            None => {
                return Err(format!(
                    "line {}: '{}' is not a timestamp; expected seconds, or a time such as \
                     2025-01-31T12:00:00.250",
                    row.line,
                    shown(row)
                ));
            }
        });
    }
    // A log may be a little out of order, or newest first. Values in no order at all are probably gaps.
    let falls: Vec<_> = (1..seconds.len()).filter(|&at| seconds[at] < seconds[at - 1]).collect();
    let is_reversed = seconds.is_sorted_by(|a, b| a >= b);
    let span = seconds[seconds.len() - 1] - seconds[0];
    let leap = falls.iter().find(|&&at| seconds[at - 1] - seconds[at] > span);
    match leap.or(falls.first().filter(|_| 4 * falls.len() > seconds.len())).filter(|_| !is_reversed) {
        Some(&at) => Err(format!(
            "line {}: '{}' is earlier than the line before; give timestamps in order, not gaps",
            data[at].line,
            shown(data[at])
        )),
        None => Ok(seconds),
    }
}
