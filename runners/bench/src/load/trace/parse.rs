//! Finding the arrival times in the rows of a table.

use accelrig_core::names::quoted_list;
use accelrig_feeds::check_memory;
use accelrig_feeds::table::{self, Row, Table};
use jiff::civil;

use super::doubts::{companions, refuse_other_number, refuse_split_fraction};
use super::times::{self, Moment, TimeFormat, clock_time, moment, unit_by_size, unit_named};

type Result<T> = std::result::Result<T, String>;

/// The heading and the column are found within this many rows.
const HEAD_ROWS: usize = 50;
const TIME_WORDS: [&str; 10] =
    ["timestamp", "timestamps", "time", "times", "ts", "t", "arrival", "arrivals", "datetime", "date"];
/// A heading with one of these holds lengths of time, not moments.
const SPAN_WORDS: [&str; 9] =
    ["gap", "gaps", "delta", "interval", "inter", "interarrival", "latency", "duration", "response"];

/// What the user says of a trace. The rest is found from the file.
#[derive(Clone, Default)]
pub struct Layout {
    /// A heading, or a number counted from 1.
    pub column: Option<String>,
    pub format: Option<TimeFormat>,
}

fn words(heading: &str) -> Vec<String> {
    // Keeps the unit of a heading such as `timeMs` apart.
    let mut spaced = String::new();
    for (before, c) in " ".chars().chain(heading.chars()).zip(heading.chars()) {
        spaced.extend((before.is_lowercase() && c.is_uppercase()).then_some(' '));
        spaced.push(c);
    }
    spaced.to_lowercase().split(|c: char| !c.is_alphabetic()).map(str::to_owned).collect()
}

/// At least one time, in seconds and in the file's order.
pub fn parse(table: Table, layout: &Layout) -> Result<Vec<f64>> {
    let pattern = match &layout.format {
        Some(TimeFormat::Pattern(pattern)) => Some(pattern.as_str()),
        _ => None,
    };
    let tidy = |mut row: Row| {
        row.cells
            .iter_mut()
            .filter(|cell| !cell.is_ascii())
            .for_each(|cell| *cell = table::narrow_digits(cell));
        if pattern.is_none() {
            join_date_and_time(&mut row);
            join_number_and_unit(&mut row, table.delimiter);
        }
        row
    };
    let is_rule = |row: &Row| row.cells.iter().all(|cell| cell.chars().all(|c| "-:=+".contains(c)));
    let mut rows = table.rows.map(|row| row.map(tidy)).filter(|row| !row.as_ref().is_ok_and(is_rule));
    let mut head = rows.by_ref().take(HEAD_ROWS).collect::<Result<Vec<_>>>()?;
    let data = head.split_off(start_of_data(&head, pattern.is_some())?);
    let heading = head.last();
    let is_repeat = |row: &Row| heading.is_some_and(|it| it.cells == row.cells && !is_data(row));
    let first = data.iter().find(|row| !is_repeat(row)).ok_or("holds no timestamps")?;
    let separator = char::from(table.delimiter.unwrap_or(b' ')).to_string();
    let has_time_heading = heading.is_some_and(|row| row.cells.iter().any(|cell| is_time_heading(cell)));
    let is_searched = pattern.is_some() && layout.column.is_none() && !has_time_heading;
    let cells = Cells { pattern, separator: &separator, is_searched };
    let column = match &layout.column {
        Some(name) => named_column(heading, name)?,
        None if is_searched => 0,
        None => choose_column(heading, first, &cells)?,
    };
    // Without a delimiter, the words of a single heading such as "time (ms)" are cells of their own.
    let title = heading.map_or(String::new(), |row| match first.cells.len() {
        1 => row.cells.join(" "),
        _ => row.cells.get(column).cloned().unwrap_or_default(),
    });
    if layout.column.is_none() && words(&title).iter().any(|word| SPAN_WORDS.contains(&word.as_str())) {
        let title = table::shown(&title);
        return Err(format!("'{title}' holds lengths of time; give the time at which each request arrived"));
    }
    let unit = match layout.format {
        Some(TimeFormat::Unit(unit)) => Some(unit),
        _ => words(&title).iter().find_map(|word| unit_named(word)),
    };
    let would_be_seconds = unit.is_none()
        && matches!(cells.moment(first, column), Some(Moment::Number(it)) if unit_by_size(it) == 1.0);
    if let Some(word) = table.comments.iter().find_map(|it| small_unit_in(it)).filter(|_| would_be_seconds) {
        return Err(format!(
            "a comment speaks of {word}, but the times have no unit; head them 'time_{word}' or 'time_s'"
        ));
    }
    let headings = heading.map_or(0, |row| row.cells.len());
    if pattern.is_none() && table.delimiter == Some(b',') && headings < first.cells.len() {
        refuse_split_fraction(first, column)?;
    }
    if layout.column.is_none() && would_be_seconds {
        refuse_other_number(first, column, headings, &title)?;
    }
    let companions = if pattern.is_none() { companions(first, column) } else { Vec::new() };
    let (width, first_line, first_cell) =
        (headings.max(first.cells.len()), first.line, cells.text(first, column));
    let rows = data.into_iter().map(Ok).chain(rows).filter(|row| !row.as_ref().is_ok_and(is_repeat));
    // A stated pattern shows where a time ends, so the rest of a log's line may be anything.
    let rows = rows.map(|row| match row? {
        row if pattern.is_none() && row.cells.len() > width => {
            Err(format!("line {}: more cells than the first row has; write decimals with a point", row.line))
        }
        row => match companions.iter().find(|(at, was)| row.cells.get(*at).is_some_and(|it| it != was)) {
            Some((at, _)) => Err(format!(
                "line {}: '{}' is a part of the time too; pass --arrivals-format with a pattern for all of it",
                row.line,
                table::shown(&row.cells[*at])
            )),
            None => Ok(row),
        },
    });
    let seconds = read_column(rows, column, unit, &cells)?;
    match times::other_meaning(&first_cell, &seconds).filter(|_| unit.is_none() && pattern.is_none()) {
        Some(doubt) => Err(format!("line {first_line}: '{}' {doubt}", table::shown(&first_cell))),
        None => Ok(seconds),
    }
}

