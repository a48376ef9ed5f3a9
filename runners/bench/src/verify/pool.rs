//! The distinct inputs that `--verify` keeps in flight, and their references.

use accelrig_core::Context;
use accelrig_core::inputs::Requests;
use accelrig_core::metrics::{self, Options};
use accelrig_feeds::{Error, Result, Tensor};

use super::Reference;

const FEWEST_SAMPLES: u64 = 17;
const MOST_FROM_A_FEED: u64 = 64;
/// Every pair of references is compared once.
const MOST_SAMPLES: u64 = 521;
const MOST_BYTES: usize = 1 << 30;

pub struct Pool {
    pub samples: usize,
    pub(super) reference: Reference,
    pub(super) inputs: Vec<Vec<Tensor>>,
    pub(super) outputs: Vec<Output>,
}

/// One output that can be checked.
pub(super) struct Output {
    /// Among the slot's outputs.
    pub index: usize,
    pub name: String,
    pub expected: Vec<Tensor>,
    /// The distance between each two samples' references.
    pub gaps: Vec<Vec<f64>>,
    /// The median root mean square of a reference.
    pub scale: f64,
}

/// The root mean square difference.
pub(super) fn distance(a: &Tensor, b: &Tensor) -> f64 {
    if a.shape() == b.shape() { metrics::measure(a, b, &Options::default()).rmse } else { f64::INFINITY }
}

impl Pool {
    /// Runs `reference` on the first requests, and unloads it again.
    pub fn compute(
        reference: Reference,
        requests: &mut Requests,
        inflight: usize,
        context: &Context,
    ) -> Result<Self> {
        // More than twice the slots, so that neither a neighbour nor the slot's last request has the same input.
        let enough = (2 * inflight as u64 + 1).clamp(FEWEST_SAMPLES, MOST_SAMPLES);
        let wanted = requests.count().map_or(enough, |count| count.min(enough.max(MOST_FROM_A_FEED)));
        let (loaded, mut bytes) = (reference.load()?, 0);
        let (mut inputs, mut results) = (Vec::new(), Vec::new());
        while (inputs.len() as u64) < wanted && bytes < MOST_BYTES {
            context.check_cancelled()?;
            let sample = requests.sample(inputs.len() as u64)?;
            let outputs = loaded.run(&sample).map_err(|error| requests.guesses().blame(error))?;
            bytes += sample.iter().chain(outputs.iter().flatten()).map(|it| it.bytes().len()).sum::<usize>();
            inputs.push(sample);
            results.push(outputs);
        }
        drop(loaded);
        if let Some(count) = requests.count().filter(|&count| count > inputs.len() as u64) {
            context.note(format!(
                "--verify cycles through the first {} of the feed's {count} requests",
                inputs.len()
            ));
        }
        let output = |(index, name): (usize, &String)| {
            let expected = results.iter_mut().map(|outputs| outputs[index].take()).collect::<Option<_>>()?;
            Some(Output::new(index, name.clone(), expected))
        };
        let outputs: Vec<_> = reference.output_names.iter().enumerate().filter_map(output).collect();
        if outputs.is_empty() {
            return Err(Error::input(
                "--verify: every output depends on a random operator, so none can be checked",
            ));
        }
        Ok(Self { samples: inputs.len(), reference, inputs, outputs })
    }
}

impl Output {
    fn new(index: usize, name: String, expected: Vec<Tensor>) -> Self {
        let mut gaps = vec![vec![0.0; expected.len()]; expected.len()];
        for (a, b) in (0..expected.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            gaps[a][b] = distance(&expected[a], &expected[b]);
            gaps[b][a] = gaps[a][b];
        }
        // Integers are exact, and mask values such as -3.4e38 say nothing of the rounding error.
        let size = |tensor: &Tensor| {
            let metrics = metrics::measure(tensor, tensor, &Options::default());
            let size = metrics.reference_mean.hypot(metrics.reference_std);
            if metrics.is_integer { 0.0 } else { size.min(metrics.huge.ordinary_reference_max_abs) }
        };
        let mut sizes: Vec<_> = expected.iter().map(size).collect();
        sizes.sort_by(f64::total_cmp);
        Self { index, name, expected, gaps, scale: sizes[sizes.len() / 2] }
    }
}
