//! Which agreements with the reference say anything of the device.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use accelrig_feeds::Tensor;
use accelrig_ffi::{DeviceInfo, Site};

use super::Check;

/// What one device's requests have shown. Any thread may add to it.
pub struct Evidence {
    outputs: Vec<Output>,
    requests: AtomicU64,
    /// For each sample of a pool, whether a request has used it, and the first sample with the same inputs.
    pool: Vec<(AtomicBool, usize)>,
}

struct Output {
    name: String,
    /// Only if the device has no part in it.
    site: Option<Site>,
    has_elements: AtomicBool,
}

impl Evidence {
    /// `names` are the target's outputs. `originals` is empty, or has an entry for each sample of a pool.
    pub fn new(names: &[String], originals: &[usize]) -> Self {
        let output = |name: &String| Output { name: name.clone(), site: None, has_elements: false.into() };
        let pool = originals.iter().map(|&original| (false.into(), original)).collect();
        Self { outputs: names.iter().map(output).collect(), requests: 0.into(), pool }
    }

    pub fn set_device(&mut self, device: &DeviceInfo) {
        for output in &mut self.outputs {
            output.site = device.placement.as_ref().and_then(|nodes| nodes.site_of_output(&output.name));
        }
    }

    /// One request, with its place in the pool if there is one.
    pub fn add(&self, outputs: &[Tensor], sample: Option<usize>) {
        self.requests.fetch_add(1, Relaxed);
        let filled = self.outputs.iter().zip(outputs).filter(|(_, tensor)| !tensor.is_empty());
        filled.for_each(|(output, _)| output.has_elements.store(true, Relaxed));
        sample.inspect(|&sample| self.pool[self.pool[sample].1].0.store(true, Relaxed));
    }

    /// Counts what was compared, and gives the verdict. An output that is wrong fails, whoever computed it.
    pub fn conclude(&self, mut check: Check) -> Check {
        let (requests, mut judged) = (self.requests.load(Relaxed), 0);
        for Output { name, site, has_elements } in &self.outputs {
            let reason = match site {
                _ if check.unchecked.contains(name) => continue,
                _ if check.failures.iter().any(|failure| failure.output == *name) => None,
                Some(Site::Cpu) => Some("computed by the CPU in place of the device"),
                Some(_) => Some("constant for these shapes"),
                None => (requests > 0 && !has_elements.load(Relaxed)).then_some("empty in every request"),
            };
            match reason {
                Some(reason) => check.leave_unchecked(name, reason),
                None => judged += 1,
            }
        }
        check.compared = requests * judged;
        let used = self.pool.iter().filter(|(is_used, _)| is_used.load(Relaxed));
        check.samples = (!self.pool.is_empty()).then_some(used.count() as u64);
        check.concluded()
    }
}
