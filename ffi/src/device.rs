//! The interface that every runtime is driven through.

use std::collections::BTreeSet;
use std::path::PathBuf;

use accelrig_feeds::{Error, Result, Tensor};
use crossbeam_utils::atomic::AtomicCell;

use crate::{Kernel, Placement, Precision, ProviderOptions, Slot};

/// A model loaded on a device. The device pulls work, as an IPU does.
pub trait Device: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// Gives a slot its outputs and binds its buffers. Call it once, with the inputs filled.
    fn bind(&self, slot: &mut Slot) -> Result<()>;

    /// Executes what `feeder` supplies. Returns when [`Feeder::pull`] has given `None` and every pulled
    /// slot has gone to [`Feeder::complete`], exactly once and in any order. One call at a time.
    fn serve(&self, feeder: &dyn Feeder);

    /// Like [`run_once`], for inputs that stay the caller's. They are copied, unless the runtime can read them in place.
    fn run_borrowed(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        run_copies(self, inputs)
    }

    /// Makes the requests that are running fail soon, if the runtime can stop them. Later ones may fail too.
    fn abort(&self) {}

    /// Ends the profile of a model that was loaded with one, and gives the kernels of the last `runs` runs, in their
    /// order. Empty for a runtime that has no profiler.
    fn kernels(&self, _runs: usize) -> Result<Vec<Kernel>> {
        Ok(Vec::new())
    }
}

/// The source and the destination of requests. Called from the device's threads, several at once.
pub trait Feeder: Sync {
    /// The next request, waiting for it if need be. `None` means that this caller should stop waiting:
    /// any further request becomes available only to a pull that follows a [`complete`](Self::complete).
    fn pull(&self) -> Option<Box<Slot>>;

    /// The next request if it is ready now.
    fn try_pull(&self) -> Option<Box<Slot>>;

    /// Takes back a slot that has succeeded or failed. Never waits.
    fn complete(&self, slot: Box<Slot>);
}

/// What drives the requests through the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FedBy {
    /// The runtime's own asynchronous API. It tells when a request ends; the start is inferred.
    Runtime,
    /// Worker threads of ours, around a blocking call.
    Adapter,
}

/// What is really in use, read back from the runtime wherever it can be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// As `--device` takes it.
    pub name: String,
    /// Name and version of the runtime.
    pub runtime: String,
    pub library: Option<PathBuf>,
    pub hardware: Option<String>,
    pub precision: Precision,
    pub streams: usize,
    /// Per stream; `None` where the runtime chooses and does not tell.
    pub threads: Option<usize>,
    pub fed_by: FedBy,
    pub warnings: Vec<String>,
    /// Software stands in for the hardware. Its outputs count, but its times say nothing of the device.
    pub simulated: bool,
    /// How many nodes the CPU computes in the device's place; `None` where the runtime does not tell.
    pub nodes_on_cpu: Option<usize>,
    /// For a runtime that may share a model between the device and the CPU, and tells how.
    pub placement: Option<Placement>,
    /// Every option that the provider was given: accelrig's defaults and the user's.
    pub provider_options: ProviderOptions,
    /// The file in the device's own form that was loaded, if there is one.
    pub compiled_file: Option<PathBuf>,
    /// Where loading went through the cache.
    pub compilation: Option<Compilation>,
    /// The kinds of operator of which some node is not computed by the device.
    left_to_cpu: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Compilation {
    pub was_cached: bool,
    /// How long compiling took, in this run or when the cache was filled.
    pub seconds: f64,
}

impl DeviceInfo {
    pub fn new(name: impl Into<String>, runtime: impl Into<String>, streams: usize) -> Self {
        Self {
            name: name.into(),
            runtime: runtime.into(),
            library: None,
            hardware: None,
            precision: Precision::F32,
            streams,
            threads: None,
            fed_by: FedBy::Adapter,
            warnings: Vec::new(),
            simulated: false,
            nodes_on_cpu: None,
            placement: None,
            provider_options: ProviderOptions::new(),
            compiled_file: None,
            compilation: None,
            left_to_cpu: BTreeSet::new(),
        }
    }

    /// Adds the warnings of another part of the same model.
    pub fn add_part(&mut self, part: &Self) {
        for warning in &part.warnings {
            if !self.warnings.contains(warning) && *warning != part.cpu_warning() {
                self.warnings.push(warning.clone());
            }
        }
        self.leave_to_cpu(part.left_to_cpu.clone());
        self.nodes_on_cpu = self.nodes_on_cpu.zip(part.nodes_on_cpu).map(|(ours, theirs)| ours.max(theirs));
    }

    pub(crate) fn place(&mut self, placement: Placement) {
        self.leave_to_cpu(placement.on_cpu.iter().map(|(_, op)| op.clone()).collect());
        if !placement.outputs_off_device.is_empty() {
            let names = Vec::from_iter(placement.outputs_off_device.keys().map(|name| format!("'{name}'")))
                .join(", ");
            self.warnings.push(format!(
                "{} has no part in these outputs, so they say nothing of it: {names}",
                self.name
            ));
        }
        (self.nodes_on_cpu, self.placement) = (Some(placement.on_cpu.len()), Some(placement));
    }

    fn leave_to_cpu(&mut self, operators: BTreeSet<String>) {
        if !operators.is_empty() {
            let earlier = self.cpu_warning();
            self.warnings.retain(|warning| *warning != earlier);
            self.left_to_cpu.extend(operators);
            self.warnings.push(self.cpu_warning());
        }
    }

    fn cpu_warning(&self) -> String {
        let kinds = Vec::from_iter(self.left_to_cpu.iter().map(String::as_str)).join(", ");
        format!("{} does not take every operator; nodes of these kinds run on the CPU: {kinds}", self.name)
    }
}

/// Runs one request outside any measurement, and returns its outputs.
pub fn run_once(device: &dyn Device, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
    run_in_slot(device, inputs).map(|slot| slot.outputs)
}

/// Like [`run_once`], for a caller that also wants the request's times.
pub fn run_in_slot(device: &dyn Device, inputs: Vec<Tensor>) -> Result<Box<Slot>> {
    serve_one(device, inputs)
}

pub(crate) fn run_copies(device: &(impl Device + ?Sized), inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    serve_one(device, inputs.iter().copied().cloned().collect()).map(|slot| slot.outputs)
}

fn serve_one(device: &(impl Device + ?Sized), inputs: Vec<Tensor>) -> Result<Box<Slot>> {
    let mut slot = Slot::new(0, inputs);
    device.bind(&mut slot)?;
    run_again(device, slot)
}

/// Runs the request in a slot that is bound already.
pub fn run_again(device: &(impl Device + ?Sized), slot: Box<Slot>) -> Result<Box<Slot>> {
    let feeder = OneRequest { waiting: AtomicCell::new(Some(slot)), done: AtomicCell::new(None) };
    device.serve(&feeder);
    let mut slot = feeder.done.take().ok_or_else(|| Error::system("the device lost the request"))?;
    slot.error.take().map_or(Ok(slot), Err)
}

struct OneRequest {
    waiting: AtomicCell<Option<Box<Slot>>>,
    done: AtomicCell<Option<Box<Slot>>>,
}

impl Feeder for OneRequest {
    fn pull(&self) -> Option<Box<Slot>> {
        self.waiting.take()
    }

    fn try_pull(&self) -> Option<Box<Slot>> {
        self.pull()
    }

    fn complete(&self, slot: Box<Slot>) {
        self.done.store(Some(slot));
    }
}
