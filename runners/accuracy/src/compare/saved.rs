//! `--dump_data`: the compared tensors, as `<name>_src.npy` and `<name>_dst.npy`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use accelrig_feeds::{FileNames, FileSet, Result, Tensor};

use super::Row;

const LONGEST_PLAIN_NAME: usize = 200;

#[derive(Default)]
pub struct Saved {
    folder: PathBuf,
    written: FileSet,
    /// For each side, each tensor's file name.
    files: [HashMap<String, String>; 2],
    taken: HashSet<String>,
    spare_names: FileNames,
}

impl Saved {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    /// Writes a compared pair. `target_name` is the target's own for the tensor.
    pub fn add(&mut self, row: &Row, target_name: Option<&str>, tensors: [&Tensor; 2]) -> Result<()> {
        let sample = row.sample.as_ref().map(|name| FileNames::default().stem_for(&format!("sample_{name}")));
        let folder = self.folder.join(sample.unwrap_or_default());
        for (side, name) in [row.name.as_str(), target_name.unwrap_or(&row.name)].into_iter().enumerate() {
            let path = folder.join(self.file_for(side, name));
            self.written.add_tensor(&path, name, tensors[side])?;
        }
        Ok(())
    }

    /// Until now no file has its name, so a comparison that fails mixes no pairs with an earlier one's.
    pub fn commit(self) -> Result<()> {
        self.written.commit()
    }

    /// The debugger only turns `/` to `_`. Where that would not make a file of its own, a safe name stands in.
    fn file_for(&mut self, side: usize, name: &str) -> String {
        if let Some(file) = self.files[side].get(name) {
            return file.clone();
        }
        let with_suffix = |stem: String| format!("{stem}_{}.npy", ["src", "dst"][side]);
        let is_plain = name.len() <= LONGEST_PLAIN_NAME && !name.contains(char::is_control);
        let mut file =
            with_suffix(if is_plain { name.replace('/', "_") } else { self.spare_names.stem_for(name) });
        while !self.taken.insert(file.clone()) {
            file = with_suffix(self.spare_names.stem_for(name));
        }
        self.files[side].insert(name.into(), file.clone());
        file
    }
}
