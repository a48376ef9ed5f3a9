//! Reading a column of times, and refusing those that could mean two things.

use std::str::FromStr;

use jiff::{Timestamp, civil, fmt::strtime::BrokenDownTime, tz::Offset};

const UNITS: [(&[&str], f64); 7] = [
    (&["days"], DAY),
    (&["hour", "hours"], 3600.0),
    (&["min", "mins", "minute", "minutes"], 60.0),
    (&["s", "sec", "secs", "seconds"], 1.0),
    (&["ms", "msec", "millis", "milliseconds"], 1e-3),
    (&["us", "µs", "μs", "usec", "micros", "microseconds"], 1e-6),
    (&["ns", "nsec", "nanos", "nanoseconds"], 1e-9),
];
const DAY: f64 = 86_400.0;
/// From 2000 on, as spreadsheets and modified Julian dates count.
const SERIAL_DAYS: std::ops::Range<f64> = 36_526.0..66_000.0;
/// 2001 to 2099.
const UNIX_SECONDS: std::ops::Range<f64> = 1e9..4.1e9;

/// The value of `--arrivals-format`.
#[derive(Clone, Debug)]
pub enum TimeFormat {
    /// Numbers, each this many seconds.
    Unit(f64),
    Pattern(String),
}

impl FromStr for TimeFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match unit_named(text) {
            Some(unit) => Ok(Self::Unit(unit)),
            None if text.contains('%') => Ok(Self::Pattern(text.into())),
            None => Err("expected s, ms, us, ns, days, or a pattern such as '%Y-%m-%d %H:%M:%S,%f'"),
        }
    }
}

pub fn unit_named(word: &str) -> Option<f64> {
    UNITS.iter().find(|(names, _)| names.contains(&word)).map(|(_, unit)| *unit)
}

#[derive(Clone, Copy)]
pub enum Moment {
    Seconds(f64),
    /// Seconds since some midnight.
    TimeOfDay(f64),
    /// In a unit that the cell does not give.
    Number(f64),
}

fn since_midnight(time: civil::Time) -> f64 {
    time.duration_since(civil::Time::midnight()).as_secs_f64()
}

pub fn clock_time(cell: &str) -> Option<f64> {
    let padded = if cell.find(':')? == 1 { format!("0{cell}") } else { cell.to_owned() };
    padded.trim_end_matches('Z').parse().ok().filter(|_| cell.len() <= 24).map(since_midnight)
}

pub fn moment(cell: &str) -> Option<Moment> {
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
        return clock_time(cell).map(Moment::TimeOfDay);
    }
    let cell = cell.trim_end_matches(" UTC").replace('/', "-");
    let in_utc = || Offset::UTC.to_timestamp(cell.parse().ok()?).ok();
    cell.parse::<Timestamp>().ok().or_else(in_utc).map(|it| Moment::Seconds(it.as_duration().as_secs_f64()))
}

