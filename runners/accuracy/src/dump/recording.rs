//! A tree made by running a whole model: its outputs and, on an NPU, the runtime's own dump of every operator.

use std::fs::File;
use std::path::{Path, PathBuf};

use accelrig_core::Context;
use accelrig_core::document::Execution;
use accelrig_core::inputs::fix_outputs;
use accelrig_core::model::ModelFile;
use accelrig_core::warnings::grouped;
use accelrig_core::watchdog::WatchedDevice;
use accelrig_feeds::npu::find_runs;
use accelrig_feeds::{AtomicFile, Error, Result, Tensor, TensorSpec, save_tensor};
use accelrig_ffi::{Device, DeviceInfo, DeviceSpec, LoadOptions, Model, Stages};
use serde_json::json;

use super::{DumpReport, save_exposed};
use crate::dump::manifest::{Entry, FORMAT_VERSION, Manifest, Sample};
use crate::dump::{SampleWriter, Tree, names};
use accelrig_core::layers::{Named, specs};

pub struct Recording<'a> {
    pub model: &'a ModelFile,
    device: DeviceSpec,
    options: LoadOptions,
    output: &'a Path,
    tree: Option<Tree>,
    samples: Vec<Sample>,
    /// The device and the inputs that it was loaded for.
    loaded: Option<(WatchedDevice, Vec<TensorSpec>)>,
    info: Option<DeviceInfo>,
    /// The last offline model, and the file in the tree that has its graph.
    listing: Option<(PathBuf, PathBuf)>,
    warnings: Vec<String>,
    context: &'a Context,
}

impl<'a> Recording<'a> {
    /// The tree will be made in the folder `output`.
    pub fn new(
        model: &'a ModelFile,
        device: DeviceSpec,
        options: LoadOptions,
        output: &'a Path,
        context: &'a Context,
    ) -> Self {
        let (samples, warnings) = (Vec::new(), Vec::new());
        Self {
            model,
            device,
            options,
            output,
            tree: None,
            samples,
            loaded: None,
            info: None,
            listing: None,
            warnings,
            context,
        }
    }

    pub fn tree(&mut self) -> Result<&mut Tree> {
        Ok(match &mut self.tree {
            Some(tree) => tree,
            unmade => unmade.insert(Tree::create(self.output)?),
        })
    }

    fn dumps_natively(&self) -> bool {
        self.device.capabilities(&self.options).dumps_natively
    }

    pub fn note_if_only_outputs(&self) {
        if !self.dumps_natively() {
            let path = self.model.path.display();
            self.context.note(format!("{path} shows only its outputs, so no operator can be named"));
        }
    }

    /// Runs one request into `folder` of the tree. Also returns how many operators the runtime dumped, if it can.
    pub fn add(
        &mut self,
        folder: String,
        inputs: &Named,
        is_made_up: impl Fn(usize) -> bool,
    ) -> Result<(&Sample, Option<usize>)> {
        self.context.check_cancelled()?;
        let root = self.tree()?.root.clone();
        let is_npu = self.dumps_natively();
        let data = Path::new(&folder).join("dump_data").join(names::device_folder(&self.device));
        let mut runnable = self.model.runnable.clone();
        runnable.inputs = specs(inputs);
        runnable.outputs = fix_outputs(&self.model.declared_inputs(), &runnable.inputs, &runnable.outputs);
        let ran = self.run(&runnable, inputs, is_npu.then(|| root.join(&data)));
        let (outputs, stages) = ran.map_err(|error| error.context(self.model.path.display()))?;

        let mut writer = SampleWriter::new(&root, folder);
        writer.write_inputs(inputs, is_made_up)?;
        let mut sample = writer.sample;
        let stamp = jiff::ZonedDateTime::now().strftime("%Y_%m_%d-%H_%M_%S");
        for (index, (spec, tensor)) in runnable.outputs.iter().zip(&outputs).enumerate() {
            let (name, file) = (spec.name.clone(), data.join(format!("{stamp}/output_{index}.npy")));
            save_tensor(&root.join(&file), &name, tensor)?;
            save_tensor(&root.join(file.with_extension("bin")), &name, tensor)?;
            let (dtype, shape) = (tensor.dtype().to_string(), tensor.shape().into());
            let site = self.info.as_ref().and_then(|info| info.placement.as_ref()?.site_of_output(&name));
            sample.tensors.push(Entry { name, file, dtype, shape, origin: None, site });
        }
        let mut operators = None;
        if let Some(stages) = stages.filter(|_| is_npu) {
            let summary = self.summary(&root, &sample, stages);
            AtomicFile::save(&root.join(&data).join(format!("{stamp}_summary.json")), summary.as_bytes())?;
            operators = Some(find_runs(root.join(&data))?.iter().map(|run| run.files.len()).sum());
            if operators == Some(0) {
                let cause =
                    format!("the NPU ran the model, but wrote no dump to {}", root.join(data).display());
                return Err(Error::system(cause).advice("check the disk, and that CANN may write there"));
            }
            if let Some(compiled) = self.info.as_ref().and_then(|info| info.compiled_file.clone()) {
                self.keep_graph(compiled, &root, &sample.folder)?;
            }
        }
        self.samples.push(sample);
        Ok((&self.samples[self.samples.len() - 1], operators))
    }

