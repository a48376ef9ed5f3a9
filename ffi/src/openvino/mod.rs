//! `openvino`: the C API's asynchronous requests and completion callbacks.

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, dead_code, nonstandard_style, unused_imports)]
mod bindings;
mod blob;
mod compile;
mod counters;
mod executable;
mod frozen;
mod graph;
mod library;
mod ports;
mod request;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use accelrig_feeds::Result;
use crossbeam_channel::Sender;

use crate::{
    Availability, Backend, Capabilities, CompiledModel, Device, DeviceInfo, DeviceSpec, Feeder, Inbox,
    LoadOptions, Model, Precision, Slot, Source, now_ns,
};
pub use blob::is_blob;
use compile::Compiled;
pub(crate) use compile::properties;
pub use graph::{describe, infer_outputs};
use library::Library;

/// A slot whose callback has run. `None` says that the submitting thread has stopped.
type Finished = Option<Box<Slot>>;

struct OpenVino {
    compiled: Arc<Compiled>,
    finish: Sender<Finished>,
    finished: Inbox<Finished>,
}

pub struct OpenVinoBackend;

fn plugin_of(device: &DeviceSpec) -> &str {
    if let DeviceSpec::OpenVino(plugin) = device { plugin } else { "CPU" }
}

impl Backend for OpenVinoBackend {
    fn names(&self) -> &'static [&'static str] {
        &["openvino"]
    }

    fn title(&self) -> &'static str {
        "OpenVINO"
    }

    fn syntax(&self) -> &'static str {
        "openvino[:CPU|GPU|NPU]"
    }

    fn parse(&self, _: &str, plugin: Option<&str>) -> std::result::Result<DeviceSpec, String> {
        let plugin = plugin.unwrap_or("cpu").to_ascii_uppercase();
        // AUTO, HETERO and their kin choose the hardware themselves, so no figure could be attributed.
        match plugin.split('.').next() {
            Some("CPU" | "GPU" | "NPU") => Ok(DeviceSpec::OpenVino(plugin)),
            _ => Err("expected openvino:CPU, openvino:GPU, openvino:GPU.1 or openvino:NPU".into()),
        }
    }

    fn capabilities(&self, device: &DeviceSpec, _: &LoadOptions) -> Capabilities {
        Capabilities {
            compiles: true,
            compiled_extension: Some("blob"),
            profiles: true,
            number_format: Some(if plugin_of(device) == "CPU" { Precision::F32 } else { Precision::F16 }),
            holds_many_models: true,
            refuses_links: true,
            takes_provider_options: true,
            ..Capabilities::default()
        }
    }

    fn survey(&self) -> Vec<Availability> {
        survey()
    }

    fn load(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<Box<dyn Device>> {
        let compiled = Arc::new(Compiled::new(plugin_of(device), model, options)?);
        let (finish, finished) = crossbeam_channel::bounded(options.inflight + 1);
        Ok(Box::new(OpenVino { compiled, finish, finished: Inbox::new(finished) }))
    }

    fn compile(&self, device: &DeviceSpec, model: &Model, options: &LoadOptions) -> Result<CompiledModel> {
        blob::export(plugin_of(device), model, options)
    }

    fn describe(&self, device: &DeviceSpec, source: &Source, _: Duration) -> Option<Result<Model>> {
        let Source::OpenVinoBlob(path) = source else { return None };
        Some(blob::describe(plugin_of(device), path))
    }
}

impl OpenVino {
    fn submit(&self, slot: Box<Slot>, running: &AtomicUsize) {
        running.fetch_add(1, Ordering::AcqRel);
        if let Err(mut refused) = request::start(slot) {
            refused.finished_at = now_ns();
            let _ = self.finish.send(Some(refused));
        }
    }

    /// The C callback is not told whether the request failed, and asking from inside it would deadlock.
    /// So it only notes the time, and this thread gets the verdict and starts the next request.
    fn confirm(&self, running: &AtomicUsize, feeder: &dyn Feeder) {
        // The runtime does not tell when a request starts: it is when it was submitted or a stream came free.
        let mut streams_free_at = VecDeque::from(vec![0; self.compiled.info.streams]);
        let mut submitting = true;
        while submitting || running.load(Ordering::Acquire) > 0 {
            let Some(mut slot) = self.finished.receive().flatten() else {
                submitting = false;
                continue;
            };
            let free_at = streams_free_at.pop_front().unwrap_or_default();
            streams_free_at.push_back(slot.finished_at);
            slot.started_at = slot.started_at.max(free_at).min(slot.finished_at);
            if slot.error.is_none() {
                slot.error = request::finish(&mut slot).err();
            }
            feeder.complete(slot);
            if let Some(next) = feeder.try_pull() {
                self.submit(next, running);
            }
            running.fetch_sub(1, Ordering::AcqRel);
        }
    }
}

impl Device for OpenVino {
    fn info(&self) -> &DeviceInfo {
        &self.compiled.info
    }

    fn bind(&self, slot: &mut Slot) -> Result<()> {
        request::bind(&self.compiled, self.finish.clone(), slot)
    }

    fn kernels(&self, runs: usize) -> Result<Vec<crate::Kernel>> {
        // The other plugins give the times of the last run.
        let are_means = self.compiled.info.name.ends_with(":CPU");
        Ok(self.compiled.counters().map_or(Vec::new(), |mut it| it.take(runs, are_means)))
    }

    fn serve(&self, feeder: &dyn Feeder) {
        let running = AtomicUsize::new(0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while let Some(slot) = feeder.pull() {
                    self.submit(slot, &running);
                }
                let _ = self.finish.send(None);
            });
            self.confirm(&running, feeder);
        });
    }
}

fn survey() -> Vec<Availability> {
    let (library, plugins) = match Library::get().and_then(|library| Ok((library, library.plugins()?))) {
        Ok(found) => found,
        Err(error) => return vec![Availability::unusable("openvino", error)],
    };
    let usable = plugins.iter().map(|plugin| {
        let detail =
            format!("{} on {}", library.title, library.hardware(plugin).as_deref().unwrap_or(plugin));
        Availability::usable(DeviceSpec::OpenVino(plugin.clone()), detail, Some(library.path.clone()))
    });
    let absent =
        ["GPU", "NPU"].into_iter().filter(|kind| !plugins.iter().any(|plugin| plugin.starts_with(kind)));
    let absent = absent.map(|kind| {
        let reason = format!("OpenVINO sees no {kind}; it needs Intel hardware and its driver");
        Availability::unusable(DeviceSpec::OpenVino(kind.into()), reason)
    });
    usable.chain(absent).collect()
}