/// The time with which `text` starts. What follows it must not look like more of it.
pub fn moment_by_pattern(pattern: &str, text: &str) -> Option<Moment> {
    // A spreadsheet drops the zero before nine o'clock.
    let is_short = pattern.starts_with("%H%M%S") && text.bytes().take_while(u8::is_ascii_digit).count() == 5;
    let text = &if is_short { format!("0{text}") } else { text.to_owned() };
    let (parts, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
    let rest = text.get(length..)?;
    if rest.strip_prefix(['.', ':']).unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let in_utc = || Offset::UTC.to_timestamp(parts.to_datetime().ok()?).ok();
    let dated = parts.to_timestamp().ok().or_else(in_utc).map(|it| it.as_duration().as_secs_f64());
    dated.map(Moment::Seconds).or_else(|| {
        // Syslog has a day and no year. Any leap year keeps the gaps.
        let time = parts.hour().and(parts.to_time().ok())?;
        let Some(day) = parts.day() else { return Some(Moment::TimeOfDay(since_midnight(time))) };
        let date = civil::Date::new(2024, parts.month()?, day).ok()?;
        Some(Moment::Seconds(f64::from(date.day_of_year()) * DAY + since_midnight(time)))
    })
}

/// Unix times give their unit away by their size. Anything smaller is in seconds.
pub fn unit_by_size(value: f64) -> f64 {
    [(1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3)]
        .iter()
        .find(|(least, _)| value >= *least)
        .map_or(1.0, |it| it.1)
}

/// Puts a time of day on the day that suits the time before it.
pub fn after(before: f64, time_of_day: f64) -> f64 {
    let time = (before / DAY).floor() * DAY + time_of_day;
    match (time - before) / 3600.0 {
        ..-12.0 => time + DAY,
        // A line from just before midnight that came late.
        23.0.. => time - DAY,
        _ => time,
    }
}

/// What else bare numbers may be, and how to say so. `first` is the first cell; `numbers` are in seconds if that is.
pub fn other_meaning(first: &str, numbers: &[f64]) -> Option<&'static str> {
    let Some(Moment::Number(value)) = moment(first) else { return None };
    let digits = first.bytes().take_while(u8::is_ascii_digit).count();
    let (last, unit) = (*numbers.last()?, unit_by_size(value));
    let is_unix = UNIX_SECONDS.contains(&(value * unit));
    let starts_with_date = digits >= 8
        && civil::Date::strptime("%Y%m%d", &first[..8]).is_ok_and(|it| (1970..2100).contains(&it.year()));
    let scale = if digits > 6 { 1000.0 } else { 1.0 };
    let is_clock = |it: &f64| {
        let it = it / scale;
        (0.0..240_000.0).contains(&it) && it % 100.0 < 60.0 && it % 10_000.0 < 6000.0
    };
    let minute = |it: f64| (it / scale / 100.0).floor();
    if value >= 1e9 && first.split_once("E+").is_some_and(|(mantissa, _)| mantissa.len() <= 7) {
        Some("was rounded by a spreadsheet; save the column with all its digits")
    } else if starts_with_date && (!is_unix || digits == 10 && value >= 2e9) {
        Some("may be a date in digits; pass --arrivals-format with a pattern such as %Y%m%d%H%M%S, or a unit")
    } else if unit < 1.0 && !is_unix {
        Some("is no Unix time; pass --arrivals-format with its unit, or a pattern such as %y%m%d%H%M%S")
    } else if matches!(digits, 5 | 6 | 8 | 9) && minute(value) != minute(last) && numbers.iter().all(is_clock)
    {
        Some(
            "may be a time of day in digits; pass --arrivals-format with %H%M%S and any %.f or %f, or a unit",
        )
    } else if SERIAL_DAYS.contains(&value) && (last - value).abs() < 366.0 {
        Some(
            "may be a spreadsheet's date, which counts days; pass --arrivals-format days, or --arrivals-format s",
        )
    } else {
        None
    }
}

/// Whether a cell beside a time may complete it: a date or a part of one, AM or PM, or a time zone.
pub fn may_complete_a_time(cell: &str) -> bool {
    let is_date = |separator| {
        let parts: Vec<_> = cell.split(separator).collect();
        parts.len() == 3
            && parts.iter().all(|it| (1..=4).contains(&it.len()))
            && parts[0].parse::<u16>().is_ok()
    };
    let is_offset =
        cell.len() >= 5 && cell.starts_with(['+', '-']) && cell[1..].replace(':', "").parse::<u16>().is_ok();
    let is_zone = ["CET", "CEST", "GMT", "BST", "EST", "EDT", "CST", "CDT", "PST", "PDT"].contains(&cell);
    let is_half_day = ["AM", "PM"].iter().any(|it| cell.eq_ignore_ascii_case(it));
    ['/', '.', '-'].into_iter().any(is_date) || is_offset || is_zone || is_half_day
}

pub fn is_month(cell: &str) -> bool {
    BrokenDownTime::parse("%b", cell).is_ok()
}
