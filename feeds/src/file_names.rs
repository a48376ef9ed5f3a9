//! File names for tensors, whose own names may hold anything.

use std::collections::{HashMap, HashSet};

const MAX_STEM_BYTES: usize = 200;

/// Hands out the file names of one folder.
#[derive(Debug, Default)]
pub struct FileNames {
    taken: HashSet<String>,
    /// The last number tried for each stem, so that many clashes do not take quadratic time.
    last_number: HashMap<String, usize>,
}

impl FileNames {
    /// A safe file name, without extension, that no earlier call returned in any letter case.
    /// Letters, digits, `_`, `-` and `.` stay; anything else becomes `_`, and a clash gets `~2`, `~3`, ...
    pub fn stem_for(&mut self, tensor_name: &str) -> String {
        let safe = safe_characters(tensor_name);
        let base = shortened(&safe, MAX_STEM_BYTES);
        let number = self.last_number.entry(fold_case(base)).or_insert(1);
        let mut stem = base.to_owned();
        while !self.taken.insert(fold_case(&stem)) {
            *number += 1;
            let suffix = format!("~{number}");
            stem = format!("{}{suffix}", shortened(base, MAX_STEM_BYTES - suffix.len()));
        }
        stem
    }
}

fn safe_characters(name: &str) -> String {
    if name.is_empty() {
        return "_".into();
    }
    // A leading dot hides a file, and a leading dash makes it look like a flag.
    let stays = |at, character: char| character.is_alphanumeric() || (at > 0 && ".-".contains(character));
    name.char_indices().map(|(at, character)| if stays(at, character) { character } else { '_' }).collect()
}

fn shortened(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Through upper case, which unites letters that have two lower-case forms.
fn fold_case(text: &str) -> String {
    text.to_uppercase().to_lowercase()
}
