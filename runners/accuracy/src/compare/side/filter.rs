//! What `offline-dump --include` or `--exclude` kept out of a tree.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use accelrig_core::inputs::other_spelling;
use accelrig_graph::Network;

use crate::dump::manifest::Manifest;

#[derive(Default)]
pub struct Filter {
    /// The tensors that the model computes, and that the manifest does not list.
    left_out: HashSet<String>,
    /// The model's outputs among them.
    pub outputs: Vec<String>,
    /// Where outputs were left out, the listed tensors are the results. These are the ones whose files are gone.
    deleted: BTreeSet<String>,
}

impl Filter {
    /// `model` is the tree's own.
    pub fn of(root: &Path, manifest: &Manifest, model: Option<&dyn Network>) -> Self {
        let entries = || manifest.samples.iter().flat_map(|sample| &sample.tensors);
        // A model that ran whole takes no filter.
        if entries().any(|entry| entry.origin.is_none()) {
            return Self::default();
        }
        let listed: HashSet<_> = entries().map(|entry| &entry.name).collect();
        let computed: Vec<_> = match model {
            Some(model) => model.nodes().iter().flat_map(|node| node.outputs()).collect(),
            None => manifest.outputs.iter().collect(),
        };
        let is_left_out = |name: &&String| !listed.contains(name) && !manifest.could_not_dump(name);
        let left_out: HashSet<_> = computed.into_iter().filter(is_left_out).cloned().collect();
        let outputs =
            Vec::from_iter(manifest.outputs.iter().filter(|name| left_out.contains(*name)).cloned());
        let deleted = entries().filter(|entry| !outputs.is_empty() && !root.join(&entry.file).exists());
        Self { deleted: deleted.map(|entry| entry.name.clone()).collect(), left_out, outputs }
    }

    /// Changes the tensors that both sides must have.
    pub fn apply(&self, required: &mut HashSet<String>) {
        required
            .retain(|name| !self.left_out.contains(name) && !self.left_out.contains(&other_spelling(name)));
        required.extend(self.deleted.iter().cloned());
    }
}
