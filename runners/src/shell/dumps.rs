//! The two sides and their graphs, opened as compare opens them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_accuracy::compare::{self, Comparison, Item, Row, Side, Stored, StoredOptions};
use accelrig_core::Context;
use accelrig_core::model::ModelFile;
use accelrig_core::names::nearest;
use accelrig_core::paths::name_of;
use accelrig_core::trust::NamedFiles;
use accelrig_feeds::npu::mangle;
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result};
use accelrig_graph::{AscendModel, Network};
use indexmap::IndexMap;

use super::data_paths::DataPaths;
use super::{Shell, cached};
use crate::console;
use crate::debugger::{NodeInfo, Outline, Source};

/// The first sample of each side.
pub struct Dumps {
    pub left: Vec<Item>,
    pub right: Vec<Item>,
}

/// The reference's model, and the two sides' own.
pub struct Models {
    pub graph: Option<Arc<dyn Network>>,
    in_trees: [Option<Arc<dyn Network>>; 2],
    compiled: Option<AscendModel>,
}

impl Models {
    pub fn open(paths: &DataPaths, context: &Context) -> Result<Self> {
        let in_trees = [Stored::model_in(&paths.reference)?, Stored::model_in(&paths.target)?];
        let open = |path: &PathBuf| {
            Ok(Arc::new(ModelFile::open(path, context)?.onnx("replayed")?.clone()) as Arc<dyn Network>)
        };
        let named = paths.model.as_ref().map(open).transpose()?;
        in_trees.iter().flatten().try_for_each(|it| context.trust().admit_dumped(&**it, named.is_none()))?;
        context.trust().admit(&Vec::from_iter(paths.compiled.iter().chain(&paths.frozen).cloned()))?;
        let graph = named.or_else(|| in_trees.iter().flatten().next().cloned());
        Ok(Self { graph, in_trees, compiled: paths.compiled.as_ref().map(AscendModel::open).transpose()? })
    }

    fn side(&self, path: &Path, position: usize) -> Result<Stored> {
        if !path.exists() {
            let advice =
                "start the shell with a precision_data folder or two dumps, or run vc -lt DIR -rt DIR";
            return Err(Error::in_file(path, format!("does not exist; {advice}")));
        }
        let options = StoredOptions {
            graph: self.graph.as_deref(),
            compiled: self.compiled.as_ref(),
            ..Default::default()
        };
        Stored::open(path, self.in_trees[position].clone(), options)
    }

    pub fn reference(&self, paths: &DataPaths) -> Result<Stored> {
        self.side(&paths.reference, 0)
    }

    pub fn target(&self, paths: &DataPaths) -> Result<Stored> {
        self.side(&paths.target, 1)
    }
}

impl Shell {
    /// One side is enough to look at.
    pub(super) fn dumps(&self) -> Result<&Dumps> {
        cached(&self.dumps, || {
            let (paths, models) = (&self.paths, Models::open(&self.paths, &self.settings.context)?);
            let items = |side: Stored| side.sample(0).into_owned().items;
            let wanted = paths.target.exists() || !paths.reference.exists();
            let left = wanted.then(|| models.target(paths)).transpose()?.map(items);
            let right = paths.reference.exists().then(|| models.reference(paths)).transpose()?.map(items);
            Ok(Dumps { left: left.unwrap_or_default(), right: right.unwrap_or_default() })
        })
    }

    pub(super) fn comparison(&self) -> Result<&Comparison> {
        cached(&self.comparison, || self.compare(&self.paths))
    }

    pub(super) fn compare(&self, paths: &DataPaths) -> Result<Comparison> {
        let models = Models::open(paths, &self.settings.context)?;
        let [reference, target] =
            [models.reference(paths)?, models.target(paths)?].map(Box::new).map(Side::Stored);
        // A job of its own, so that a time-out ends only this command.
        let comparison = self.settings.context.job(&NamedFiles::default(), |_| {
            compare::compare(reference, target, models.graph.as_deref(), None, &self.settings)
        })?;
        comparison.warnings.iter().for_each(console::warn);
        Ok(comparison)
    }

