//! Checks a benchmark's outputs under load.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use accelrig_core::metrics::{Metrics, Rule, RuleOptions};
use accelrig_core::noise::{batch_axis, has_16_bits};
use accelrig_feeds::{Error, FeedWriter, Result, Tensor, create_folder};
use accelrig_ffi::{Precision, Slot};
use crossbeam_queue::ArrayQueue;

use super::{Check, Evidence, Failure, Pair, Pool, Tolerance, pool};

const MOST_QUANTISED_ERROR: f64 = 0.15;

/// Checks each request of a benchmark as it completes.
pub struct Verifier {
    pool: Arc<Pool>,
    tolerance: RwLock<Tolerance>,
    /// By sample and output. Doubting takes many runs of the reference, so it waits until the timing is over.
    held: Mutex<BTreeMap<(usize, usize), Held>>,
    /// For each output, how near two references may be and still be told apart through a healthy error.
    resolution: Vec<f64>,
    pub(crate) evidence: Evidence,
    failed: AtomicU64,
    failures: ArrayQueue<Failure>,
    /// The sample and the outputs of the first request that failed.
    first_failure: OnceLock<(usize, Vec<Tensor>)>,
}

/// The requests in which one output of one sample seemed wrong. The worst of them stands for all.
#[derive(Default)]
struct Held {
    count: u64,
    /// The first few, each with its reason.
    requests: Vec<(u64, String)>,
    /// Its error, and all its outputs.
    worst: (f64, Vec<Tensor>),
    /// The largest error that has turned out to be explained.
    explained: f64,
}

fn pair<'a>(pool: &Pool, output: &'a pool::Output, sample: usize, actual: &'a Tensor) -> Pair<'a> {
    let expected = &output.expected[sample];
    Pair {
        output: output.index,
        sides: [expected, actual],
        items: batch_axis(&pool.inputs[sample], expected),
    }
}

impl Verifier {
    pub fn new(pool: Arc<Pool>, precision: Precision, quantised: bool, flags: &RuleOptions) -> Self {
        // The relative L2 error that a healthy device usually stays within.
        let usual = match precision {
            _ if quantised => 0.02,
            Precision::BF16 => 0.005,
            // An NPU approximates Softmax and its kin, to several times float16's own rounding.
            Precision::F16 => 0.004,
            _ => 1e-5,
        };
        let mut base = Rule::default();
        base.max_rel_l2 = if quantised { MOST_QUANTISED_ERROR } else { base.max_rel_l2 };
        let mut tolerance = Tolerance::new(&pool.reference, Some(precision), flags, base);
        if has_16_bits(precision) && !quantised && !flags.is_stated() {
            let pairs = Vec::from_iter(pool.outputs.iter().map(|it| pair(&pool, it, 0, &it.expected[0])));
            // If this fails, so will the settling of a failure, which then stands.
            let _ = tolerance.prepare(&pool.inputs[0], &pairs);
        }
        Self {
            resolution: pool.outputs.iter().map(|output| 2.0 * usual * output.scale).collect(),
            tolerance: tolerance.into(),
            held: Mutex::default(),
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
            let actual = &slot.outputs[output.index];
            let judgement = self.tolerance().judge(pair(&self.pool, output, sample, actual));
            let swap = judgement.metrics.as_ref().and_then(|it| self.swap(position, sample, actual, it.rmse));
            let is_plain = |it: &Metrics| it.nonfinite_mismatches + it.huge.mismatches == 0;
            match (judgement.failure, swap) {
                (None, None) => {}
                (Some(reason), None) => {
                    let error = if judgement.metrics.as_ref().is_some_and(is_plain) {
                        judgement.error
                    } else {
                        f64::INFINITY
                    };
                    self.hold((sample, position), slot, error, reason);
                }
                (reason, Some(swap)) => {
                    let reason = reason.map_or(swap.clone(), |it| format!("{it}; {swap}"));
                    self.fail(sample, position, 1, vec![(slot.id, reason)], &slot.outputs);
                }
            }
        }
    }

    fn tolerance(&self) -> RwLockReadGuard<'_, Tolerance> {
        self.tolerance.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn held(&self) -> MutexGuard<'_, BTreeMap<(usize, usize), Held>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hold(&self, key: (usize, usize), slot: &Slot, error: f64, reason: String) {
        let mut all = self.held();
        let held = all.entry(key).or_default();
        if error <= held.explained && held.explained > 0.0 {
            return;
        }
        held.count += 1;
        held.requests.extend((held.requests.len() < Check::MOST_LISTED).then_some((slot.id, reason)));
        if held.count == 1 || error > held.worst.0 {
            held.worst = (error, slot.outputs.clone());
        }
    }

    fn fail(
        &self,
        sample: usize,
        position: usize,
        count: u64,
        requests: Vec<(u64, String)>,
        outputs: &[Tensor],
    ) {
        self.failed.fetch_add(count, Relaxed);
        self.first_failure.get_or_init(|| (sample, outputs.to_vec()));
        for (request, reason) in requests {
            let _ = self.failures.push(Failure {
                request,
                sample: self.pool.names.get(sample).cloned(),
                output: self.pool.outputs[position].name.clone(),
                reason,
            });
        }
    }

    /// Decides on the requests that were held.
    fn settle(&self) {
        let mut all = self.held();
        let mut open = Vec::from_iter(all.iter_mut().filter(|(_, held)| held.count > 0));
        open.sort_by_key(|(key, held)| (held.requests[0].0, key.1));
        for (&(sample, position), held) in open {
            let Held { count, mut requests, worst: (error, outputs), explained } = std::mem::take(held);
            let output = &self.pool.outputs[position];
            let pairs = [pair(&self.pool, output, sample, &outputs[output.index])];
            let mut tolerance = self.tolerance.write().unwrap_or_else(PoisonError::into_inner);
            match tolerance
                .settle(&self.pool.inputs[sample], &pairs, &|_, _| None)
                .map(|mut it| it.swap_remove(0))
            {
                Ok(None) => held.explained = error.max(explained),
                reason => {
                    // It tells what noise would explain, which the first sight did not know.
                    requests[0].1 = reason.ok().flatten().unwrap_or(std::mem::take(&mut requests[0].1));
                    self.fail(sample, position, count, requests, &outputs);
                }
            }
        }
    }

    /// `error` is the distance from its own reference.
    fn swap(&self, position: usize, sample: usize, actual: &Tensor, error: f64) -> Option<String> {
        let output = &self.pool.outputs[position];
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
        self.settle();
        self.failed.load(Relaxed) > 0
    }

    /// Takes the failures that were listed so far.
    pub fn result(&self) -> Check {
        self.settle();
        let mut failures = Vec::from_iter(std::iter::from_fn(|| self.failures.pop()));
        failures.sort_by_key(|it| it.request);
        self.evidence.conclude(Check {
            failed: self.failed.load(Relaxed),
            failures,
            ..self.tolerance().empty_check()
        })
    }

    /// Writes the first failure's input and both outputs to a new folder in `parent`, and returns that.
    pub fn save_failure(&self, parent: &Path) -> Result<Option<PathBuf>> {
        self.settle();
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