    fn run(
        &mut self,
        model: &Model,
        inputs: &Named,
        dump_folder: Option<PathBuf>,
    ) -> Result<(Vec<Tensor>, Option<Stages>)> {
        let options = &mut self.options;
        (options.use_queues, options.dump_folder) = (true, dump_folder);
        let device = match self.loaded.take().filter(|(_, specs)| *specs == model.inputs) {
            Some((device, _)) => device,
            None => self.context.watchdog().load(
                &self.device,
                model,
                options,
                &self.model.path.to_string_lossy(),
            )?,
        };
        let info = self.info.get_or_insert_with(|| device.info().clone());
        info.compiled_file.clone_from(&device.info().compiled_file);
        let inputs = inputs.iter().map(|(_, tensor)| Tensor::clone(tensor)).collect();
        let slot = device.run_in_slot(inputs)?;
        let result = (slot.outputs.clone(), slot.stages);
        drop(slot);
        // A dump's folder is fixed when the model is loaded, and its files are whole once that is unloaded.
        self.loaded = options.dump_folder.is_none().then(|| (device, model.inputs.clone()));
        Ok(result)
    }

    /// As ais_bench writes it: times in milliseconds, and a throughput that leaves the copies out.
    fn summary(&self, root: &Path, sample: &Sample, stages: Stages) -> String {
        let files = |entries: &[Entry]| -> Vec<_> {
            entries.iter().map(|it| root.join(it.file.with_extension("bin")).display().to_string()).collect()
        };
        let times = |nanoseconds: u64| {
            let ms = nanoseconds as f64 / 1e6;
            json!({"min": ms, "max": ms, "mean": ms, "median": ms, "percentile(99%)": ms, "count": 1})
        };
        let batch = sample.inputs.first().and_then(|input| input.shape.first().copied()).unwrap_or(1);

        let summary = json!({
            "filesinfo": {"0": {"infiles": files(&sample.inputs), "outfiles": files(&sample.tensors)}},
            "args": self.context.command(),
            "NPU_compute_time": times(stages.compute_ns),
            "H2D_latency": times(stages.copy_in_ns),
            "D2H_latency": times(stages.copy_out_ns),
            "throughput": batch as f64 * 1e9 / stages.compute_ns as f64,
            "npu_compute_time_list": [stages.compute_ns as f64 / 1e6],
            "pid": std::process::id(),
        });
        format!("{summary:#}\n")
    }

    /// Mapping operators to ONNX nodes needs the compiled graph: atc's JSON, or else the .om itself.
    fn keep_graph(&mut self, om: PathBuf, root: &Path, folder: &str) -> Result<()> {
        let name = Path::new(self.model.path.file_name().unwrap_or_default());
        let json = Path::new(folder).join("model").join(name.with_extension("json"));
        let file = match self.listing.take().filter(|(known, _)| *known == om) {
            Some((_, file)) if file.extension() == json.extension() => {
                copy(&root.join(file), &root.join(&json)).map(|()| json)?
            }
            Some((_, file)) => file,
            None => match self.device.backend()?.list_graph(&om, &root.join(&json)) {
                Ok(true) => json,
                unlisted => {
                    let cause = unlisted.err().map_or("atc was not found".into(), |error| error.to_string());
                    self.warnings.push(format!("the tree holds the .om in place of its JSON: {cause}"));
                    let place = if self.model.graph.is_some() { folder } else { "" };
                    let file = Path::new(place).join("model").join(name.with_extension("om"));
                    copy(&om, &root.join(&file)).map(|()| file)?
                }
            },
        };
        self.listing = Some((om, file));
        Ok(())
    }

    /// For the manifest.
    pub fn add_warnings(&mut self, warnings: Vec<String>) {
        self.warnings.extend(warnings);
    }

    /// Writes the manifest.
    pub fn finish(mut self, seed: u64) -> Result<DumpReport> {
        let Some((tree, info)) = self.info.take().and_then(|info| Some((self.tree.take()?, info))) else {
            return Err(Error::input("nothing to dump"));
        };
        let model_file = match &self.model.graph {
            Some(graph) => save_exposed(&self.model.path, graph, &tree.root)?,
            None => self.listing.take().map(|(_, file)| file).unwrap_or_default(),
        };
        let execution = Execution::of(&info);
        let warnings = grouped([info.warnings, std::mem::take(&mut self.warnings)].concat());
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            seed,
            device: info.name,
            precision: info.precision.to_string(),
            execution,
            model_file,
            outputs: self.model.runnable.outputs.iter().map(|output| output.name.clone()).collect(),
            samples: std::mem::take(&mut self.samples),
            warnings,
        };
        tree.finish(&info.runtime, self.model.id(self.context)?, manifest, self.context)
    }
}

impl Drop for Recording<'_> {
    /// A model or flag that cannot work leaves no tree behind. What a device has dumped stays.
    fn drop(&mut self) {
        let is_empty =
            |tree: &Tree| self.samples.is_empty() && find_runs(&tree.root).is_ok_and(|it| it.is_empty());
        if let Some(tree) = self.tree.as_ref().filter(|tree| is_empty(tree)) {
            let _ = std::fs::remove_dir_all(&tree.root);
        }
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut source = File::open(from).map_err(|cause| Error::in_file(from, cause))?;
    let mut file = AtomicFile::create(to)?;
    std::io::copy(&mut source, &mut file).map_err(|cause| Error::writing(to, cause))?;
    file.commit()
}