    /// The target's graph, then the reference's. With neither, the nodes that the dumps name, with no edges.
    pub(super) fn graphs(&self) -> Result<&[Outline]> {
        let open = || {
            let (paths, models) = (&self.paths, Models::open(&self.paths, &self.settings.context)?);
            let compiled = models.compiled.map(Box::new).map(Source::Ascend).zip(paths.compiled.as_deref());
            let onnx = models
                .graph
                .map(|graph| (Source::of(&*graph), paths.model.as_deref().unwrap_or(&paths.reference)));
            let outlines = compiled.into_iter().chain(onnx).map(|(source, path)| Outline::of(source, path));
            let graphs: Vec<_> =
                outlines.chain(paths.frozen.as_deref().map(Outline::open)).collect::<Result<_>>()?;
            Ok(if graphs.is_empty() { vec![self.dumps()?.outline(&paths.target)] } else { graphs })
        };
        cached(&self.graphs, open).map(Vec::as_slice)
    }
}

impl Dumps {
    pub fn sides(&self) -> [(&'static str, &[Item]); 2] {
        [("Left", &self.left), ("Right", &self.right)]
    }

    fn outline(&self, path: &Path) -> Outline {
        let mut nodes = IndexMap::<String, NodeInfo>::new();
        for item in self.left.iter().chain(&self.right) {
            let name = item.node.as_ref().unwrap_or(&item.name);
            let node = nodes.entry(mangle(name)).or_insert_with(|| NodeInfo {
                name: name.clone(),
                op: item.op.clone().unwrap_or("?".into()),
                ..NodeInfo::default()
            });
            if !node.outputs.contains(&item.name) {
                node.outputs.push(item.name.clone());
            }
        }
        Outline { path: path.into(), nodes: nodes.into_values().collect(), ..Outline::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.left.iter().chain(&self.right).flat_map(|item| item.node.iter().chain([&item.name]))
    }

    /// The tensor of that name on both sides, or else the outputs of the node of that name.
    pub fn tensors(&self, name: &str) -> Vec<Twins<'_>> {
        let all = || self.left.iter().chain(&self.right);
        let is_node =
            |item: &&Item| item.node.as_deref() == Some(name) || item.value.npu_op().as_deref() == Some(name);
        // File names lose the difference between `a/b` and `a.b`, so that spelling comes last.
        let is_spelt_alike = |item: &&Item| item.node.as_ref().is_some_and(|it| *it == mangle(name));
        let tiers: [Vec<&Item>; 3] = [
            all().filter(|item| item.name == name).collect(),
            all().filter(is_node).collect(),
            all().filter(is_spelt_alike).collect(),
        ];
        let found = tiers.iter().find(|tier| !tier.is_empty()).into_iter().flatten();
        let mut twins: Vec<Twins> = Vec::new();
        for item in found {
            let pair = [&self.left, &self.right].map(|side| twin_in(side, item));
            if !twins.iter().any(|it| it.items.iter().flatten().any(|known| std::ptr::eq(*known, *item))) {
                twins.push(Twins { name: &item.name, items: pair });
            }
        }
        twins
    }

    pub fn required(&self, name: &str) -> Result<Vec<Twins<'_>>> {
        Some(self.tensors(name)).filter(|found| !found.is_empty()).ok_or_else(|| {
            let near = nearest(name, self.names());
            Error::input(format!(
                "'{}' is no file, dumped tensor or node; the nearest are {near}",
                printable(name)
            ))
        })
    }
}

/// One tensor on the left and on the right.
pub struct Twins<'a> {
    pub name: &'a str,
    pub items: [Option<&'a Item>; 2],
}

/// A side that knows its tensors only by their files has other names for them, but the same nodes.
fn twin_in<'a>(side: &'a [Item], item: &Item) -> Option<&'a Item> {
    let file_key = |it: &Item| Some(format!("{}.{}", mangle(it.node.as_ref()?), it.slot));
    let is_same_file =
        |it: &&Item| file_key(it).as_ref() == Some(&item.name) || file_key(item).as_ref() == Some(&it.name);
    side.iter().find(|it| it.name == item.name).or_else(|| side.iter().find(is_same_file))
}

pub fn title_of(graph: &Outline) -> String {
    Some(name_of(&graph.path))
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| graph.path.display().to_string())
}

pub fn not_a_file(name: &str, no_dumps: Error) -> Error {
    no_dumps.context(format!("'{}' is no file, and the dumps cannot be searched", printable(name)))
}

pub fn is_row_of(row: &Row, node: &NodeInfo) -> bool {
    let is_by_file = || row.name == format!("{}.{}", mangle(&node.name), row.slot);
    row.node.iter().chain(&row.target_op).any(|it| *it == node.name) || is_by_file()
}
