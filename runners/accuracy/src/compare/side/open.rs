//! Works out what a path holds. A tree may be named at any of its levels.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_core::inputs::tensor_files;
use accelrig_core::names::quoted_list;
use accelrig_core::paths::name_of;
use accelrig_feeds::npu::DumpFile;
use accelrig_feeds::{Error, Result};
use accelrig_graph::{Network, OnnxModel, TfGraph, TfNetwork, is_graph_def};

use super::{Filter, Stored, StoredOptions, feed, msprobe, npu, qnn, rknn, tree};
use crate::dump::Tree;
use crate::dump::manifest::{FILE, INCOMPLETE, Manifest};
use crate::dump::names::{self, DUMP_DATA};

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<_> =
        entries.filter(|path| path.is_dir() && !name_of(path).starts_with('.')).collect();
    folders.sort();
    folders
}

/// Steps from an output folder into its one tree.
fn enter(path: &Path) -> Result<PathBuf> {
    let folder = path.canonicalize().map_err(|cause| Error::in_file(path, cause))?;
    let is_tree = |tree: &PathBuf| {
        let name = name_of(tree);
        let has_content = || {
            [FILE, INCOMPLETE, DUMP_DATA].iter().any(|part| tree.join(part).exists())
                || subfolders(tree).iter().any(|shape| shape.join(DUMP_DATA).exists())
        };
        name.len() == 14 && name.bytes().all(|byte| byte.is_ascii_digit()) && has_content()
    };
    let mut trees: Vec<_> = subfolders(&folder).into_iter().filter(is_tree).collect();
    if trees.len() > 1 {
        let names: Vec<_> = trees.iter().map(|tree| name_of(tree)).collect();
        return Err(Error::in_file(
            path,
            format!("holds several dumps; name one of {}", quoted_list(&names)),
        ));
    }
    Ok(trees.pop().unwrap_or(folder))
}

/// The folders at which the tree around `folder` may start: the one with `dump_data`, or its parent in a sweep.
fn roots(folder: &Path) -> impl Iterator<Item = &Path> {
    let inside = folder.ancestors().find(|it| it.ends_with(DUMP_DATA)).and_then(Path::parent);
    let sample = inside.or(Some(folder).filter(|it| it.join(DUMP_DATA).exists()));
    let is_root = |it: &Path| it.join("model").exists() || it.join(FILE).exists();
    sample.unwrap_or(folder).ancestors().take(if sample.is_some_and(|it| !is_root(it)) { 2 } else { 1 })
}

/// Whether `folder` lies in a tree of ours without being the dump that its manifest and model belong to, as the
/// golden dump of `msprobe compare` does.
fn is_second_dump(folder: &Path) -> Result<bool> {
    let Some(dump) = folder.ancestors().find(|it| it.parent().is_some_and(|up| up.ends_with(DUMP_DATA)))
    else {
        return Ok(false);
    };
    let manifest = roots(folder).find_map(|root| Manifest::read(root).transpose()).transpose()?;
    Ok(manifest
        .and_then(|it| it.device.parse().ok())
        .is_some_and(|it| name_of(dump) != names::device_folder(&it)))
}

impl Stored {
    /// The model that the tree at `path` was dumped from, if it has kept it.
    pub fn model_in(path: &Path) -> Result<Option<Arc<dyn Network>>> {
        if !path.is_dir() {
            return Ok(None);
        }
        let folder = enter(path)?;
        if is_second_dump(&folder)? {
            return Ok(None);
        }
        let files = roots(&folder).filter_map(|root| root.join("model").read_dir().ok()).flatten().flatten();
        let mut models = files.map(|entry| entry.path()).filter(|it| {
            name_of(it).starts_with("new_") && (name_of(it).ends_with(".onnx") || is_graph_def(it))
        });
        let open = |file: PathBuf| -> Result<Arc<dyn Network>> {
            Ok(match is_graph_def(&file) {
                true => Arc::new(TfNetwork::new(TfGraph::open(file)?)?),
                false => Arc::new(OnnxModel::open(file)?),
            })
        };
        models.next().map(open).transpose()
    }

    /// `own_model` is what [`model_in`](Self::model_in) found.
    pub fn open(path: &Path, own_model: Option<Arc<dyn Network>>, options: StoredOptions) -> Result<Self> {
        if !path.is_dir() {
            return if DumpFile::is_dump(path) {
                npu::open(path, options)
            } else {
                feed::open_file(path, options.raw_dtype)
            };
        }
        let options = StoredOptions { graph: own_model.as_deref().or(options.graph), ..options };
        let stored = Self::open_folder(&enter(path)?, own_model.as_deref(), options)?;
        Ok(Self { path: path.into(), model: own_model, ..stored })
    }

    fn open_folder(folder: &Path, own_model: Option<&dyn Network>, options: StoredOptions) -> Result<Self> {
        Tree::check_finished(folder)?;
        for root in roots(folder) {
            if let Some(manifest) = Manifest::read(root)? {
                if is_second_dump(folder)? {
                    break;
                }
                let filter = Filter::of(root, &manifest, own_model);
                let stored = Self { filter, ..tree::open(root, folder, &manifest)? };
                return npu::with_operators(stored, root, &manifest, folder, options);
            }
            Tree::check_finished(root)?;
        }
        if let Some(stored) = msprobe::open(&device_folders(folder)?, options.graph)? {
            Ok(stored)
        } else if let Some(stored) = rknn::open(folder, options.graph)? {
            Ok(stored)
        } else if let Some(stored) = qnn::open(folder, options.raw_dtype)? {
            Ok(stored)
        } else if npu::is_in(folder)? {
            npu::open(folder, options)
        } else if tensor_files(folder)?.is_empty()
            && let Some(stored) = qnn::open_renamed(folder, options.raw_dtype)?
        {
            Ok(stored)
        } else {
            feed::open_folder(folder, options.raw_dtype)
        }
    }
}

/// The `dump_data/<device>` of each sample, or else the folder itself.
fn device_folders(folder: &Path) -> Result<Vec<PathBuf>> {
    let shapes = if folder.join(DUMP_DATA).exists() { vec![folder.to_owned()] } else { subfolders(folder) };
    let data = shapes.iter().map(|it| it.join(DUMP_DATA)).filter(|it| it.is_dir());
    let mut devices = Vec::new();
    for data in data.chain(folder.ends_with(DUMP_DATA).then(|| folder.to_owned())) {
        let filled = subfolders(&data)
            .into_iter()
            .filter(|it| it.read_dir().is_ok_and(|mut all| all.next().is_some()));
        match &Vec::from_iter(filled)[..] {
            [only] => devices.push(only.clone()),
            [] => return Err(Error::in_file(&data, "is empty: the dump failed before writing anything")),
            several => {
                let names: Vec<_> = several.iter().map(|it| name_of(it)).collect();
                return Err(Error::in_file(
                    &data,
                    format!("name one of the dumps in it: {}", quoted_list(&names)),
                ));
            }
        }
    }
    Ok(if devices.is_empty() { vec![folder.to_owned()] } else { devices })
}
