//! msprobe's range grammar, for `--dym_shape_range` and `--dim`.

use accelrig_core::inputs::ShapeOptions;
use accelrig_feeds::{Error, Result, Tensor};

const MOST_SHAPES: usize = 10_000;

/// The cross product of some ranges, with the rightmost varying fastest.
pub struct Sweep {
    /// The flags of each run, with every range replaced by one size.
    pub runs: Vec<ShapeOptions>,
    /// Whether each shape gets a folder of its own, which msprobe gives even to a range of one.
    pub has_folders: bool,
}

impl Sweep {
    /// `ranges` is `--dym_shape_range`, which wins over `--input_shape`.
    pub fn new(shapes: &ShapeOptions, ranges: Option<&str>) -> Result<Self> {
        let mut axes = Vec::new();
        let mut dims = Vec::new();
        for flag in &shapes.dim {
            let (name, range) = flag
                .rsplit_once('=')
                .ok_or_else(|| Error::input(format!("--dim: '{flag}' is not NAME=N")))?;
            axes.push(sizes(range).map_err(|error| error.context("--dim"))?);
            dims.push(name);
        }
        let mut inputs = Vec::new();
        for clause in ranges.iter().flat_map(|text| text.split(';')).filter(|it| !it.trim().is_empty()) {
            let parsed =
                clause.rsplit_once(':').ok_or_else(|| Error::input(format!("'{clause}' is not NAME:1,2~4")));
            let parsed = parsed.and_then(|(name, list)| {
                Tensor::check_rank(list.split_terminator(',').count())?;
                Ok((name, list.split_terminator(',').map(sizes).collect::<Result<Vec<_>>>()?))
            });
            let (name, ranges) = parsed.map_err(|error| error.context("--dym_shape_range"))?;
            inputs.push((name, ranges.len()));
            axes.extend(ranges);
        }

        let count = axes.iter().try_fold(1_usize, |count, axis| count.checked_mul(axis.len()));
        let count = count.filter(|&count| count <= MOST_SHAPES).ok_or_else(too_many)?;
        let run = |mut index: usize| {
            let mut chosen = vec![String::new(); axes.len()];
            for (axis, size) in axes.iter().zip(&mut chosen).rev() {
                (*size, index) = (axis[index % axis.len()].to_string(), index / axis.len());
            }
            let mut chosen = chosen.into_iter();
            let dim = dims.iter().zip(&mut chosen).map(|(name, size)| format!("{name}={size}")).collect();
            let mut clause = |(name, rank): &(&str, usize)| {
                format!("{name}:{}", Vec::from_iter(chosen.by_ref().take(*rank)).join(","))
            };
            let input_shape = if ranges.is_some() {
                inputs.iter().map(&mut clause).collect()
            } else {
                shapes.input_shape.clone()
            };
            ShapeOptions::new(input_shape, dim)
        };
        Ok(Self { runs: (0..count).map(run).collect(), has_folders: ranges.is_some() || count > 1 })
    }
}

fn too_many() -> Error {
    Error::input(format!(
        "the ranges make more than {MOST_SHAPES} shapes; use steps, or tie inputs with --dim"
    ))
}

/// `n`, `a~b` with both ends, `a~b~step`, or the list `a-b-c`.
fn sizes(text: &str) -> Result<Vec<usize>> {
    let wrong = |cause| Error::input(format!("'{}' {cause}", text.trim()));
    let numbers = |separator| {
        let numbers = text
            .split(separator)
            .map(|number| number.trim().parse::<usize>())
            .collect::<std::result::Result<Vec<_>, _>>();
        numbers.map_err(|_| wrong("is not a size, a range such as 1~8 or 1~8~2, or a list such as 16-32"))
    };
    if !text.contains('~') {
        let mut seen = std::collections::HashSet::new();
        return Ok(numbers('-')?.into_iter().filter(|size| seen.insert(*size)).collect());
    }
    let (first, last, step) = match numbers('~')?[..] {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step),
        _ => return Err(wrong("has more than a start, an end and a step")),
    };
    match (last.checked_sub(first), step) {
        (None, _) => Err(wrong("starts above its end")),
        (_, 0) => Err(wrong("has a step of 0")),
        (Some(span), _) if span / step >= MOST_SHAPES => Err(too_many()),
        _ => Ok((first..=last).step_by(step).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dimensions_follow_msprobes_grammar() {
        for (text, expected) in [
            ("4", &[4][..]),
            ("1~3", &[1, 2, 3]),
            ("1~6~2", &[1, 3, 5]),
            (" 2-5-9", &[2, 5, 9]),
            ("0-0", &[0]),
        ] {
            assert_eq!(sizes(text).unwrap(), expected);
        }
        for text in ["3~1", "1~4~0", "-1", "1~3-5", "1~2~3~4", "", "a", "1~99999999999"] {
            assert!(sizes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_rightmost_range_varies_fastest() {
        let shapes = ShapeOptions::new(vec!["ignored:1".into()], vec![]);
        let sweep = Sweep::new(&shapes, Some("x:0:1~2,3;y:7-9;")).unwrap();
        let runs: Vec<_> = sweep.runs.iter().map(|run| run.input_shape.join(";")).collect();
        assert_eq!(runs, ["x:0:1,3;y:7", "x:0:1,3;y:9", "x:0:2,3;y:7", "x:0:2,3;y:9"]);
        assert!(Sweep::new(&shapes, Some("x:1~200,1~200")).is_err());
    }
}
