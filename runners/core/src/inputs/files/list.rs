//! A list of samples, as qnn-net-run takes it: a line for each, of `NAME:=FILE` pairs or of files in the model's order.

use std::path::{Path, PathBuf};

use accelrig_feeds::table::shown;
use accelrig_feeds::text::Lines;
use accelrig_feeds::{Error, Result, TensorSpec};

use crate::inputs::shapes::input_named;
use crate::paths::has_extension;

pub fn is_list(path: &Path) -> bool {
    has_extension(path, &["txt", "lst", "list"])
}

/// From the current folder, as qnn-net-run has it, or else from the list's own.
fn locate(list: &Path, word: &str) -> Option<PathBuf> {
    let word = word.trim().trim_matches(['"', '\'']);
    let spellings = [word.to_owned(), word.replace('\\', "/")];
    let places = spellings.iter().flat_map(|word| [PathBuf::from(word), list.with_file_name("").join(word)]);
    places.into_iter().find(|path| path.is_file())
}

/// Each file of a line, with its input's name if it has one.
fn entries(list: &Path, line: &str) -> Result<Vec<(Option<String>, PathBuf)>> {
    let (mut entries, mut rest) = (Vec::new(), line.trim());
    // qnn-net-run's lines of output names start so.
    while !rest.is_empty() && !rest.starts_with(['#', '%']) {
        let pair = rest.split_once(":=").filter(|(name, _)| !name.trim().contains(char::is_whitespace));
        let (name, text) =
            pair.map_or((None, rest), |(name, text)| (Some(name.trim().to_owned()), text.trim_start()));
        // A file's name may hold spaces, so it ends at the first one where a file of that name exists.
        let ends = text.match_indices(char::is_whitespace).map(|it| it.0).take(64).chain([text.len()]);
        match ends.into_iter().find_map(|end| Some((end, locate(list, &text[..end])?))) {
            Some((end, file)) => {
                entries.push((name, file));
                rest = text[end..].trim_start();
            }
            // ImageNet's lists give a class after each file.
            None if !entries.is_empty() && rest.parse::<u64>().is_ok() => break,
            None => {
                return Err(Error::input(format!(
                    "there is no file '{}', here or beside the list",
                    shown(text)
                )));
            }
        }
    }
    Ok(entries)
}

fn for_each_line(
    list: &Path,
    mut take: impl FnMut(Vec<(Option<String>, PathBuf)>) -> Result<()>,
) -> Result<()> {
    let file = std::fs::File::open(list).map_err(|cause| Error::in_file(list, cause))?;
    for (index, line) in Lines::new(file).enumerate() {
        let found = entries(list, &line.map_err(|cause| Error::in_file(list, cause))?);
        let taken = found.and_then(|found| if found.is_empty() { Ok(()) } else { take(found) });
        taken.map_err(|error| error.context(format!("{}: line {}", list.display(), index + 1)))?;
    }
    Ok(())
}

/// For each input, its files. A file with no name goes to the next of `in_order`, or alone to all of them if it
/// holds named arrays.
pub fn read_list(list: &Path, inputs: &[TensorSpec], in_order: &[usize]) -> Result<Vec<Vec<PathBuf>>> {
    let (mut files, mut lines) = (vec![Vec::new(); inputs.len()], 0);
    for_each_line(list, |mut entries| {
        if let [(None, file)] = &entries[..]
            && super::folder::holds_named_arrays(file)
        {
            entries = vec![(None, file.clone()); in_order.len()];
        }
        let count = entries.len();
        for (position, (name, file)) in entries.into_iter().enumerate() {
            let unnamed = in_order.get(position).copied().filter(|_| count == in_order.len());
            let refusal = || {
                Error::input(format!(
                    "has {count} files for {} inputs; write each as NAME:=FILE",
                    in_order.len()
                ))
            };
            files[name.map_or_else(|| unnamed.ok_or_else(refusal), |name| input_named(inputs, &name))?]
                .push(file);
        }
        lines += 1;
        match inputs.iter().zip(&files).find(|(_, files)| ![0, lines].contains(&files.len())) {
            Some((input, _)) => {
                Err(Error::input(format!("every line must give input '{}' once, or none may", input.name)))
            }
            None => Ok(()),
        }
    })?;
    if lines == 0 { Err(Error::in_file(list, "lists no samples")) } else { Ok(files) }
}

/// As far as the list can be read.
pub(super) fn every_file(list: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let _ = for_each_line(list, |entries| {
        files.extend(entries.into_iter().map(|it| it.1));
        Ok(())
    });
    files
}