struct Cells<'a> {
    pattern: Option<&'a str>,
    separator: &'a str,
    /// Whether the pattern may start at any word, as in a log's line.
    is_searched: bool,
}

impl Cells<'_> {
    /// A pattern may hold the delimiter, so it sees the rest of the row too.
    fn text(&self, row: &Row, column: usize) -> String {
        match self.pattern {
            Some(_) => row.cells.get(column..).unwrap_or_default().join(self.separator),
            None => row.cells.get(column).cloned().unwrap_or_default(),
        }
    }

    fn read(&self, text: &str) -> Option<Moment> {
        let Some(pattern) = self.pattern else { return moment(text) };
        let words = text.match_indices([' ', '\t', ',', ';', '|', '"']).map(|(at, _)| at + 1);
        let mut starts = [0].into_iter().chain(words.take(if self.is_searched { 64 } else { 0 }));
        starts.find_map(|at| times::moment_by_pattern(pattern, &text[at..]))
    }

    fn moment(&self, row: &Row, column: usize) -> Option<Moment> {
        self.read(&self.text(row, column))
    }
}

/// A cell that starts like a number is data, even a malformed one: it must not pass for a heading.
fn is_data(row: &Row) -> bool {
    row.cells.iter().any(|cell| {
        cell.trim_start_matches(['-', '+', '.', '[']).starts_with(|c: char| c.is_ascii_digit())
            || cell.parse::<f64>().is_ok()
    })
}

