//! Finds each sample's row of a table of labels, by its name or its id.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use accelrig_feeds::table::{Row, shown};

use super::{class_number, is_among};
use crate::inputs::SampleMap;
use crate::inputs::files::is_sample_file;

/// Numbers under these are the samples' own. pandas' unnamed index is not.
const ID_HEADINGS: &[&str] = &["id", "sample", "sample_id", "image_id", "image", "file", "filename", "name"];

/// What a path and a cell must share, strictest first.
#[derive(Clone, Copy, PartialEq)]
enum Key {
    FolderAndName,
    Name,
    Stem,
    Number,
}

impl Key {
    fn of(self, text: &str) -> Option<String> {
        let mut parts = text.rsplit(['/', '\\']).filter(|it| !it.is_empty());
        let name = parts.next()?;
        let stem = name.rsplit_once('.').filter(|_| is_sample_file(Path::new(name))).map_or(name, |it| it.0);
        match self {
            Self::FolderAndName => Some(format!("{}/{name}", parts.next()?)),
            Self::Name => Some(name.into()),
            Self::Stem => Some(stem.into()),
            Self::Number => {
                let digits =
                    || class_number(stem.split(|c: char| !c.is_ascii_digit()).rfind(|it| !it.is_empty())?);
                class_number(stem).or_else(digits).map(|number| number.to_string())
            }
        }
    }
}

/// One row for each sample; `None` if no column names any.
pub fn rows_of<'a>(
    samples: &SampleMap,
    heading: Option<&Row>,
    rows: &'a [Row],
) -> Option<Result<Vec<&'a Row>, String>> {
    let first = &rows.first()?.cells;
    let has_ids =
        |at: usize| heading.and_then(|it| it.cells.get(at)).is_some_and(|it| is_among(ID_HEADINGS, it));
    let (mut nearest, paths) = (None::<(usize, String)>, samples.paths());
    for key in [Key::FolderAndName, Key::Name, Key::Stem, Key::Number] {
        let may_match =
            |&at: &usize| if class_number(&first[at]).is_some() { has_ids(at) } else { key != Key::Number };
        for column in (0..first.len()).filter(may_match) {
            // `None` marks a name that two rows share.
            let mut known = HashMap::new();
            for (row, name) in rows.iter().filter_map(|row| Some((row, key.of(row.cells.get(column)?)?))) {
                known.entry(name).and_modify(|it| *it = None).or_insert(Some(row));
            }
            let found = Vec::from_iter(
                paths.iter().map(|path| known.get(&key.of(&path.to_string_lossy())?).copied()),
            );
            let mut owners = HashMap::new();
            let mut is_own = |at: usize| {
                found[at]
                    .flatten()
                    .is_some_and(|row| **owners.entry(row.line).or_insert(&paths[at]) == paths[at])
            };
            let Some(odd) = (0..paths.len()).find(|&at| !is_own(at)) else {
                return Some(Ok(found.into_iter().flatten().flatten().collect()));
            };
            let matches = found.iter().flatten().count();
            if matches > nearest.as_ref().map_or(0, |it| it.0) {
                let lacks = if found[odd].is_none() { "no row" } else { "no row of its own" };
                let name = shown(&samples.short_path(odd).to_string_lossy());
                nearest = Some((
                    matches,
                    format!(
                        "has {lacks} for sample '{name}'; add one, or pass --feed-order rows if the rows are in the feed's order"
                    ),
                ));
            }
        }
    }
    // Text that differs in every row names samples, not classes.
    let is_distinct =
        |at: usize| HashSet::<_>::from_iter(rows.iter().map(|row| row.cells.get(at))).len() == rows.len();
    let names_samples = |&at: &usize| class_number(&first[at]).is_none() && (has_ids(at) || is_distinct(at));
    let unrelated = (0..first.len()).find(names_samples).map(|at| {
        format!("names '{}' and none of the feed's samples; pass --feed-order rows if the rows are in the feed's order", shown(&first[at]))
    });
    nearest.map(|it| it.1).or(unrelated).map(Err)
}
