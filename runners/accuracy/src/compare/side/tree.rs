//! A tree of our own, read through its manifest.

use std::collections::HashSet;
use std::path::Path;

use accelrig_feeds::{Error, Result, StoredTensor};

use super::{Item, Kind, Sample, Stored, StoredData, Value};
use crate::dump::manifest::{self, Entry, Manifest};

/// `folder` is the part of the tree that the user named, which may be one shape of a sweep.
pub fn open(root: &Path, folder: &Path, manifest: &Manifest) -> Result<Stored> {
    check_links(root, manifest)?;
    let is_named =
        |sample: &&manifest::Sample| folder == root || folder.starts_with(root.join(&sample.folder));
    let sample = |sample: &manifest::Sample| {
        let inputs = sample.inputs.iter().map(|entry| input(root, entry));
        // A file that was deleted is a tensor that the side lacks.
        let present = sample.tensors.iter().filter(|entry| root.join(&entry.file).exists());
        Ok(Sample {
            name: (folder == root && !sample.folder.is_empty()).then(|| sample.folder.clone()),
            items: inputs.chain(present.map(|entry| Ok(item(root, entry)))).collect::<Result<_>>()?,
            whole_model: sample.whole_model_outputs.iter().map(|entry| item(root, entry)).collect(),
            strays: Vec::new(),
        })
    };
    let (present, lost): (Vec<_>, Vec<_>) =
        manifest.samples.iter().filter(is_named).partition(|it| root.join(&it.folder).exists());
    let samples: Vec<_> = present.into_iter().map(sample).collect::<Result<_>>()?;
    if samples.is_empty() {
        return Err(Error::in_file(folder, "holds none of the samples in the tree's manifest"));
    }
    Ok(Stored {
        precision: manifest.precision.parse().ok(),
        lost_samples: lost.iter().map(|it| it.folder.clone()).collect(),
        device: Some(manifest.device.clone()),
        execution: manifest.execution.clone(),
        outputs: Some(manifest.outputs.clone()),
        ..Stored::new(root, Kind::Tree, StoredData::Samples(samples))
    })
}

/// The manifest's own paths are checked as it is read, but a tree from an archive may hold links as well.
/// Where the manifest is a link too, the files may lie beside its real one.
fn check_links(root: &Path, manifest: &Manifest) -> Result<()> {
    let real_manifest = root.join(manifest::FILE).canonicalize().unwrap_or_default();
    let entries = manifest.samples.iter().flat_map(|it| [&it.inputs, &it.tensors, &it.whole_model_outputs]);
    let steps: HashSet<_> = entries.flatten().flat_map(|entry| entry.file.ancestors()).collect();
    for link in steps.into_iter().map(|step| root.join(step)).filter(|step| step.is_symlink()) {
        let Ok(real) = link.canonicalize() else { continue };
        if ![Some(root), real_manifest.parent()].into_iter().flatten().any(|home| real.starts_with(home)) {
            let cause = format!("leads to {}, outside the tree; copy it there", real.display());
            return Err(Error::in_file(&link, cause));
        }
    }
    Ok(())
}

fn item(root: &Path, entry: &Entry) -> Item {
    let origin = entry.origin.as_ref();
    Item {
        node: origin.map(|it| it.node.clone()),
        op: origin.map(|it| it.op.clone()),
        site: entry.site,
        slot: origin.map_or(0, |it| it.slot),
        ..Item::new(&entry.name, Value::File(root.join(&entry.file), entry.dtype()))
    }
}

fn input(root: &Path, entry: &Entry) -> Result<Item> {
    let path = root.join(&entry.file);
    let dtype = entry
        .dtype()
        .ok_or_else(|| Error::in_file(&path, format!("has the unknown type {}", entry.dtype)))?;
    let stored = StoredTensor::raw(&path, dtype, &entry.shape)?;
    Ok(Item { is_input: true, ..Item::new(&entry.name, Value::Stored(stored)) })
}
