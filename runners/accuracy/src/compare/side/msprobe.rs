//! A tree with no manifest: files named `<node>.<slot>.<time>.npy`, as msprobe writes them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use accelrig_core::paths::name_of;
use accelrig_feeds::npu::read_mapping;
use accelrig_feeds::{Error, Result};
use accelrig_graph::Network;

use super::{Item, Kind, Sample, Stored, StoredData, Value};
use crate::dump::names::{self, INPUT_PREFIX, mangle};

/// A mangled node name and a slot.
type Key = (String, usize);

/// `folders` hold one sample each. `None` if they hold no such files.
pub fn open(folders: &[PathBuf], graph: Option<&dyn Network>) -> Result<Option<Stored>> {
    let mut samples = Vec::new();
    for folder in folders {
        let files = files_in(folder)?;
        if files.is_empty() {
            return Ok(None);
        }
        let mut sample = graph.map_or_else(|| by_file_name(&files), |graph| by_graph(&files, graph));
        sample.name = folder.ancestors().nth(2).filter(|_| folders.len() > 1).map(name_of);
        samples.push(sample);
    }
    Ok(Some(Stored::new(&folders[0], Kind::Tree, StoredData::Samples(samples))))
}

/// In the order of their times.
fn files_in(folder: &Path) -> Result<Vec<(Key, PathBuf)>> {
    let (long_names, mut files) = (read_mapping(folder)?, Vec::new());
    for entry in folder.read_dir().map_err(|cause| Error::in_file(folder, cause))? {
        let path = entry.map_err(|cause| Error::in_file(folder, cause))?.path();
        let name = name_of(&path);
        let full =
            long_names.get(&name).map_or(name.as_str(), |full| full.strip_prefix('\'').unwrap_or(full));
        if let Some((node, slot, time)) = names::parse(full).filter(|_| !name.starts_with('.')) {
            files.push((time, (node.to_owned(), slot), path));
        }
    }
    files.sort();
    Ok(files.into_iter().map(|(_, key, path)| (key, path)).collect())
}

/// The name of a tensor that is known only by its file. `repeat` tells apart nodes that mangle alike.
pub fn file_key(node: &str, slot: usize, repeat: usize) -> String {
    let suffix = if repeat > 0 { format!("~{}", repeat + 1) } else { String::new() };
    format!("{}.{slot}{suffix}", mangle(node))
}

fn by_file_name(files: &[(Key, PathBuf)]) -> Sample {
    let nodes: HashSet<&str> = files.iter().map(|((node, _), _)| node.as_str()).collect();
    let is_input_copy =
        |node: &str| node.strip_prefix(INPUT_PREFIX).is_some_and(|reader| nodes.contains(reader));
    let mut repeats = HashMap::<&Key, usize>::new();
    let items =
        files.iter().filter(|((node, _), _)| !is_input_copy(node)).map(|(key @ (node, slot), path)| {
            let repeat = *repeats.entry(key).and_modify(|count| *count += 1).or_default();
            let item = Item::new(file_key(node, *slot, repeat), Value::File(path.clone(), None));
            Item { node: Some(node.clone()), slot: *slot, ..item }
        });
    Sample { items: items.collect(), ..Sample::default() }
}

/// Files of one key go to the graph's nodes in order, which is how they were written.
fn by_graph(files: &[(Key, PathBuf)], graph: &dyn Network) -> Sample {
    let mut queues = HashMap::<Key, VecDeque<&PathBuf>>::new();
    files.iter().for_each(|(key, path)| queues.entry(key.clone()).or_default().push_back(path));
    let stems: HashSet<_> = graph.nodes().iter().map(|node| mangle(node.name())).collect();
    let has_input_copies =
        files.iter().any(|((node, _), _)| node.starts_with(INPUT_PREFIX) && !stems.contains(node));
    let mut take =
        |node: String, slot| Some(Value::File(queues.get_mut(&(node, slot))?.pop_front()?.clone(), None));
    let (mut items, mut inputs_seen) = (Vec::new(), HashSet::new());
    for node in graph.nodes() {
        let stem = mangle(node.name());
        for (slot, name) in
            node.inputs().iter().enumerate().filter(|(_, name)| has_input_copies && !name.is_empty())
        {
            let copy = take(format!("{INPUT_PREFIX}{stem}"), slot);
            let is_graph_input = graph.producer(name).is_none() && !graph.is_weight(name);
            if let Some(value) = copy.filter(|_| is_graph_input && inputs_seen.insert(name)) {
                items.push(Item { is_input: true, ..Item::new(name, value) });
            }
        }
        for (slot, name) in node.outputs().iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            let Some(value) = take(stem.clone(), slot) else { continue };
            items.push(Item {
                node: Some(node.name().into()),
                op: Some(node.op().into()),
                slot,
                ..Item::new(name, value)
            });
        }
    }
    // What the graph does not know keeps its file's name, by which it can still be mapped.
    let left = files.iter().filter(|(key, path)| {
        let is_copy = key.0.strip_prefix(INPUT_PREFIX).is_some_and(|reader| stems.contains(reader));
        !is_copy && queues[key].contains(&path)
    });
    items.extend(by_file_name(&left.cloned().collect::<Vec<_>>()).items);
    Sample { items, ..Sample::default() }
}
