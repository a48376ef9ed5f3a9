//! Whether a device's outputs are those of the reference runtime: under load, or for a whole feed.

mod check;
mod draw;
mod evidence;
mod pool;
mod reference;
mod spool;
mod tolerance;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use accelrig_core::metrics::{Rule, RuleOptions};
use accelrig_feeds::{Error, FeedWriter, Result, Tensor, create_folder};
use accelrig_ffi::{Precision, Slot};
use crossbeam_queue::ArrayQueue;

pub use check::{Check, Failure, Verdict};
pub use evidence::Evidence;
pub use pool::Pool;
pub use reference::Reference;
pub use spool::Spool;
pub use tolerance::Tolerance;

/// Checks each request of a benchmark as it completes.
pub struct Verifier {
    pool: Arc<Pool>,
    tolerance: Tolerance,
    /// For each output, how near two references may be and still be told apart through a healthy error.
    resolution: Vec<f64>,
    pub(crate) evidence: Evidence,
    failed: AtomicU64,
    failures: ArrayQueue<Failure>,
    /// The sample and the outputs of the first request that failed.
    first_failure: OnceLock<(usize, Vec<Tensor>)>,
}

impl Verifier {
    pub fn new(pool: Arc<Pool>, precision: Precision, quantised: bool, flags: &RuleOptions) -> Self {
        // Relative L2 errors: what a healthy device usually stays within, and where an output fails.
        let (usual, max_rel_l2) = match precision {
            _ if quantised => (0.02, 0.15),
            Precision::BF16 => (0.005, 0.05),
            // An NPU approximates Softmax and its kin, to several times float16's own rounding.
            Precision::F16 => (0.004, 0.02),
            _ => (1e-5, 0.001),
        };
        let mut base = Rule::default();
        base.max_rel_l2 = max_rel_l2;
        Self {
            resolution: pool.outputs.iter().map(|output| 2.0 * usual * output.scale).collect(),
            tolerance: Tolerance::new(flags.rule_over(base), flags.options()),
            evidence: pool.evidence(),
            pool,
            failed: AtomicU64::new(0),
            failures: ArrayQueue::new(Check::MOST_LISTED),
            first_failure: OnceLock::new(),
        }
    }

    pub fn check(&self, slot: &Slot) {
        let sample = (slot.id % self.pool.samples as u64) as usize;
        self.evidence.add(&slot.outputs, Some(sample));
        for (position, output) in self.pool.outputs.iter().enumerate() {
            let Some(reason) = self.fault(position, sample, &slot.outputs[output.index]) else { continue };
            self.failed.fetch_add(1, Relaxed);
            self.first_failure.get_or_init(|| (sample, slot.outputs.clone()));
            let _ = self.failures.push(Failure { request: slot.id, output: output.name.clone(), reason });
        }
    }

    fn fault(&self, position: usize, sample: usize, actual: &Tensor) -> Option<String> {
        let output = &self.pool.outputs[position];
        let error = match self.tolerance.compare(&output.expected[sample], actual) {
            Ok(metrics) => metrics.rmse,
            Err(reason) => return Some(reason),
        };
        // By the triangle inequality, only a reference within twice the error can be the nearer one.
        // A healthy output has none, so it costs one comparison however large the pool is.
        let is_rival = |other: &usize| {
            let gap = output.gaps[sample][*other];
            gap > self.resolution[position] && gap < 2.0 * error
        };
        let mut rivals = (0..self.pool.samples).filter(is_rival);
        let nearer = rivals.find(|&other| pool::distance(&output.expected[other], actual) < error)?;
        Some(format!(
            "nearer to the reference of sample {nearer} than to its own, {sample}: swapped or stale"
        ))
    }

    pub fn warnings(&self, inflight: usize) -> Vec<String> {
        let samples = self.pool.samples;
        let are_alike = |(a, b): &(usize, usize)| {
            self.pool
                .outputs
                .iter()
                .zip(&self.resolution)
                .all(|(output, least)| output.gaps[*a][*b] <= *least)
        };
        let alike = (0..samples).flat_map(|a| (0..a).map(move |b| (a, b))).filter(are_alike).count();
        let few = (samples <= inflight).then(|| {
            format!("--verify has {samples} distinct inputs for {inflight} slots, so it may miss a swap or a stale output")
        });
        let alike = (alike > 0).then(|| {
            let pairs = samples * (samples - 1) / 2;
            format!(
                "--verify: the references of {alike} of {pairs} pairs of inputs cannot be told apart, so it may \
                 miss a swap; give varied inputs with --feed"
            )
        });
        few.into_iter().chain(alike).collect()
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed) > 0
    }

    /// Takes the failures that were listed so far.
    pub fn result(&self) -> Check {
        self.evidence.conclude(Check {
            failed: self.failed.load(Relaxed),
            failures: std::iter::from_fn(|| self.failures.pop()).collect(),
            ..self.pool.reference.empty_check(&self.tolerance)
        })
    }

    /// Writes the first failure's input and both outputs to a new folder in `parent`, and returns that.
    pub fn save_failure(&self, parent: &Path) -> Result<Option<PathBuf>> {
        let Some((sample, actual)) = self.first_failure.get() else { return Ok(None) };
        let folder = new_folder(parent)?;
        let save = |file: &str, tensors: Vec<(&String, &Tensor)>| {
            let names: Vec<_> = tensors.iter().map(|(name, _)| (*name).clone()).collect();
            let mut writer = FeedWriter::create(&folder.join(file), &names)?;
            tensors.iter().enumerate().try_for_each(|(index, (_, tensor))| writer.append(index, tensor))?;
            writer.finish()
        };
        let outputs = || self.pool.outputs.iter();
        save("input.npz", self.pool.reference.input_names.iter().zip(&self.pool.inputs[*sample]).collect())?;
        save("expected.npz", outputs().map(|it| (&it.name, &it.expected[*sample])).collect())?;
        save("actual.npz", outputs().map(|it| (&it.name, &actual[it.index])).collect())?;
        Ok(Some(folder))
    }
}

/// Never one that exists: it may hold this run's own feed, or belong to another rank.
fn new_folder(parent: &Path) -> Result<PathBuf> {
    use std::os::unix::fs::DirBuilderExt;
    create_folder(parent)?;
    let mut number = 1;
    loop {
        let folder = parent.join(format!("mismatch-{number}"));
        match std::fs::DirBuilder::new().mode(0o750).create(&folder) {
            Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => number += 1,
            created => return created.map_err(|cause| Error::writing(&folder, cause)).map(|()| folder),
        }
    }
}
