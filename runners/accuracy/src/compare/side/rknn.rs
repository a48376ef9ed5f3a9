//! The folders of RKNN's `accuracy_analysis`. `golden`, `simulator` and `runtime` each hold `<layer>.txt` and
//! `npy/<layer>.npy`. Beside them, a table gives the layers' names in order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_core::names::quoted_list;
use accelrig_core::paths::{has_extension, name_of};
use accelrig_feeds::{Error, Result, text};
use accelrig_graph::Network;

use super::flat_file::{Encoding, FlatFile};
use super::{Item, Kind, Sample, Stored, StoredData, Value};

const TABLE: &str = "map_name_to_file.txt";
const RUNS: [&str; 3] = ["golden", "simulator", "runtime"];
/// What the compiler appends to a tensor's name when it lays the same values out anew.
const LAYOUT_SUFFIXES: [&str; 3] = ["_mm", "-rs", "_tp"];

/// `None` if `folder` is not one of these.
pub fn open(folder: &Path, graph: Option<&dyn Network>) -> Result<Option<Stored>> {
    let runs = Vec::from_iter(RUNS.into_iter().filter(|run| folder.join(run).is_dir()).map(String::from));
    if folder.join(TABLE).is_file() && !runs.is_empty() {
        return Err(Error::in_file(folder, format!("name one of the dumps in it: {}", quoted_list(&runs))));
    }
    let run = folder.parent().filter(|_| folder.ends_with("npy")).unwrap_or(folder);
    let (texts, arrays) = (files(run, "txt"), files(&run.join("npy"), "npy"));
    let table = Some(run.with_file_name(TABLE)).filter(|table| table.is_file());
    let layers = table.as_deref().map(read_table).transpose()?.unwrap_or_default();
    let is_listed = layers.iter().any(|(_, stem)| texts.contains_key(stem) || arrays.contains_key(stem));
    if !is_listed && !arrays.keys().any(|stem| texts.contains_key(stem)) {
        return Ok(None);
    }

    let listed: HashSet<_> = layers.iter().map(|(_, stem)| stem).collect();
    let unlisted = arrays.keys().filter(|stem| !listed.contains(stem)).map(|stem| (stem, stem));
    // The text has six decimals and no shape.
    let value = |stem: &String| match arrays.get(stem) {
        Some(array) => Some(Value::File(array.clone(), None)),
        None => Some(Value::Flat(Arc::new(FlatFile::new(texts.get(stem)?.clone(), Encoding::Text)))),
    };
    let names = unlisted.chain(layers.iter().map(|(name, stem)| (name, stem)));
    let mut items = Vec::from_iter(names.filter_map(|(name, stem)| Some(Item::new(name, value(stem)?))));
    if let Some(graph) = graph {
        restore_names(&mut items, graph);
    }
    // With no graph, the table's last layer is the one output that is known.
    let outputs = layers.last().filter(|_| graph.is_none()).map(|(name, _)| vec![name.clone()]);
    let kind = if outputs.is_some() { Kind::Layers } else { Kind::Folder };
    let samples = StoredData::Samples(vec![Sample { items, ..Sample::default() }]);
    Ok(Some(Stored { outputs, ..Stored::new(folder, kind, samples) }))
}

/// By their names less the extension.
fn files(folder: &Path, extension: &str) -> BTreeMap<String, PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| has_extension(path, &[extension]) && !name_of(path).starts_with('.'));
    paths.map(|path| (name_of(&path.with_extension("")), path)).collect()
}

/// Each layer's name, and its file's less the extension.
fn read_table(path: &Path) -> Result<Vec<(String, String)>> {
    let row = |line: &str| {
        let (name, file) = line.trim().rsplit_once(char::is_whitespace)?;
        Some((name.trim_end().to_owned(), file.strip_suffix(".txt")?.to_owned()))
    };
    let rows = Vec::from_iter(text::read(path)?.lines().filter_map(row));
    // Of two layers with one file, the later has overwritten the earlier.
    let last: HashMap<_, _> = rows.iter().enumerate().map(|(index, (_, stem))| (stem, index)).collect();
    Ok(rows
        .iter()
        .enumerate()
        .filter(|(index, row)| last[&row.1] == *index)
        .map(|(_, row)| row.clone())
        .collect())
}

/// A layer that was laid out anew stands for the model's tensor only if it is a vector: its order is then certain.
fn restore_names(items: &mut [Item], graph: &dyn Network) {
    let present: HashSet<_> = items.iter().map(|item| item.name.clone()).collect();
    let mut candidates = HashMap::<String, Vec<&mut Item>>::new();
    for item in items.iter_mut().filter(|item| graph.producer(&item.name).is_none()) {
        let original = LAYOUT_SUFFIXES.iter().find_map(|suffix| item.name.strip_suffix(suffix));
        if let Some(name) = original.filter(|name| graph.producer(name).is_some() && !present.contains(*name))
        {
            candidates.entry(name.to_owned()).or_default().push(item);
        }
    }
    for (name, mut found) in candidates {
        if let [item] = &mut found[..]
            && let Ok(Some(array)) = item.value.stored(None)
            && array.shape().iter().filter(|&&size| size != 1).count() <= 1
        {
            **item = Item::new(name, Value::Vector(array));
        }
    }
}
