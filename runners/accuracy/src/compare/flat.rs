//! Compares stored tensors by name alone, streaming, several at a time.

use std::collections::{HashMap, HashSet};

use accelrig_core::metrics::measure_stored;
use accelrig_feeds::{Result, StoredTensor};
use rayon::prelude::*;

use super::pairing::Pair;
use super::side::{Item, Kind, Sample, Stored, Value};
use super::{Row, Settings, Tally};

pub fn run(
    reference: &Stored,
    target: &Stored,
    pairs: Vec<Pair>,
    settings: &Settings,
    tally: &mut Tally,
) -> Result<()> {
    for (row, values) in stacks(reference, target) {
        tally.rows.add_stack(judge(row, [&values[0], &values[1]], settings)?);
    }
    // Inside the pool, since handing each of many small samples over to it takes longer than comparing it.
    rayon::scope(|_| {
        pairs.iter().try_for_each(|pair| compare_sample(reference, target, pair, settings, tally))
    })
}

fn compare_sample(
    reference: &Stored,
    target: &Stored,
    pair: &Pair,
    settings: &Settings,
    tally: &mut Tally,
) -> Result<()> {
    settings.context.check_cancelled()?;
    let (expected, found) = (reference.sample(pair.reference), target.sample(pair.target));
    let mut by_name: HashMap<_, _> = found.items.iter().map(|item| (item.name.as_str(), item)).collect();
    let mut outputs = outputs(reference, target, &expected).into_iter().map(String::from).collect();
    [reference, target].into_iter().for_each(|side| side.filter.apply(&mut outputs));
    let row = |item: &Item| Row {
        name: item.name.clone(),
        node: item.node.clone(),
        op: item.op.clone(),
        slot: item.slot,
        sample: pair.name.clone(),
        is_input: item.is_input,
        is_output: outputs.contains(item.name.as_str()),
        ..Row::default()
    };

    let (mut work, mut missing) = (Vec::new(), Vec::new());
    for item in &expected.items {
        match by_name.remove(item.name.as_str()) {
            Some(twin) => work.push((row(item), &item.value, twin)),
            None if item.is_input => {}
            None => missing.push((row(item), "target")),
        }
        let untouched = found.whole_model.iter().filter(|it| it.name == item.name);
        work.extend(untouched.map(|it| (row(item).of_whole_model(), &item.value, it)));
    }
    let extra = found.items.iter().filter(|item| !item.is_input && by_name.contains_key(item.name.as_str()));
    missing.extend(extra.map(|item| (row(item), "reference")));
    let judged = work.into_par_iter().map(|(row, ours, theirs)| {
        settings.context.check_cancelled()?;
        Ok(judge(row, [ours, &theirs.value], settings)?.computed_at(theirs.site))
    });
    judged.collect::<Result<Vec<_>>>()?.into_iter().for_each(|row| tally.add(row));
    missing.into_iter().for_each(|(row, side)| tally.add_missing(row, side));
    Ok(())
}

/// The tensors that must be on both sides.
fn outputs<'a>(reference: &'a Stored, target: &'a Stored, expected: &'a Sample) -> HashSet<&'a str> {
    let names = expected.items.iter().map(|item| item.name.as_str());
    match reference.outputs.as_ref().or(target.outputs.as_ref()) {
        _ if !reference.is_dump() => names.collect(),
        // One file against a dump asks about that tensor alone.
        _ if target.kind == Kind::TensorFile => HashSet::new(),
        Some(outputs) => outputs.iter().map(String::as_str).collect(),
        None => names.rev().take(1).collect(),
    }
}

/// Arrays that hold all samples at once, and are equally shaped on both sides.
fn stacks(reference: &Stored, target: &Stored) -> Vec<(Row, [Value; 2])> {
    let (Some(ours), Some(theirs)) = (reference.columns(), target.columns()) else { return Vec::new() };
    let theirs = theirs.by_name();
    let pairs = ours.0.iter().filter(|column| column.is_split()).filter_map(|column| {
        let arrays = [
            column.only_array()?,
            theirs.get(column.name.as_str()).filter(|it| it.is_split())?.only_array()?,
        ];
        let row = Row { name: column.name.clone(), is_output: true, ..Row::default() };
        (arrays[0].shape() == arrays[1].shape())
            .then(|| (row, arrays.map(|array| Value::Stored(array.clone()))))
    });
    pairs.collect()
}

pub fn judge(row: Row, [reference, target]: [&Value; 2], settings: &Settings) -> Result<Row> {
    let as_array = |value: &Value, like: Option<&StoredTensor>| {
        if let (Value::Flat(_), Some(other)) = (value, like) {
            return value.read_beside(Some(&other.read()?)).map(StoredTensor::in_memory);
        }
        let like = like.map(|it| (it.dtype(), it.shape()));
        value.stored(like)?.map_or_else(|| value.read(like).map(StoredTensor::in_memory), Ok)
    };
    let (reference, target) = if reference.borrows_shape() && !target.is_raw() {
        let target = as_array(target, None)?;
        (as_array(reference, Some(&target))?, target)
    } else {
        let reference = as_array(reference, None)?;
        (reference.clone(), as_array(target, Some(&reference))?)
    };
    let sides = [&reference, &target].map(|array| (array.dtype(), array.shape()));
    row.judged(sides, settings, |options| measure_stored(&reference, &target, options))
}
