//! A suspect's second chance: replaying it on slightly changed operands shows what rounding alone can do to it.
//! Sums that cancel, steep functions and ties amplify rounding far beyond the usual limits.

use std::sync::Arc;

use accelrig_core::metrics::{LocalError, local_error};
use accelrig_feeds::{DType, Tensor};
use accelrig_ffi::Precision;
use accelrig_graph::{Network, Node};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Replay;
use super::limits::{Limits, has_16_bits, is_round_number, round, rounding_unit};
use super::masks::{HIGHEST_MASK, Masks};
use crate::layers::{Executor, Named};

/// Enough that an element on the edge of a tie almost surely falls each way once.
const TIE_PROBES: u64 = 24;
const EXACT_OPERATORS: [&str; 6] = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Cast"];
pub const PRODUCTS: [&str; 6] = ["BatchMatMulV2", "Conv", "Conv2D", "ConvTranspose", "Gemm", "MatMul"];
/// With the products, the operators that are done in one step.
const ARITHMETIC: [&str; 5] = ["Add", "BatchNormalization", "Div", "Mul", "Sub"];

pub struct Probe<'a> {
    pub graph: &'a dyn Network,
    pub executor: &'a Executor,
    pub nodes: &'a [usize],
    pub replay: &'a Replay,
    /// Which of the replay's outputs is in question.
    pub position: usize,
    /// Elements of that output that are not judged.
    pub masks: Option<Masks>,
}

/// Uniform in [-1, 1), the same on every run.
pub fn noise(seed: u64) -> impl FnMut() -> f64 {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    move || f64::from(random.random::<f32>()) * 2.0 - 1.0
}

/// Huge and non-finite values stay, and so does the tensor if a result would not fit its type.
pub fn mapped(tensor: &Arc<Tensor>, mut change: impl FnMut(f64) -> f64) -> Arc<Tensor> {
    let values = tensor.values_f64().map(|value| if value.abs() < 1e30 { change(value) } else { value });
    Tensor::from_f64(tensor.dtype(), tensor.shape(), values).map_or_else(|_| tensor.clone(), Arc::new)
}

