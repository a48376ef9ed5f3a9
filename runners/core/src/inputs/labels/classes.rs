//! Labels from the folders that the samples lie in.

use std::collections::HashMap;
use std::path::Path;

use accelrig_feeds::table::Row;
use accelrig_feeds::{Error, Result};

use super::class_number;
use crate::inputs::SampleMap;
use crate::inputs::files::Listing;
use crate::paths::name_of;

/// For each sample, the subfolder of `root` that holds it.
fn folder_names(root: &Path, samples: &SampleMap) -> Result<Vec<String>> {
    let absolute = |path: &Path| std::path::absolute(path).map_err(|cause| Error::in_file(path, cause));
    let inside = absolute(root)?;
    let name = |sample: &Path| {
        let whole = absolute(sample)?;
        let own = whole.strip_prefix(&inside).ok().and_then(Path::parent).and_then(|it| it.iter().next());
        let outside = || Error::in_file(sample, format!("lies in no class folder of {}", root.display()));
        own.map(|name| name.to_string_lossy().into_owned()).ok_or_else(outside)
    };
    samples.paths().iter().map(|path| name(path)).collect()
}

/// A folder's name is its class if all are numbers. Otherwise they are sorted, as torchvision's ImageFolder does,
/// and their count comes back too.
pub fn of_folders(root: &Path, samples: Option<&SampleMap>) -> Result<(Vec<u64>, Option<usize>)> {
    let samples = samples
        .ok_or_else(|| Error::in_file(root, "is a folder, but the feed has no file for each sample"))?;
    let own = folder_names(root, samples)?;
    if let Some(numbers) = own.iter().map(|name| class_number(name)).collect() {
        return Ok((numbers, None));
    }
    let mut all = Vec::from_iter(Listing::of(root)?.folders.iter().map(|it| name_of(it)));
    all.sort_unstable();
    Ok((own.iter().map(|name| all.partition_point(|it| it < name) as u64).collect(), Some(all.len())))
}

/// If `rows` name the model's classes, one a line and in its order, as ImageNet's list of synsets does.
pub fn from_list(rows: &[Row], samples: &SampleMap) -> Option<std::result::Result<Vec<u64>, String>> {
    let own = folder_names(samples.classes.as_ref()?, samples).ok()?;
    if rows.iter().any(|row| row.cells.iter().any(|cell| class_number(cell).is_some())) {
        return None;
    }
    let plain = |name: &str| {
        name.to_lowercase().replace(['_', '-', ','], " ").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    // A line is known by all of its words, or else by its first cell; `None` marks a name that two lines share.
    let mut known = [HashMap::new(), HashMap::new()];
    for (class, row) in rows.iter().enumerate() {
        for (known, name) in known.iter_mut().zip([&row.cells.join(" "), row.cells.first()?]) {
            known.entry(plain(name)).and_modify(|it| *it = None).or_insert(Some(class as u64));
        }
    }
    let class = |name: &String| {
        let found = known.iter().find_map(|it| it.get(&plain(name)).copied().flatten());
        found.ok_or_else(|| format!("no line, or more than one, names the class folder '{name}'"))
    };
    Some(own.iter().map(class).collect())
}
