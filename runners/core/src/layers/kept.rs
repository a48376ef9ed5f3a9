//! The parts of a model that stay loaded from one sample to the next, within a bound on memory.

use std::any::Any;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use accelrig_feeds::{DType, TensorSpec};
use accelrig_ffi::Device;

use super::Named;
use crate::watchdog::WatchedDevice;

/// For each executor. Parts beyond it are loaded again for every sample.
const MOST_BYTES: usize = 512 << 20;
/// The same while only small parts are kept.
const MOST_SMALL_BYTES: usize = 16 << 20;
/// What a runtime needs beside the weights: for a loaded model, and for each thread of its pool.
const MODEL_BYTES: usize = 64 << 10;
const THREAD_BYTES: usize = 512 << 10;

/// What a part is, apart from its shapes. It is quick to make, so that a part that is kept is not even cut again.
#[derive(PartialEq, Eq, Hash)]
pub struct Key {
    origin: Origin,
    /// Each with its rank.
    inputs: Vec<(String, DType, usize)>,
    pub outputs: Vec<String>,
}

impl Key {
    pub fn new(origin: Origin, inputs: &Named, outputs: &[String]) -> Self {
        let inputs = inputs.iter().map(|(name, tensor)| (name.clone(), tensor.dtype(), tensor.shape().len()));
        Self { origin, inputs: inputs.collect(), outputs: outputs.into() }
    }
}

#[derive(PartialEq, Eq, Hash)]
pub enum Origin {
    File(PathBuf),
    /// The whole of a model in memory.
    Bytes(Identity),
    Nodes(Identity, Vec<usize>),
}

/// A model's address. No other model can get it while this handle exists.
pub struct Identity(pub Weak<dyn Any + Send + Sync>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for Identity {}

impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().addr().hash(state);
    }
}

impl Origin {
    fn is_gone(&self) -> bool {
        matches!(self, Self::Bytes(model) | Self::Nodes(model, _) if model.0.strong_count() == 0)
    }
}

/// What one loaded form of a part is good for.
#[derive(PartialEq)]
pub struct Variant {
    /// `None` for any shapes.
    pub inputs: Option<Vec<TensorSpec>>,
    /// The values of the inputs that were made constants.
    pub constants: Vec<u8>,
    /// It decides how many threads the part gets.
    pub has_small_inputs: bool,
}

struct Entry {
    variant: Variant,
    device: Arc<WatchedDevice>,
    bytes: usize,
}

#[derive(Default)]
pub struct Kept {
    parts: HashMap<Key, Vec<Entry>>,
    bytes: usize,
    /// Weights are worth holding only if another sample follows.
    pub takes_large_parts: bool,
}

impl Kept {
    pub fn get(&self, key: &Key, variant: &Variant) -> Option<Arc<WatchedDevice>> {
        let entry = self.parts.get(key)?.iter().find(|entry| entry.variant == *variant)?;
        Some(entry.device.clone())
    }

    /// Whether the part is loaded for other shapes than these.
    pub fn has_other_shapes(&self, key: &Key, inputs: &[TensorSpec]) -> bool {
        let mut entries = self.parts.get(key).into_iter().flatten();
        entries.any(|entry| entry.variant.inputs.as_deref() != Some(inputs))
    }

    /// Keeps the part if it fits. `bytes` are those of its weights and buffers.
    ///
    /// Every sample goes through all parts in one order, so dropping the least recently used would drop each just
    /// before its turn. Only the same part's other shapes make room.
    pub fn offer(&mut self, key: Key, variant: Variant, device: Arc<WatchedDevice>, bytes: usize) {
        let threads = device.info().threads.unwrap_or(1).saturating_sub(1);
        let bytes = bytes.saturating_add(MODEL_BYTES + threads * THREAD_BYTES);
        let most = if self.takes_large_parts { MOST_BYTES } else { MOST_SMALL_BYTES };
        let (is_full, is_open) = (bytes > most.saturating_sub(self.bytes), variant.inputs.is_none());
        if is_full || is_open {
            self.parts.retain(|key, _| !key.origin.is_gone());
            if let Some(entries) = self.parts.get_mut(&key) {
                entries.retain(|entry| entry.variant.inputs.is_none());
            }
            self.bytes = self.parts.values().flatten().map(|entry| entry.bytes).sum();
        }
        if bytes <= most.saturating_sub(self.bytes) {
            self.bytes += bytes;
            self.parts.entry(key).or_default().push(Entry { variant, device, bytes });
        }
    }
}