impl Probe<'_> {
    pub fn expected(&self) -> &(String, Arc<Tensor>) {
        &self.replay.expected[self.position]
    }

    pub fn actual(&self) -> &Arc<Tensor> {
        &self.replay.actual[self.position].1
    }

    /// The output when each float input and weight has gone through `change`; `None` if that does not run.
    pub fn rerun(&self, mut change: impl FnMut(&str, &Arc<Tensor>) -> Arc<Tensor>) -> Option<Arc<Tensor>> {
        let (name, expected) = self.expected();
        if self.graph.is_weight(name) {
            return Some(change(name, expected));
        }
        let mut operands: Named = self.replay.inputs.clone();
        for read in self.nodes.iter().flat_map(|&node| self.graph.nodes()[node].reads()) {
            if !operands.iter().any(|(name, _)| name == read)
                && let Some(weight) =
                    self.graph.weight(read).ok().flatten().filter(|it| it.dtype().is_float())
            {
                operands.push((read.clone(), Arc::new(weight)));
            }
        }
        for (name, tensor) in operands.iter_mut().filter(|(_, tensor)| tensor.dtype().is_float()) {
            *tensor = change(name, tensor);
        }
        let (_, output) =
            self.executor.run(self.graph, self.nodes, &operands, std::slice::from_ref(name)).ok()?.pop()?;
        Some(output).filter(|output| output.shape() == expected.shape())
    }

    /// A step of a mask is larger than any score, so moving a row of them would excuse whatever Softmax gives.
    fn is_masked_scores(&self, tensor: &Tensor) -> bool {
        matches!(self.nodes, &[node] if self.graph.nodes()[node].op().ends_with("Softmax"))
            && tensor.values_f64().any(|value| value <= HIGHEST_MASK)
    }

    fn moved(&self, tensor: &Arc<Tensor>, mut change: impl FnMut(f64) -> f64) -> Arc<Tensor> {
        let keeps_masks = self.is_masked_scores(tensor);
        mapped(tensor, |value| if keeps_masks && value <= HIGHEST_MASK { value } else { change(value) })
    }

    fn rounded(&self, precision: Precision) -> Option<Arc<Tensor>> {
        self.rerun(|_, tensor| self.moved(tensor, |value| round(value, precision)))
    }

    /// The error that is left if the device has rounded the masked scores, which it had stored more finely.
    pub fn error_beyond_rounded_masks(&self, precision: Precision) -> Option<LocalError> {
        self.replay.inputs.iter().find(|(_, input)| self.is_masked_scores(input))?;
        let output = self.rerun(|_, tensor| mapped(tensor, |value| round(value, precision)))?;
        Some(local_error(&output, self.actual()))
    }

    fn jittered(&self, size: f64, seed: u64) -> Option<Arc<Tensor>> {
        let (mut noise, gives_integers) = (noise(seed), !self.expected().1.dtype().is_float());
        self.rerun(|name, tensor| {
            // Exponents, scales and bounds are exact in every precision, and moving them changes the operator.
            let is_setting =
                self.graph.is_weight(name) && tensor.len() <= 8 && tensor.values_f64().all(is_round_number);
            // Masks and counts carry no rounding, so what is decided from them has no excuse.
            let is_count = gives_integers && tensor.values_f64().all(|value| value.fract() == 0.0);
            if is_setting || is_count {
                tensor.clone()
            } else {
                self.moved(tensor, |value| value * (1.0 + size * noise()))
            }
        })
    }

    /// The largest errors that rounding is seen to cause in a float output.
    pub fn rounding_noise(&self, precision: Precision) -> Limits {
        let (expected, is_reduced) = (&self.expected().1, has_16_bits(precision));
        let rounded = is_reduced
            .then(|| self.rounded(precision))
            .flatten()
            .map(|it| mapped(&it, |value| round(value, precision)));
        // In float32 the order of a sum matters as well, and a change of under one step would round away.
        let size = rounding_unit(precision) * if is_reduced { 1.0 } else { 4.0 };
        let draws = if expected.len() < 64 { 8 } else { 1 };
        let probes = rounded.into_iter().chain((0..draws).filter_map(|seed| self.jittered(size, seed)));
        let noise = probes.fold(Limits::default(), |noise, it| noise.max(&self.error_of(&it)));
        // Half of the margin over a probe is for the roundings inside an operator, which no probe sees.
        noise.times(if is_reduced && self.rounds_only_operands(precision) { 0.5 } else { 1.0 })
    }

    /// A single step whose result is not rounded has had nothing else to round.
    fn rounds_only_operands(&self, precision: Precision) -> bool {
        let is_one_step = |op| PRODUCTS.contains(&op) || ARITHMETIC.contains(&op);
        matches!(self.nodes, &[node] if is_one_step(self.graph.nodes()[node].op()))
            && self.actual().values_f64().any(|it| it.is_finite() && round(it, precision) != it)
    }

    /// How far the output of a [`rerun`](Self::rerun) is from that of the replay.
    pub fn error_of(&self, output: &Tensor) -> Limits {
        let expected = &self.expected().1;
        Limits::reached_by(&match &self.masks {
            Some(masks) => local_error(&masks.zeroed_in(expected), &masks.zeroed_in(output)),
            None => local_error(expected, output),
        })
    }

    /// Whether each wrong integer is one that the operator also gives when its operands are rounded differently.
    pub fn explains_integers(&self, node: &Node, precision: Precision, error: &LocalError) -> bool {
        let (expected, actual) = (&self.expected().1, self.actual());
        // Runtimes round a quantiser's halfway values differently, which moves few results, and by one step.
        // An integer kernel for a whole QDQ unit also rounds its scales and bias. Truncating would move half.
        let count = expected.len() as u64;
        let most = if self.nodes.len() > 1 { count.div_ceil(4).max(4) } else { count.div_ceil(100) };
        let is_rounding = error.max_abs <= 1.0 && error.integer_differences <= most;
        if node.is_quantised() && matches!(expected.dtype(), DType::U8 | DType::I8) && is_rounding {
            return true;
        }
        let steps = match (precision, self.nodes.len(), EXACT_OPERATORS.contains(&node.op())) {
            // In float32 these see the very operands that the replay sees, and have nothing to round.
            (Precision::F32, 1, true) => return false,
            // In 16 bits a few steps are a large share of a value, and would excuse too much.
            (Precision::F16 | Precision::BF16, 1, true) => 1.0,
            (Precision::F16 | Precision::BF16, 1, false) => 2.0,
            _ => 4.0,
        };
        let mut unexplained: Vec<_> =
            expected.values_f64().zip(actual.values_f64()).map(|(a, b)| a != b).collect();
        // Beyond 2^53 a difference is invisible here, and no rounding of floats causes one.
        if unexplained.iter().filter(|it| **it).count() as u64 != error.integer_differences {
            return false;
        }
        let jittered =
            (0..TIE_PROBES).filter_map(|seed| self.jittered(steps * rounding_unit(precision), seed));
        self.rounded(precision).into_iter().chain(jittered).any(|probe| {
            let matches = probe.values_f64().zip(actual.values_f64()).map(|(a, b)| a == b);
            unexplained.iter_mut().zip(matches).for_each(|(unexplained, matches)| *unexplained &= !matches);
            !unexplained.contains(&true)
        })
    }
}
