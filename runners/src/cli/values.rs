//! Parsers of the values that flags take.

use std::time::Duration;

use accelrig_ffi::parse_duration;
use clap::builder::RangedU64ValueParser;

pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().into(), value.into())).ok_or("expected KEY=VALUE")
}

pub fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

pub fn count(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or("expected a whole number of at least 1")
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|time| !time.is_zero()).ok_or("expected a time above zero".into())
}

/// The `NUM` variable, which the flag `-n` beats.
pub fn requests_or_num(flag: Option<u64>) -> accelrig_feeds::Result<Option<u64>> {
    match std::env::var_os("NUM").filter(|value| flag.is_none() && !value.is_empty()) {
        Some(value) => count(&value.to_string_lossy())
            .map(Some)
            .map_err(|cause| accelrig_feeds::Error::input(format!("NUM={}: {cause}", value.display()))),
        None => Ok(flag),
    }
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().trim_end_matches("/s").parse().ok().filter(|rate| (1e-6..=1e12).contains(rate));
    rate.ok_or("expected a number above zero, such as 250 or 0.5")
}

/// `5%` or `0.05`. A bare 5 could be either, and is refused.
pub fn part(text: &str) -> Result<f64, &'static str> {
    let number = |text: &str| text.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    let part = match text.trim().strip_suffix('%') {
        Some(percent) => number(percent).map(|percent| percent / 100.0),
        None => number(text).filter(|part| *part < 1.0),
    };
    part.ok_or("expected a percentage such as 5%, or a fraction under 1 such as 0.05")
}
