//! `NAME/<index>` arrays, which stand for one name whose shape varies.

use std::collections::{HashMap, HashSet};

use crate::{FeedEntry, StoredTensor};

/// An array of an `.npz` or `.safetensors` file.
pub(crate) struct KeyedArray {
    pub key: String,
    pub stored: StoredTensor,
    /// The key ends in `/<digits>`, but the file marks it as a name in its own right.
    pub marked_whole: bool,
}

fn name_and_index(key: &str) -> Option<(&str, usize)> {
    let (name, digits) = key.rsplit_once('/')?;
    let index = digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
    Some((name, index))
}

/// Gives each part a key. An entry of one part keeps its name.
pub(crate) fn split(entries: Vec<FeedEntry>) -> Vec<KeyedArray> {
    let names: HashSet<String> = entries.iter().map(|entry| entry.name.clone()).collect();
    let mut arrays = Vec::new();
    for FeedEntry { name, mut parts } in entries {
        if parts.len() == 1 {
            let marked_whole = name_and_index(&name).is_some();
            arrays.push(KeyedArray { key: name, stored: parts.remove(0), marked_whole });
            continue;
        }
        // Leading zeros keep the parts of `x` clear of another tensor that is called `x/1`.
        let key = |index: usize, width: usize| format!("{name}/{index:0width$}");
        let mut width = 1;
        while (0..parts.len()).any(|index| names.contains(&key(index, width))) {
            width += 1;
        }
        let keyed = |(index, stored)| KeyedArray { key: key(index, width), stored, marked_whole: false };
        arrays.extend(parts.into_iter().enumerate().map(keyed));
    }
    arrays
}

/// Joins two or more arrays numbered from 0 without a gap, unless an array has their name itself.
pub(crate) fn join(arrays: Vec<KeyedArray>) -> Vec<FeedEntry> {
    let keys: HashSet<&str> = arrays.iter().map(|array| array.key.as_str()).collect();
    let mut candidates: HashMap<&str, Vec<(usize, &StoredTensor)>> = HashMap::new();
    for array in &arrays {
        if let Some((name, index)) = array.as_part() {
            candidates.entry(name).or_default().push((index, &array.stored));
        }
    }
    candidates.retain(|name, parts| {
        parts.sort_by_key(|(index, _)| *index);
        parts.len() > 1 && !keys.contains(name) && parts.iter().map(|(index, _)| *index).eq(0..parts.len())
    });

    let mut entries = Vec::new();
    for array in &arrays {
        match array.as_part().and_then(|(name, index)| Some((name, index, candidates.get(name)?))) {
            Some((name, 0, parts)) => {
                let parts = parts.iter().map(|&(_, stored)| stored.clone()).collect();
                entries.push(FeedEntry { name: name.to_owned(), parts });
            }
            Some(_) => {}
            None => entries.push(FeedEntry { name: array.key.clone(), parts: vec![array.stored.clone()] }),
        }
    }
    entries
}

impl KeyedArray {
    fn as_part(&self) -> Option<(&str, usize)> {
        name_and_index(&self.key).filter(|_| !self.marked_whole)
    }
}

/// One entry per name, in order of first appearance.
pub(crate) fn collect_by_name(parts: Vec<(String, StoredTensor)>) -> Vec<FeedEntry> {
    let mut positions = HashMap::new();
    let mut entries = Vec::new();
    for (name, stored) in parts {
        let position = *positions.entry(name).or_insert_with_key(|name| {
            entries.push(FeedEntry { name: name.clone(), parts: Vec::new() });
            entries.len() - 1
        });
        entries[position].parts.push(stored);
    }
    entries
}