fn start_of_data(rows: &[Row], has_pattern: bool) -> Result<usize> {
    // A pattern's time may stand in the middle of a cell.
    let has_clock =
        |cell: &String| cell.split(':').skip(1).any(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    let is_data = |row: &Row| is_data(row) || has_pattern && row.cells.iter().any(has_clock);
    let first = rows.iter().position(is_data).ok_or("holds no timestamps")?;
    // Without its index, pandas' heading is a lone 0, which shows only by what is under it.
    let is_far_from_zero = |row: &Row| {
        row.cells.iter().filter_map(|cell| moment(cell)).any(|it| match it {
            Moment::Number(value) | Moment::Seconds(value) => value >= 1e9,
            Moment::TimeOfDay(_) => true,
        })
    };
    let is_zero = rows[first].cells == ["0"];
    let is_lone_zero =
        is_zero && rows.get(first + 1).is_some_and(|it| is_far_from_zero(it) || it.cells == ["0.0"]);
    let decimals =
        rows[first + 1..].iter().map(|row| row.cells[0].parse().ok().filter(|_| row.cells[0].contains('.')));
    if let Some([second, _, .., last]) = decimals.collect::<Option<Vec<f64>>>().as_deref()
        && is_zero
        && !is_lone_zero
        && *second > last - second
    {
        let line = rows[first].line;
        return Err(format!(
            "line {line}: '0' may be pandas' heading; write 0.0 for an arrival, or 'time' for a heading"
        ));
    }
    if rows[first].is_numbered_heading() || is_lone_zero {
        return Ok(first + 1);
    }
    // A title above the heading may hold numbers too, but no run of data comes before it.
    let is_heading = |row: &Row| !is_data(row) && row.cells.iter().any(|cell| is_time_heading(cell));
    let late_heading = rows.iter().take(5).rposition(is_heading).filter(|&at| {
        at > first && rows[..at].iter().all(|row| row.cells.iter().any(|cell| moment(cell).is_none()))
    });
    Ok(late_heading.map_or(first, |at| at + 1))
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

fn join_number_and_unit(row: &mut Row, delimiter: Option<u8>) {
    let is_split = |pair: &[String]| unit_named(&pair[1]).is_some() && pair[0].parse::<f64>().is_ok();
    if let Some(at) = row.cells.windows(2).position(is_split).filter(|_| delimiter.is_none()) {
        row.cells[at] = row.cells[at..at + 2].concat();
    }
}

fn named_column(heading: Option<&Row>, name: &str) -> Result<usize> {
    let headings = heading.map_or(&[][..], |row| &row.cells);
    let numbered = || name.parse::<usize>().ok()?.checked_sub(1);
    numbered().or_else(|| headings.iter().position(|cell| cell.eq_ignore_ascii_case(name))).ok_or_else(|| {
        let (name, headings) = (table::shown(name), quoted_list(headings));
        format!("--arrivals-column '{name}' is no number from 1, and no heading; the headings are {headings}")
    })
}

fn choose_column(heading: Option<&Row>, first: &Row, cells: &Cells) -> Result<usize> {
    let headings = heading.map_or(&[][..], |row| &row.cells);
    if first.cells.len() == 1 {
        return Ok(0);
    }
    let those = |test: &dyn Fn(usize) -> bool| {
        (0..first.cells.len().min(256)).filter(|&at| test(at)).collect::<Vec<_>>()
    };
    let named = those(&|at| headings.get(at).is_some_and(|cell| is_time_heading(cell)));
    let exact = those(&|at| headings.get(at).is_some_and(|cell| cell.eq_ignore_ascii_case("timestamp")));
    let dated =
        those(&|at| matches!(cells.moment(first, at), Some(Moment::Seconds(_) | Moment::TimeOfDay(_))));
    let has_index = heading.is_some_and(Row::is_numbered_heading) && first.cells[0] == "0";
    let readable = those(&|at| cells.moment(first, at).is_some() && !(has_index && at == 0));
    let is_split_number = headings.len() == 1 && readable.len() > 1 && cells.pattern.is_none();
    match [exact, named, dated, readable].into_iter().find(|columns| columns.len() == 1) {
        Some(columns) if !is_split_number => Ok(columns[0]),
        _ => Err(format!(
            "line {}: cannot tell which cell is the arrival time; head its column 'timestamp' or pass \
             --arrivals-column, and write decimals with a point or pass --arrivals-format",
            first.line
        )),
    }
}

fn may_be_thousands(text: &str) -> bool {
    text.split_once(',').is_some_and(|(whole, rest)| {
        whole.len() <= 3 && !whole.starts_with('0') && rest.len() == 3 && rest.parse::<u16>().is_ok()
    })
}

fn read_column(
    rows: impl Iterator<Item = Result<Row>>,
    column: usize,
    mut unit: Option<f64>,
    cells: &Cells,
) -> Result<Vec<f64>> {
    let mut seconds: Vec<f64> = Vec::new();
    let (mut thousands, mut has_decimal_comma) = (None, false);
    let (mut falls, mut first_fall, mut deepest_fall) = (0, None, (0.0, None));
    for row in rows {
        let row = row?;
        let cell = cells.text(&row, column);
        let place = || format!("line {}: '{}'", row.line, table::shown(&cell));
        if may_be_thousands(&cell) {
            thousands.get_or_insert_with(place);
        } else {
            has_decimal_comma |= cell.contains(',');
        }
        let before = seconds.last().copied();
        let time = match (cells.read(&cell), cells.pattern) {
            (Some(Moment::Seconds(time)), _) => time,
            (Some(Moment::TimeOfDay(time)), _) => before.map_or(time, |before| times::after(before, time)),
            (Some(Moment::Number(value)), _) => value * *unit.get_or_insert(unit_by_size(value)),
            (None, Some(_)) => return Err(format!("{} does not fit --arrivals-format", place())),
            (None, None) => {
                return Err(format!(
                    "{} is not a timestamp; expected seconds or a time such as 2025-01-31T12:00:00.250, \
                     or pass --arrivals-format",
                    place()
                ));
            }
        };
        let fall = before.map_or(0.0, |before| before - time);
        falls += usize::from(fall > 0.0);
        if fall > deepest_fall.0 {
            first_fall.get_or_insert_with(place);
            deepest_fall = (fall, Some(place()));
        }
        if seconds.len() == seconds.capacity() && !seconds.is_empty() {
            // Room for them to double, and for the copy that may take.
            check_memory("its arrivals", 3 * size_of_val(&seconds[..])).map_err(|it| it.to_string())?;
        }
        seconds.push(time);
    }
    if let Some(place) = thousands.filter(|_| !has_decimal_comma) {
        return Err(format!("{place} may be thousands or decimals; use a point"));
    }
    // A log may be a little out of order, or newest first. Values in no order at all are probably gaps.
    let leap = deepest_fall.1.filter(|_| deepest_fall.0 > seconds[seconds.len() - 1] - seconds[0]);
    let disorder = first_fall.filter(|_| 4 * falls > seconds.len()).or(leap);
    match disorder.filter(|_| !seconds.is_sorted_by(|a, b| a >= b)) {
        Some(place) => {
            Err(format!("{place} is earlier than the line before; give timestamps in order, not gaps"))
        }
        None => Ok(seconds),
    }
}
