//! The distinct inputs that `--verify` keeps in flight, and their references.

use accelrig_core::Context;
use accelrig_core::inputs::{GuessedInputs, Requests};
use accelrig_core::metrics::{self, Options};
use accelrig_feeds::{Error, Result, Tensor};

use super::{Evidence, Reference, draw, why_vacuous};

const FEWEST_SAMPLES: u64 = 17;
const MOST_FROM_A_FEED: u64 = 64;
/// Every pair of references is compared once.
const MOST_SAMPLES: u64 = 521;
const MOST_BYTES: usize = 1 << 30;

type Source<'a> = (Option<u64>, &'a mut dyn FnMut(u64) -> Result<Vec<Tensor>>, &'a GuessedInputs);

pub struct Pool {
    pub samples: usize,
    /// For each sample, its place in the feed.
    pub requests: Vec<u64>,
    /// Empty unless the feed has a file or a folder for each sample.
    pub(super) names: Vec<String>,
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
    /// Runs `reference` on requests from across the feed, and unloads it again. Each device is sure to run
    /// `fewest_requests`.
    pub fn compute(
        reference: Reference,
        requests: &mut Requests,
        inflight: usize,
        fewest_requests: u64,
        context: &Context,
    ) -> Result<Self> {
        let (count, guesses) = (requests.count(), requests.guesses());
        let pool = Self::of(
            reference,
            (count, &mut |it| requests.sample(it), &guesses),
            inflight,
            fewest_requests,
            context,
        )?;
        let names = requests.samples().map(|named| pool.requests.iter().map(|&it| named.title(it)).collect());
        Ok(Self { names: names.unwrap_or_default(), ..pool })
    }

    /// Like [`compute`](Self::compute), for any source of requests. One without a count is taken from its start.
    pub(crate) fn of(
        mut reference: Reference,
        (count, inputs_of, guesses): Source,
        inflight: usize,
        fewest_requests: u64,
        context: &Context,
    ) -> Result<Self> {
        // More than twice the slots, so that neither a neighbour nor the slot's last request has the same input.
        let enough = (2 * inflight as u64 + 1).clamp(FEWEST_SAMPLES, MOST_SAMPLES);
        let wanted = count.map_or(enough, |count| count.min(enough.max(MOST_FROM_A_FEED)));
        let loaded = reference.load()?;
        let mut run = |request| {
            context.check_cancelled()?;
            let sample = inputs_of(request)?;
            let outputs = loaded.run(&sample).map_err(|error| guesses.blame(error))?;
            let bytes: usize = sample.iter().chain(outputs.iter().flatten()).map(|it| it.bytes().len()).sum();
            Ok::<_, Error>((bytes, (request, (sample, outputs))))
        };
        // The first sample tells how many fit, so that the draw still reaches the end of the feed.
        let (mut total_bytes, first) = run(0)?;
        let wanted = wanted.min(MOST_BYTES.div_ceil(total_bytes.max(1)) as u64);
        let mut samples = vec![first];
        for request in draw::across(count.unwrap_or(wanted), wanted).into_iter().skip(1) {
            if total_bytes >= MOST_BYTES {
                break;
            }
            let (bytes, sample) = run(request)?;
            total_bytes += bytes;
            samples.push(sample);
        }
        drop(loaded);
        if let Some(count) = count.filter(|&count| count > samples.len() as u64) {
            context.note(format!(
                "--verify cycles through {} requests from across the feed's {count}",
                samples.len()
            ));
        }
        if count.is_some() && fewest_requests < samples.len() as u64 {
            samples = draw::interleave(samples);
        }
        let (drawn, (inputs, mut results)): (Vec<_>, (Vec<_>, Vec<_>)) = samples.into_iter().unzip();
        let output = |(index, name): (usize, &String)| {
            let expected = results.iter_mut().map(|outputs| outputs[index].take()).collect::<Option<_>>()?;
            Some(Output::new(index, name.clone(), expected))
        };
        let outputs: Vec<_> = reference.output_names.iter().enumerate().filter_map(output).collect();
        for Output { name, expected, .. } in &outputs {
            let reasons = inputs.iter().zip(expected).map(|(inputs, expected)| why_vacuous(inputs, expected));
            reference
                .vacuous
                .extend(reasons.reduce(Option::and).flatten().map(|reason| (name.clone(), reason)));
        }
        Ok(Self { samples: inputs.len(), requests: drawn, names: Vec::new(), reference, inputs, outputs })
    }

    /// For one device, with no request yet.
    pub(super) fn evidence(&self) -> Evidence {
        let original = |sample| self.inputs.iter().take_while(|earlier| *earlier != sample).count();
        Evidence::new(&self.reference.output_names, &Vec::from_iter(self.inputs.iter().map(original)))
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
