//! The folders of one dump.

use std::path::{Path, PathBuf};

use accelrig_core::Context;
use accelrig_core::document::{ModelId, Provenance, Versions};
use accelrig_core::paths::{claim_time_folder, name_of};
use accelrig_feeds::{AtomicFile, Error, FileNames, Result, TensorSpec};
use accelrig_graph::{Network, NetworkFormat};

use super::manifest::{self, DumpReport, INCOMPLETE, Manifest};

const UNFINISHED: &[u8] = b"This dump has not finished.\n";

pub struct Tree {
    pub root: PathBuf,
    folder_names: FileNames,
}

impl Tree {
    /// Makes `output/<local time>`. If another dump has taken this second, it takes the next.
    pub fn create(output: &Path) -> Result<Self> {
        let root = claim_time_folder(output)?;
        AtomicFile::save(&root.join(INCOMPLETE), UNFINISHED)
            .inspect_err(|_| drop(std::fs::remove_dir(&root)))?;
        Ok(Self { root, folder_names: FileNames::default() })
    }

    /// Fails for a tree that did not finish, and for any folder in one.
    pub fn check_finished(folder: &Path) -> Result<()> {
        let is_unfinished = |root: &&Path| {
            let marker = root.join(INCOMPLETE);
            // Further up, a file of this name may be someone else's.
            let is_ours = || *root == folder || std::fs::read(&marker).is_ok_and(|text| text == UNFINISHED);
            marker.is_file() && is_ours() && !root.join(manifest::FILE).exists()
        };
        folder.ancestors().find(is_unfinished).map_or(Ok(()), |root| {
            Err(Error::in_file(root, "is a dump that did not finish; run offline-dump again"))
        })
    }

    /// Such as `a-1_16-b-1_16`.
    pub fn shape_folder(&mut self, inputs: &[&TensorSpec]) -> String {
        let part = |input: &&TensorSpec| {
            let sizes: Vec<_> = input.dims.iter().flatten().map(ToString::to_string).collect();
            format!("{}-{}", input.name.replace([':', ';'], "-"), sizes.join("_"))
        };
        self.folder_names.stem_for(&inputs.iter().map(part).collect::<Vec<_>>().join("-"))
    }

    /// `name` is a request's number, or its sample's name.
    pub fn sample_folder(&mut self, name: &str) -> String {
        let folder = format!("sample_{name}");
        if name.parse::<u64>().is_ok() { folder } else { self.folder_names.stem_for(&folder) }
    }

    /// The manifest goes last, so that a tree which has one is whole.
    pub fn finish(
        self,
        runtime: &str,
        model: ModelId,
        manifest: Manifest,
        context: &Context,
    ) -> Result<DumpReport> {
        let report =
            DumpReport { path: self.root, versions: Versions::with_runtime(runtime), model, manifest };
        Provenance::of(context)
            .json_file(&report.path.join(manifest::FILE), manifest::KIND, &report)?
            .commit()?;
        let marker = report.path.join(INCOMPLETE);
        std::fs::remove_file(&marker).map_err(|cause| Error::writing(&marker, cause))?;
        Ok(report)
    }
}

/// Writes the model at `path` into a tree, so that any tensor can be fetched from it. Returns its place there.
pub fn save_exposed(path: &Path, graph: &dyn Network, root: &Path) -> Result<PathBuf> {
    let place =
        |extension| Path::new("model").join(format!("new_{}", name_of(&path.with_extension(extension))));
    match graph.format() {
        NetworkFormat::Onnx(model) => {
            let every_output: Vec<_> =
                model.nodes().iter().flat_map(|node| node.outputs()).cloned().collect();
            model.exposing(&every_output).save(root.join(place("onnx"))).map(|()| place("onnx"))
        }
        NetworkFormat::TensorFlow(frozen) => {
            AtomicFile::save(&root.join(place("pb")), frozen.bytes()).map(|()| place("pb"))
        }
    }
}
