//! A chart's axis, fitted to its values.

use std::ops::Range;

use super::parts::grouped;

/// Values beyond this are drawn at the edge, which keeps the arithmetic of the ticks finite.
const LARGEST: f64 = 1e300;
/// The foot of an axis of errors: below the rounding of float32, where zero is drawn too.
pub const ERROR_FLOOR: f64 = 1e-8;

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// Always from zero, so that a small change looks small.
    Linear,
    /// Positions 1, 2, 3 and so on.
    Ordinal,
    Log,
    /// Logarithmic, with ticks at powers of ten only.
    Decades,
}

#[derive(Clone)]
pub struct Axis {
    pub title: &'static str,
    scale: Scale,
    label: fn(f64) -> String,
    /// The ends; on a logarithmic scale, their logarithms.
    span: Range<f64>,
}

impl Axis {
    pub fn new(title: &'static str, scale: Scale, label: fn(f64) -> String) -> Self {
        Self { title, scale, label, span: 0.0..1.0 }
    }

    /// For relative errors, which are to be raised to [`ERROR_FLOOR`].
    pub fn of_errors(title: &'static str, scale: Scale) -> Self {
        let label = |error| format!("{}{}", if error < ERROR_FLOOR * 1.25 { "≤ " } else { "" }, plain(error));
        Self::new(title, scale, label)
    }

    fn is_log(&self) -> bool {
        matches!(self.scale, Scale::Log | Scale::Decades)
    }

    fn place(&self, value: f64) -> f64 {
        if self.is_log() { value.clamp(1.0 / LARGEST, LARGEST).log10() } else { value.clamp(0.0, LARGEST) }
    }

    pub fn can_show(&self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || value == 0.0 && !self.is_log())
    }

    pub fn fitted(&self, values: impl Iterator<Item = f64>) -> Self {
        let places = values.filter(|&it| self.can_show(it)).map(|it| (self.place(it), self.place(it)));
        let (low, high) = places.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
        let room = 0.04 * (high - low);
        let span = match self.scale {
            Scale::Linear => 0.0..if high > 1e-12 { high * 1.06 } else { 1.0 },
            Scale::Ordinal => (1.0 - (high / 100.0).max(0.5))..(high + (high / 100.0).max(0.5)).max(1.5),
            Scale::Log => (low - room.max(0.2))..(high + room.max(0.2)),
            Scale::Decades if high - low < 1.0 => (low.floor() - 0.05)..(high.floor() + 1.05),
            Scale::Decades => (low - room)..(high + room),
        };
        Self { span, ..self.clone() }
    }

    /// How far along the axis a value is, from 0 to 100.
    pub fn percent(&self, value: f64) -> f64 {
        let share = (self.place(value) - self.span.start) / (self.span.end - self.span.start);
        (1e4 * share.clamp(0.0, 1.0)).round() / 100.0
    }

    /// About `most` round values, each with its place in percent and its label.
    pub fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        let values = if self.is_log() { self.log_ticks(most) } else { self.linear_ticks(most) };
        values.into_iter().map(|value| (self.percent(value), (self.label)(value))).collect()
    }

    fn linear_ticks(&self, most: usize) -> Vec<f64> {
        let is_ordinal = self.scale == Scale::Ordinal;
        let least = (self.span.end / most as f64).max(if is_ordinal { 1.0 } else { 0.0 });
        let decade = 10_f64.powf(least.log10().floor());
        let step = decade * [1.0, 2.0, 5.0].into_iter().find(|it| it * decade >= least).unwrap_or(10.0);
        let ticks = (usize::from(is_ordinal)..=most).map(|count| count as f64 * step);
        ticks.filter(|tick| self.span.contains(tick)).collect()
    }

    fn log_ticks(&self, most: usize) -> Vec<f64> {
        let Range { start, end } = self.span;
        let steps: &[f64] = match end - start {
            ..1.0 if self.scale == Scale::Log => &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
            ..2.7 if self.scale == Scale::Log => &[1.0, 2.0, 5.0],
            _ => &[1.0],
        };
        let stride = ((end - start) / most as f64).ceil() as usize;
        let first = if stride > 1 { start.ceil() } else { start.floor() };
        let decades = (first as i32..=end as i32).step_by(stride.max(1));
        let ticks = decades.flat_map(|power| steps.iter().map(move |step| step * 10_f64.powi(power)));
        ticks.filter(|tick| self.span.contains(&tick.log10())).collect()
    }
}

/// A round number, without the noise of its last digits.
pub fn plain(value: f64) -> String {
    let round: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if round == 0.0 || (0.001..1e7).contains(&round) { grouped(round) } else { format!("{round:e}") }
}

pub fn round_time(nanoseconds: f64) -> String {
    match [(1e9, "s"), (1e6, "ms"), (1e3, "µs")].into_iter().find(|(unit, _)| nanoseconds >= unit * 0.9999) {
        Some((unit, name)) => format!("{} {name}", plain(nanoseconds / unit)),
        None if nanoseconds == 0.0 => "0".into(),
        None => format!("{} ns", plain(nanoseconds)),
    }
}
