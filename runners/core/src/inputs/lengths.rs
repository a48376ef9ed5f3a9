//! `--lengths`: the sizes that one open dimension takes, request by request.

use std::path::Path;

use accelrig_feeds::{Error, Result, table};

use crate::names::quoted_list;

/// Each stands for an equal share of the distribution.
const QUANTILES: usize = 1024;

pub struct Lengths {
    pub dim: String,
    sizes: Vec<usize>,
}

/// From the first to the last length, and the weight of them all.
type Range = (usize, usize, f64);

impl Lengths {
    /// `open` are the named dimensions that nothing else gives a size.
    pub fn parse(flag: &str, open: &[&String]) -> Result<Self> {
        let (dim, text) = match (flag.rsplit_once('=').filter(|_| !Path::new(flag).exists()), open) {
            (Some((name, text)), _) if open.iter().any(|it| *it == name.trim()) => (name.trim(), text),
            (None, [only]) => (only.as_str(), flag),
            (_, []) => return Err(Error::input("no input has a named dimension that is still open")),
            _ => {
                let names = quoted_list(open.iter().copied());
                return Err(Error::input(format!("write NAME=LENGTHS, where NAME is one of {names}")));
            }
        };
        let ranges = if Path::new(text).is_file() {
            read(text.as_ref())
        } else {
            text.split(',').map(range).collect()
        };
        Ok(Self { dim: dim.into(), sizes: quantiles(ranges?) })
    }

    pub fn count(&self) -> u64 {
        self.sizes.len() as u64
    }

    /// An odd step near the golden section visits every quantile, and any few in a row are spread over all.
    pub fn of(&self, request: u64) -> usize {
        self.sizes[(request as usize).wrapping_mul(633).wrapping_add(QUANTILES / 2) % QUANTILES]
    }
}

fn range(text: &str) -> Result<Range> {
    let (lengths, weight) = text.split_once(':').unwrap_or((text, "1"));
    let (first, last) =
        lengths.split_once(['~', '-']).or(lengths.split_once("..")).unwrap_or((lengths, lengths));
    let parsed = || {
        Some((
            first.trim().parse().ok()?,
            last.trim().parse().ok()?,
            weight.trim().trim_end_matches('%').parse().ok()?,
        ))
    };
    parsed()
        .filter(|&(first, last, weight): &Range| {
            (1..=last).contains(&first) && weight.is_normal() && weight > 0.0
        })
        .ok_or_else(|| {
            Error::input(format!(
                "'{}' is no length; write 8~128, or 16,32, or 8~32:90%,128:10%, or name a file",
                table::shown(text)
            ))
        })
}

/// One length a line, under any heading.
fn read(path: &Path) -> Result<Vec<Range>> {
    let rows = table::read(path)?;
    let has_heading =
        rows.first().is_some_and(|row| row.cells.iter().all(|cell| cell.parse::<f64>().is_err()));
    let length = |row: &table::Row| match &row.cells[..] {
        [cell] => table::narrow_digits(cell)
            .parse()
            .ok()
            .filter(|it: &f64| *it >= 1.0 && it.fract() == 0.0)
            .map(|it| it as usize),
        _ => None,
    };
    let range = |row: &table::Row| {
        let refusal = || {
            Error::in_file(
                path,
                format!("line {}: expected one whole number of at least 1, and no other column", row.line),
            )
        };
        length(row).map(|it| (it, it, 1.0)).ok_or_else(refusal)
    };
    let ranges = rows[usize::from(has_heading)..].iter().map(range).collect::<Result<Vec<_>>>()?;
    if ranges.is_empty() { Err(Error::in_file(path, "holds no lengths")) } else { Ok(ranges) }
}

fn quantiles(mut ranges: Vec<Range>) -> Vec<usize> {
    ranges.sort_by_key(|it| it.0);
    let (total, mut at, mut before) = (ranges.iter().map(|it| it.2).sum::<f64>(), 0, 0.0);
    let quantile = |index: usize| {
        let weight = (index as f64 + 0.5) / QUANTILES as f64 * total;
        while at + 1 < ranges.len() && before + ranges[at].2 <= weight {
            (before, at) = (before + ranges[at].2, at + 1);
        }
        let (first, last, own) = ranges[at];
        first + (((weight - before) / own * ((last - first) as f64 + 1.0)) as usize).min(last - first)
    };
    (0..QUANTILES).map(quantile).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_length_gets_its_share() {
        let share = |flag: &str, length: usize| {
            let lengths = Lengths::parse(flag, &[&"seq".into()]).unwrap();
            (0..lengths.count()).filter(|&request| lengths.of(request) == length).count()
        };
        assert_eq!([share("seq=1~4", 1), share("1-4", 4), share("8,16", 16)], [256, 256, 512]);
        assert_eq!([share("128:25%,1~3:75%", 128), share("128:25%,1~3:75%", 2)], [256, 256]);
        for wrong in ["0~4", "4~1", "8,", "8:0", "other=8", "long"] {
            assert!(Lengths::parse(wrong, &[&"seq".into()]).is_err(), "{wrong}");
        }
    }
}
