//! Writes the tensors of one sample into a tree.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accelrig_core::Context;
use accelrig_feeds::table::as_cell;
use accelrig_feeds::{AtomicFile, Error, Result, Tensor, create_folder, save_tensor};
use accelrig_ffi::Site;
use accelrig_graph::Network;

use super::Selection;
use super::disk::Disk;
use super::manifest::{Entry, Origin, Sample};
use super::names::{INPUT_PREFIX, Namer};
use accelrig_core::layers::{Executor, Named, Tracer};

pub struct SampleWriter<'a> {
    root: &'a Path,
    pub sample: Sample,
    /// Values that are not tensors of our types.
    pub skipped: Vec<String>,
}

impl<'a> SampleWriter<'a> {
    pub fn new(root: &'a Path, folder: String) -> Self {
        let sample =
            Sample { folder, inputs: Vec::new(), tensors: Vec::new(), whole_model_outputs: Vec::new() };
        Self { root, sample, skipped: Vec::new() }
    }

    fn entry(&self, file: PathBuf, name: &str, tensor: &Tensor, origin: Option<Origin>) -> Entry {
        let (file, dtype) = (Path::new(&self.sample.folder).join(file), tensor.dtype().to_string());
        Entry { name: name.into(), file, dtype, shape: tensor.shape().into(), origin, site: None }
    }

    fn save(&self, file: PathBuf, name: &str, tensor: &Tensor) -> Result<Entry> {
        let entry = self.entry(file, name, tensor, None);
        save_tensor(&self.root.join(&entry.file), name, tensor).map(|()| entry)
    }

    /// msprobe keeps `input` for inputs that it made up. Replay needs the user's own too, so those go beside it.
    pub fn write_inputs(&mut self, inputs: &Named, is_made_up: impl Fn(usize) -> bool) -> Result<()> {
        create_folder(&self.root.join(&self.sample.folder).join("input"))?;
        for (index, (name, tensor)) in inputs.iter().enumerate() {
            let folder = if is_made_up(index) { "input" } else { "given_input" };
            let entry = self.save(format!("{folder}/input_{index}.bin").into(), name, tensor)?;
            self.sample.inputs.push(entry);
        }
        Ok(())
    }

    pub fn write_whole_model_output(
        &mut self,
        index: usize,
        name: &str,
        tensor: &Tensor,
        site: Option<Site>,
    ) -> Result<()> {
        let entry = self.save(format!("whole_model/output_{index}.npy").into(), name, tensor)?;
        self.sample.whole_model_outputs.push(Entry { site, ..entry });
        Ok(())
    }

    /// Runs the model and writes its layers into `dump_data/<device>`. Returns the model's outputs.
    pub fn write_layers(&mut self, layers: &Layers, inputs: &Named) -> Result<HashMap<String, Arc<Tensor>>> {
        Disk::with(|disk| self.write_steps(layers, Tracer::new(layers.model, layers.executor, inputs), disk))
    }

    fn write_steps(
        &mut self,
        layers: &Layers,
        mut tracer: Tracer,
        disk: &Disk,
    ) -> Result<HashMap<String, Arc<Tensor>>> {
        let (model, folder) = (layers.model, Path::new("dump_data").join(layers.device_folder));
        let (mut namer, mut outputs) = (Namer::default(), HashMap::new());
        let output_names: HashSet<_> = model.output_names().into_iter().collect();
        while let Some(step) = tracer.step()? {
            layers.context.check_cancelled()?;
            let (node, is_selected) = (&model.nodes()[step.node], layers.selection.contains(step.node));
            for (slot, (name, tensor)) in node.inputs().iter().zip(step.inputs).enumerate() {
                let value = || tensor.or_else(|| model.weight(name).ok().flatten().map(Arc::new));
                if let Some(tensor) = (is_selected && layers.with_inputs).then(value).flatten() {
                    let entry = self.entry(
                        folder.join(namer.next(INPUT_PREFIX, node.name(), slot)),
                        name,
                        &tensor,
                        None,
                    );
                    disk.save(self.root.join(entry.file), tensor)?;
                }
            }
            for (slot, (name, tensor)) in node.outputs().iter().zip(step.outputs).enumerate() {
                let Some(tensor) = tensor else {
                    self.skipped.extend(
                        (is_selected && !name.is_empty() && !tracer.hidden.contains(name.as_str()))
                            .then(|| name.clone()),
                    );
                    continue;
                };
                if is_selected {
                    let origin = Origin { node: node.name().into(), op: node.op().into(), slot };
                    let entry = self.entry(
                        folder.join(namer.next("", node.name(), slot)),
                        name,
                        &tensor,
                        Some(origin),
                    );
                    disk.save(self.root.join(&entry.file), tensor.clone())?;
                    self.sample.tensors.push(Entry { site: layers.executor.site_off_device(name), ..entry });
                }
                if output_names.contains(name.as_str()) {
                    outputs.insert(name.clone(), tensor);
                }
            }
        }
        if !namer.shortened.is_empty() {
            let path = self.root.join(&self.sample.folder).join(folder).join("mapping.csv");
            let mut table = csv::Writer::from_writer(Vec::new());
            for [short, full] in &namer.shortened {
                table
                    .write_record([short.as_str(), &*as_cell(full)])
                    .map_err(|cause| Error::writing(&path, cause))?;
            }
            AtomicFile::save(&path, &table.into_inner().map_err(|cause| Error::writing(&path, cause))?)?;
        }
        Ok(outputs)
    }
}

/// What to dump, and where it runs.
pub struct Layers<'a> {
    pub model: &'a dyn Network,
    pub executor: &'a Executor,
    pub selection: &'a Selection,
    pub device_folder: &'a str,
    /// Also write msprobe's `input_*` file for each input of each node.
    pub with_inputs: bool,
    pub context: &'a Context,
}
