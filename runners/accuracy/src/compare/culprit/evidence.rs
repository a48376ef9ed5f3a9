//! What a reader of the result needs to look into a culprit: its neighbours, and the sizes of its errors.

use std::collections::{HashMap, HashSet};

use accelrig_core::metrics::LocalError;
use accelrig_feeds::Tensor;
use accelrig_graph::{Network, Node};

use super::{Finding, Outcome};
use crate::compare::result::{Bin, Culprit, CulpritKind, ErrorHistogram, Neighbour, Neighbourhood, Row};

const MOST_BINS: usize = 32;
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

impl ErrorHistogram {
    fn of(expected: &Tensor, actual: &Tensor) -> Self {
        let (mut histogram, mut by_exponent) = (Self::default(), [0_u64; 2048]);
        for (wanted, found) in expected.values_f64().zip(actual.values_f64()) {
            match (wanted - found).abs() {
                _ if wanted == found || wanted.is_nan() && found.is_nan() => histogram.equal += 1,
                // The last finite exponent has no finite bound.
                error if error < f64::MAX / 2.0 => {
                    by_exponent[(error.to_bits() >> FRACTION_BITS) as usize] += 1
                }
                _ => histogram.nonfinite += 1,
            }
        }
        let is_used = |count: &u64| *count > 0;
        if let Some((first, last)) =
            by_exponent.iter().position(is_used).zip(by_exponent.iter().rposition(is_used))
        {
            let first = first.max(last.saturating_sub(MOST_BINS - 1));
            by_exponent[first] = by_exponent[..=first].iter().sum();
            let bin = |at: usize| Bin {
                below: f64::from_bits((at as u64 + 1) << FRACTION_BITS),
                count: by_exponent[at],
            };
            histogram.bins = (first..=last).map(bin).collect();
        }
        histogram
    }
}

impl Outcome<'_> {
    /// Adds what the replay found to the row of one of the node's outputs.
    pub fn annotate(&self, row: &mut Row) {
        let Some(judgement) = &self.judgements[row.slot] else { return };
        if let Some(local) = &judgement.error {
            [row.local_error, row.local_peak, row.local_channel] =
                [local.rel_l2, local.peak, local.channel_l2].map(Some);
        }
        (row.noise_ratio, row.noise_excess) = judgement.score.map(|it| (it.ratio, it.excess)).unzip();
        row.explained_by = match &judgement.finding {
            Finding::Explained(by) => Some(by.clone()),
            Finding::Loss(_) => Some("quantisation".into()),
            Finding::Habit(_) => Some("the device's habit".into()),
            Finding::Undecided(_) | Finding::Culprit(..) => None,
        };
    }

    pub fn describe(&self, graph: &dyn Network, node: usize, sample: Option<String>) -> Culprit {
        let node = &graph.nodes()[node];
        // The norm leaves out NaN and infinity, so a small one beside them would mislead.
        let figure = |it: &LocalError| if it.nonfinite_mismatches > 0 { f64::NAN } else { it.rel_l2 };
        let errors = self.judgements.iter().zip(node.outputs());
        let errors = errors.filter_map(|(it, name)| Some((figure(it.as_ref()?.error.as_ref()?), name)));
        let worst = errors.max_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
        let (kind, reason) = match &self.finding {
            Finding::Culprit(..) if let Some(dtype) = self.cast.and_then(Node::cast_type) => (
                CulpritKind::Overflow,
                format!(
                    "the converter's Cast beside '{}' overflows {dtype}'s range; keep the nodes on both sides of it in the wider type",
                    node.name()
                ),
            ),
            Finding::Culprit(kind, reason) => (*kind, reason.clone()),
            Finding::Explained(it) | Finding::Loss(it) | Finding::Habit(it) | Finding::Undecided(it) => {
                (CulpritKind::Operator, it.clone())
            }
        };
        let nodes = self
            .cast
            .map_or_else(|| Vec::from_iter(self.nodes.iter().map(|&it| &graph.nodes()[it])), |it| vec![it]);
        Culprit {
            node: self.cast.unwrap_or(node).name().into(),
            op: self.cast.unwrap_or(node).op().into(),
            kind,
            local_error: worst.map_or(f64::NAN, |(error, _)| error),
            reason,
            nodes: nodes.into_iter().map(|it| it.name().into()).collect(),
            tensor: worst.map(|(_, name)| name).or(node.outputs().first()).cloned(),
            sample,
            error_histogram: worst.and_then(|(_, name)| self.error_histogram(name)),
            ..Culprit::default()
        }
    }

    /// `None` unless this is a culprit whose `tensor` was replayed, and has the right shape.
    fn error_histogram(&self, tensor: &str) -> Option<ErrorHistogram> {
        let replay = self.replay.as_ref().filter(|_| matches!(self.finding, Finding::Culprit(..)))?;
        let mut outputs = replay.expected.iter().zip(&replay.actual);
        let ((_, expected), (slot, actual)) = outputs.find(|((name, _), _)| name == tensor)?;
        let wrong_integers = self.judgements[*slot].as_ref()?.error.as_ref()?.integer_differences;
        // Integers beyond 2^53 can differ unseen, and must not be counted as equal.
        Some(ErrorHistogram::of(expected, actual))
            .filter(|it| it.equal + wrong_integers <= expected.len() as u64)
    }
}

pub fn add_neighbourhoods(culprits: &mut [Culprit], graph: &dyn Network) {
    let nodes: HashMap<_, _> = graph.nodes().iter().map(|node| (node.name(), node)).collect();
    let mut readers: HashMap<&String, Vec<&Node>> = HashMap::new();
    for node in graph.nodes() {
        node.reads().iter().for_each(|name| readers.entry(name).or_default().push(node));
    }
    let neighbour = |tensor: &String, node: Option<&Node>| Neighbour {
        tensor: tensor.clone(),
        node: node.map(|it| it.name().into()),
        op: node.map(|it| it.op().into()),
        is_weight: graph.is_weight(tensor),
    };
    for culprit in culprits {
        let Some(node) = nodes.get(culprit.node.as_str()) else { continue };
        let group = culprit.nodes.iter().filter_map(|name| nodes.get(name.as_str()));
        let mut seen: HashSet<_> = group.clone().flat_map(|it| it.outputs()).collect();
        let inputs = group.flat_map(|it| it.reads()).filter(|name| seen.insert(name));
        let inputs = inputs.map(|name| neighbour(name, graph.producer(name).map(|at| &graph.nodes()[at])));
        let mut listed = HashSet::new();
        let after = node.outputs().iter().filter_map(|name| readers.get(name)).flatten();
        let after = after.filter(|it| listed.insert(it.name())).filter_map(|&reader| {
            Some(neighbour(reader.outputs().iter().find(|name| !name.is_empty())?, Some(reader)))
        });
        culprit.neighbourhood = Some(Neighbourhood { inputs: inputs.collect(), readers: after.collect() });
    }
}
