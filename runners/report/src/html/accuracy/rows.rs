//! The rows that the chart, the tree and the table share.

use std::collections::{HashMap, HashSet};

use accelrig_accuracy::compare::{self, Comparison, Culprit, Status};
use accelrig_core::metrics::Metrics;
use accelrig_feeds::text::printable;
use serde::{Serialize, Serializer};

/// By name.
pub type Rows<'a> = HashMap<&'a str, &'a Row>;

#[derive(Default, Serialize)]
pub struct Row {
    pub name: String,
    pub node: String,
    pub op: String,
    /// A tensor's status, `culprit` or `unmatched`.
    pub status: &'static str,
    pub reason: String,
    #[serde(serialize_with = "keeping_infinity")]
    pub accumulated: Option<f64>,
    #[serde(serialize_with = "keeping_infinity")]
    pub local: Option<f64>,
    pub cosine: Option<f64>,
    pub max_abs: Option<f64>,
    /// `input` or `output`, of the model; otherwise empty.
    pub role: &'static str,
    /// The reference's type and shape, and the target's if they differ.
    pub form: String,
    pub worst: Option<Worst>,
    /// The reference's mean and deviation, then the target's.
    pub spread: Option<[f32; 4]>,
    /// Elements in all, outside the tolerance, NaN on each side, and infinite on each side.
    pub counts: Option<[u64; 6]>,
    pub explained_by: Option<String>,
}

/// The element that differs most: its index, the reference's value and the target's.
#[derive(Serialize)]
pub struct Worst(String, String, String);

impl Worst {
    fn of(metrics: &Metrics, shape: Option<&[usize]>) -> Option<Self> {
        let (flat, (reference, target)) = metrics.worst_index.zip(metrics.worst_values)?;
        let elements =
            |shape: &[usize]| shape.iter().try_fold(1_u64, |all, &size| all.checked_mul(size as u64));
        let mut index = vec![flat];
        if let Some(shape) =
            shape.filter(|shape| elements(shape) == Some(metrics.elements) && flat < metrics.elements)
        {
            let mut rest = flat;
            index = vec![0; shape.len()];
            for (place, &size) in index.iter_mut().zip(shape).rev() {
                (*place, rest) = (rest % size as u64, rest / size as u64);
            }
        }
        // JSON has one null for NaN and infinity, so the counts must tell which it was.
        let shown = |value: f64, nan: u64, infinite: u64| match (value.is_finite(), nan, infinite) {
            (true, ..) if metrics.is_integer => value.to_string(),
            (true, ..) if reference as f32 == target as f32 || (value as f32).is_infinite() => {
                format!("{value:?}")
            }
            (true, ..) => format!("{:?}", value as f32),
            (false, _, 0) => "NaN".into(),
            (false, 0, _) => "±∞".into(),
            (false, ..) => "NaN or ±∞".into(),
        };
        Some(Self(
            format!("{index:?}"),
            shown(reference, metrics.reference_nan, metrics.reference_inf),
            shown(target, metrics.target_nan, metrics.target_inf),
        ))
    }
}

fn form(tensor: &compare::Row) -> String {
    let [reference, target] = [0, 1].map(|side| {
        let shape = tensor.shapes[side].as_ref().map(|shape| format!("{shape:?}"));
        printable(&Vec::from_iter(tensor.dtypes[side].iter().cloned().chain(shape)).join(" "))
    });
    match (&*reference, &*target) {
        ("", _) => target,
        _ if target.is_empty() || target == reference => reference,
        _ => format!("{reference}; on the target {target}"),
    }
}

/// As a string that JavaScript's `Number` reads.
fn keeping_infinity<S: Serializer>(value: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    if *value == Some(f64::INFINITY) { "Infinity".serialize(serializer) } else { value.serialize(serializer) }
}

/// A saved result has lost its infinities, and must give the same page.
fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

impl Row {
    fn of(tensor: &compare::Row) -> Self {
        let sample = tensor.sample.as_ref().map(|name| format!("[sample {name}]"));
        let metrics = tensor.metrics.as_deref();
        // The figures that the rule judges, which mask values do not swamp.
        let ordinary = metrics.map(|metrics| &metrics.huge);
        // Infinity marks a failure that no norm covers, such as a NaN or a wrong shape.
        let uncovered = (tensor.status == Status::Fail).then_some(f64::INFINITY);
        Self {
            name: printable(&tensor.name),
            node: printable(tensor.node.as_deref().unwrap_or_default()),
            op: printable(tensor.op.as_deref().unwrap_or_default()),
            status: tensor.status.name(),
            reason: printable(
                &Vec::from_iter(tensor.reason.as_deref().into_iter().chain(sample.as_deref())).join(" "),
            ),
            accumulated: finite(tensor.distance()).or(uncovered),
            local: tensor.local_error.and_then(finite),
            cosine: ordinary.and_then(|figures| finite(figures.ordinary_cosine)),
            max_abs: ordinary.and_then(|figures| finite(figures.ordinary_max_abs)),
            role: match (tensor.is_output, tensor.is_input) {
                (true, _) => "output",
                (_, true) => "input",
                _ => "",
            },
            form: form(tensor),
            worst: metrics.and_then(|it| Worst::of(it, tensor.shapes[0].as_deref())),
            spread: metrics.map(|it| {
                [it.reference_mean, it.reference_std, it.target_mean, it.target_std].map(|it| it as f32)
            }),
            counts: metrics.map(|it| {
                [
                    it.elements,
                    it.outside_tolerance,
                    it.reference_nan,
                    it.target_nan,
                    it.reference_inf,
                    it.target_inf,
                ]
            }),
            explained_by: tensor.explained_by.as_deref().map(printable),
        }
    }

    fn blame(&mut self, culprit: &Culprit) {
        (self.node, self.op, self.status) = (printable(&culprit.node), printable(&culprit.op), "culprit");
        let separator = if self.reason.is_empty() { "" } else { "; " };
        self.reason = format!("{}{separator}{}", printable(&culprit.reason), self.reason);
        self.local = finite(culprit.local_error).or(Some(f64::INFINITY));
    }
}

/// The compared tensors in graph order, then culprits that have no such tensor, then the unmatched names.
pub fn rows(comparison: &Comparison) -> Vec<Row> {
    let mut rows: Vec<_> = comparison.tensors.iter().map(Row::of).collect();
    let positions: HashMap<_, _> =
        comparison.tensors.iter().enumerate().map(|(at, row)| (&row.name, at)).collect();
    let mut listed: HashSet<_> = positions.keys().copied().collect();
    for culprit in &comparison.culprits {
        let name = culprit.tensor.as_ref().unwrap_or(&culprit.node);
        let at = positions.get(name).copied().unwrap_or_else(|| {
            listed.insert(name);
            rows.push(Row { name: printable(name), ..Row::default() });
            rows.len() - 1
        });
        rows[at].blame(culprit);
    }
    let unmatched = comparison.unmatched.iter().filter(|name| !listed.contains(name));
    rows.extend(unmatched.map(|name| Row { name: printable(name), status: "unmatched", ..Row::default() }));
    rows
}
