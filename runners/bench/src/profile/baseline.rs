//! Sets a profile beside an earlier one, by the groups of nodes that neither divides.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use accelrig_core::document::SCHEMA;
use accelrig_feeds::{Error, Result, text};
use serde::Deserialize;

use super::result::{GroupChange, Operator, ProfileBaseline, ProfileReport};

/// A group's change must be this part of the whole too. Smaller ones are many, and harmless.
const LEAST_SHARE: f64 = 0.003;
/// How many times the usual scatter of the groups' changes one must stand out.
const SCATTERS: f64 = 3.0;
/// Twice the time. No noise excuses more than this.
const GROSS: f64 = 2.0;

pub fn open_baseline(path: &Path) -> Result<ProfileReport> {
    #[derive(Deserialize)]
    struct Heading {
        schema: u64,
        kind: String,
    }
    let json = text::read(path)?;
    let refused =
        |cause: String| Error::in_file(path, cause).advice("name what `accelrig profile --json` wrote");
    let damaged = |cause: serde_json::Error| refused(format!("is no profile: {cause}"));
    match serde_json::from_str(&json).map_err(damaged)? {
        Heading { schema, .. } if schema > SCHEMA => {
            Err(Error::too_new("schema", schema, SCHEMA).context(path.display()))
        }
        Heading { kind, .. } if kind != "profile" => {
            Err(refused(format!("is a result of kind '{:.40}'", text::printable(&kind))))
        }
        _ => serde_json::from_str(&json).map_err(damaged),
    }
}

/// The rows of either side that share a node with each other, directly or not. Those that share none are one group.
fn groups(sides: [&[Operator]; 2]) -> Vec<[Vec<&Operator>; 2]> {
    let rows = Vec::from_iter((0..2).flat_map(|side| sides[side].iter().map(move |row| (side, row))));
    let (mut parents, mut first) = (Vec::from_iter(0..rows.len()), HashMap::new());
    let root = |parents: &[usize], row: usize| {
        std::iter::successors(Some(row), |&it| Some(parents[it]).filter(|&parent| parent != it))
            .last()
            .unwrap_or(row)
    };
    for (position, (_, row)) in rows.iter().enumerate() {
        for node in &row.nodes {
            let [ours, theirs] =
                [position, *first.entry(node).or_insert(position)].map(|it| root(&parents, it));
            parents[ours.max(theirs)] = ours.min(theirs);
        }
    }
    let mut groups = BTreeMap::<usize, [Vec<&Operator>; 2]>::new();
    for (position, &(side, row)) in rows.iter().enumerate() {
        groups.entry(root(&parents, position)).or_default()[side].push(row);
    }
    // A node with a new name may stand for one that is gone.
    let (mut shared, lone): (Vec<_>, Vec<_>) =
        groups.into_values().partition(|it| it.iter().all(|it| !it.is_empty()));
    shared.extend(lone.into_iter().reduce(|a, b| [0, 1].map(|side| [&a[side][..], &b[side]].concat())));
    shared
}

/// Of values, each with a weight.
fn weighted_median(mut values: Vec<(f64, f64)>) -> Option<f64> {
    values.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = values.iter().map(|it| it.1).sum::<f64>() / 2.0;
    values.into_iter().find_map(|(value, weight)| {
        left -= weight;
        (left <= 0.0).then_some(value)
    })
}

impl ProfileReport {
    /// `path` names the earlier profile in the verdict.
    pub fn against(&self, before: &Self, path: &Path, tolerance: f64) -> ProfileBaseline {
        compare(before, self, path, tolerance)
    }
}

fn compare(before: &ProfileReport, after: &ProfileReport, path: &Path, tolerance: f64) -> ProfileBaseline {
    let groups = groups([&before.operators, &after.operators]);
    let sum =
        |rows: &[&Operator], time: fn(&Operator) -> u64| rows.iter().map(|&it| time(it) as f64).sum::<f64>();
    // A busy host only ever adds time, so the lower quartile is what repeats best.
    // What was taken off as the profiler's time varies too, so it is put back.
    let steady = |rows: &[&Operator], profile: &ProfileReport| {
        sum(rows, |row| row.quartiles_ns[0]) + rows.len() as f64 * profile.removed_ns as f64
    };
    let steady = Vec::from_iter(groups.iter().map(|[old, new]| [steady(old, before), steady(new, after)]));
    let least = LEAST_SHARE * before.total_ns.max(after.total_ns) as f64;
    let common = Vec::from_iter(steady.iter().filter(|it| it[0].min(it[1]) > least));
    // Among a few groups, the typical one may be the one that changed.
    let typical = |value: &dyn Fn(f64) -> f64| {
        weighted_median(common.iter().map(|it| (value((it[1] / it[0]).ln()), it[0].sqrt())).collect())
            .filter(|_| common.len() > 4)
    };
    let drift = typical(&|it| it).unwrap_or(0.0);
    let scatter = typical(&|it| (it - drift).abs()).unwrap_or(0.0);

    let settings = |it: &ProfileReport| {
        [
            ("model", it.model.sha256.clone()),
            ("device", format!("{} {:?}", it.device, it.hardware)),
            ("runtime", it.versions.runtime.clone()),
            ("precision", it.precision.clone()),
            ("threads", format!("{:?}", it.threads)),
            ("inputs", it.inputs.concat()),
            ("method", format!("{:?}", it.method)),
        ]
    };
    let differences = settings(before).into_iter().zip(settings(after)).filter(|(old, new)| old != new);
    let differences = Vec::from_iter(differences.map(|it| it.0.0.to_owned()));
    // On another device, a group that gains less than the others is still no slower.
    let allowed = if differences.iter().all(|it| it == "model") { drift } else { drift.max(0.0) }.exp();

    let change = |(sides, [old, new]): (&[Vec<&Operator>; 2], &[f64; 2])| {
        let expected = old * allowed;
        let limit = expected * (1.0 + tolerance).max((SCATTERS * scatter).exp().min(GROSS));
        let rows = sides.iter().rev().flatten();
        GroupChange {
            nodes: BTreeSet::from_iter(rows.clone().flat_map(|it| &it.nodes)).into_iter().cloned().collect(),
            name: rows.max_by_key(|it| it.time_ns).map(|it| it.name.clone()).unwrap_or_default(),
            before_ns: *old as u64,
            after_ns: *new as u64,
            regressed: *new > limit && new - expected > least,
        }
    };
    let mut groups = Vec::from_iter(groups.iter().zip(&steady).map(change));
    groups.sort_by_key(|it| (!it.regressed, std::cmp::Reverse(it.before_ns.abs_diff(it.after_ns))));

    let ([low, high], now) =
        (before.total_quartiles_ns.map(|it| it as f64), after.total_quartiles_ns[0] as f64);
    let total_regressed = now > (1.0 + tolerance) * high.min(GROSS * low);
    ProfileBaseline {
        path: path.display().to_string(),
        tolerance,
        regressed: total_regressed || groups.iter().any(|it| it.regressed),
        total_ns: before.total_ns,
        total_regressed,
        drift: drift.exp(),
        differences,
        groups,
    }
}
