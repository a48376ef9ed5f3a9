//! Numbers for people.

/// With `digits` significant digits, and never an exponent.
pub fn significant(value: f64, digits: i32) -> String {
    if value.is_nan() {
        return "unknown".into();
    }
    let magnitude = if value.is_normal() { value.abs().log10().floor() as i32 } else { digits - 1 };
    format!("{value:.*}", (digits - 1 - magnitude).clamp(0, 12) as usize)
}

pub fn time(nanoseconds: f64) -> String {
    match [(1e9, "s"), (1e6, "ms"), (1e3, "us")].into_iter().find(|(unit, _)| nanoseconds >= unit * 0.9995) {
        Some((unit, name)) => format!("{} {name}", significant(nanoseconds / unit, 3)),
        None => format!("{nanoseconds:.0} ns"),
    }
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

pub fn plural(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
