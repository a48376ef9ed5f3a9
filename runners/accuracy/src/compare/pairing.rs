//! Which tensors and samples of the two sides belong together.

use std::collections::{HashMap, HashSet};

use accelrig_core::inputs::Requests;
use accelrig_core::names::quoted_list;
use accelrig_core::units::plural;
use accelrig_feeds::{Error, Result};
use accelrig_graph::Network;

use super::side::{Column, Columns, Kind, Stored, StoredData, file_key};
use super::{Side, Tally};

/// The same sample on both sides. A model side has every sample.
pub struct Pair {
    pub name: Option<String>,
    pub reference: usize,
    pub target: usize,
}

/// Gives both sides the same names for the same tensors, and the same idea of a sample.
/// `doubt` says which names were too ambiguous to pair.
pub fn align(
    reference: &mut Side,
    target: &mut Side,
    graph: Option<&dyn Network>,
    whole: bool,
    doubt: Option<&str>,
) -> Result<()> {
    for side in [&mut *reference, &mut *target] {
        if let Some((columns, graph)) = columns_mut(side).zip(graph) {
            name_by_position(columns, graph);
        }
    }
    if let Some(doubt) = doubt.filter(|_| !share_names(reference, target)) {
        return Err(Error::input(doubt));
    } else if !share_names(reference, target) {
        name_lone_tensor(target, reference);
        name_lone_tensor(reference, target);
    }
    if !share_names(reference, target) && graph.is_none() {
        [&mut *reference, &mut *target].into_iter().for_each(name_by_file_key);
    }
    if !share_names(reference, target) {
        let [ours, theirs] = [&reference, &target].map(|side| {
            let strays = side.stored().map(|it| it.sample(0).strays.clone());
            quoted_list(side.names().iter().chain(strays.iter().flatten()).take(5))
        });
        return Err(Error::input(format!(
            "the sides have no tensor name in common: the reference has {ours}, the target {theirs}; --mark_io_mapping pairs them"
        )));
    }
    let splits =
        [stacked_columns(reference, target, graph, whole), stacked_columns(target, reference, graph, whole)];
    for (side, split) in [reference, target].into_iter().zip(splits) {
        columns_mut(side).into_iter().for_each(|columns| columns.split(&split));
    }
    Ok(())
}

/// Two sides of bare values have no shapes to replay an operator with, so the graph only tells their outputs.
pub fn graph_to_walk<'a>(
    sides: [&mut Side; 2],
    graph: Option<&'a dyn Network>,
    tally: &mut Tally,
) -> Option<&'a dyn Network> {
    let ([Side::Stored(reference), Side::Stored(target)], Some(known)) = (sides, graph) else { return graph };
    if !reference.lacks_shapes() || !target.lacks_shapes() {
        return graph;
    }
    reference.outputs = Some(known.output_names().into_iter().map(Into::into).collect());
    tally.warn("neither side's files have shapes, so no operator is replayed; for that, name the model as the reference");
    None
}

fn columns_mut(side: &mut Side) -> Option<&mut Columns> {
    let Side::Stored(stored) = side else { return None };
    if let StoredData::Columns(columns) = &mut stored.content { Some(columns) } else { None }
}

fn share_names(reference: &Side, target: &Side) -> bool {
    let names: HashSet<_> = reference.names().into_iter().collect();
    target.names().iter().any(|name| names.contains(name))
}

/// ONNX's test data calls files `input_0` and `output_0`.
fn name_by_position(columns: &mut Columns, graph: &dyn Network) {
    let inputs: Vec<_> = graph.inputs().unwrap_or_default().into_iter().map(|input| input.name).collect();
    let outputs = graph.output_names();
    for column in &mut columns.0 {
        let position = |prefix| column.stem.strip_prefix(prefix)?.parse::<usize>().ok();
        let by_position = position("input_").and_then(|at| inputs.get(at).map(String::as_str));
        let by_position = by_position.or_else(|| outputs.get(position("output_")?).copied());
        if let Some(name) =
            by_position.filter(|_| graph.producer(&column.name).is_none() && !inputs.contains(&column.name))
        {
            column.name = name.into();
        }
        column.is_input = inputs.contains(&column.name);
    }
}

/// A file of one tensor is meant for the other side's only tensor, or only output, whatever they are called.
fn name_lone_tensor(side: &mut Side, other: &Side) {
    let outputs = match other {
        Side::Model(model) => Some(model.output_names()),
        Side::Stored(stored) => stored.outputs.clone(),
    };
    let is_lone = side.names().len() == 1;
    if let ([name], Side::Stored(stored)) = (&outputs.unwrap_or_else(|| other.names())[..], side)
        && stored.kind == Kind::TensorFile
        && is_lone
    {
        match &mut stored.content {
            StoredData::Columns(columns) => columns.0[0].name = name.clone(),
            StoredData::Samples(samples) => {
                samples.iter_mut().flat_map(|it| &mut it.items).for_each(|it| it.name = name.clone())
            }
        }
    }
}

/// Where one tree knows its tensors only by their files, a tree with a manifest must be read in the same way.
fn name_by_file_key(side: &mut Side) {
    let Side::Stored(stored) = side else { return };
    let (StoredData::Samples(samples), Some(outputs)) = (&mut stored.content, &mut stored.outputs) else {
        return;
    };
    let mut renamed = HashMap::new();
    for sample in samples {
        let mut repeats = HashMap::new();
        for item in &mut sample.items {
            let Some(node) = &item.node else { continue };
            let repeat =
                *repeats.entry(file_key(node, item.slot, 0)).and_modify(|count| *count += 1).or_default();
            let key = file_key(node, item.slot, repeat);
            renamed.insert(std::mem::replace(&mut item.name, key.clone()), key);
        }
        sample
            .whole_model
            .iter_mut()
            .for_each(|item| item.name = renamed.get(&item.name).unwrap_or(&item.name).clone());
    }
    outputs.iter_mut().for_each(|output| *output = renamed.get(output).unwrap_or(output).clone());
}

/// For each of a side's columns, whether its first axis counts samples. One bad sample in thousands hardly
/// moves the figures of a whole array, so feed files are taken for stacks unless something says otherwise.
fn stacked_columns(side: &Side, other: &Side, graph: Option<&dyn Network>, whole: bool) -> Vec<bool> {
    let Some((stored, own)) = side.stored().and_then(|it| Some((it, it.columns()?))) else {
        return Vec::new();
    };
    let specs: Vec<_> = graph.iter().flat_map(|it| [it.inputs(), it.outputs()]).flatten().flatten().collect();
    let other_sample = other.stored().filter(|it| it.columns().is_none()).map(|it| it.sample(0));
    let other_columns = other.stored().and_then(Stored::columns);
    let is_feed = stored.kind == Kind::FeedFile || other.stored().is_some_and(|it| it.kind == Kind::FeedFile);
    let by_default =
        !whole && is_feed && own.look_stacked() && other_columns.is_none_or(Columns::look_stacked);

    let twins = other_columns.map(Columns::by_name).unwrap_or_default();
    let items = other_sample.iter().flat_map(|sample| &sample.items);
    let items: HashMap<_, _> = items.rev().map(|item| (&item.name, item)).collect();
    let specs: HashMap<_, _> = specs.iter().rev().map(|spec| (&spec.name, spec)).collect();
    let is_stacked = |column: &Column| {
        let shape = column.only_array()?.shape();
        let in_tree = || Some(items.get(&column.name)?.value.stored(None).ok()??.shape().len());
        let in_graph = || Some(specs.get(&column.name)?.dims.as_ref()?.len());
        let twin = twins.get(column.name.as_str());
        // Beside a stack of one sample, an array with one axis fewer is that sample.
        let beside_a_stack_of_one = || {
            let theirs = twin?.only_array()?.shape();
            let mut orders = [(shape, theirs), (theirs, shape)].into_iter().filter(|_| is_feed);
            orders.find(|(long, short)| long.split_first() == Some((&1, short))).map(|(_, short)| short.len())
        };
        let sample_rank =
            in_tree().or_else(in_graph).or_else(|| twin?.settled_rank()).or_else(beside_a_stack_of_one);
        Some(sample_rank.map_or(by_default && (graph.is_none() || twin.is_some()), |sample_rank| {
            shape.len() == sample_rank + 1
        }))
    };
    own.0.iter().map(|column| is_stacked(column).unwrap_or(false)).collect()
}

/// Pairs the shapes of two sweeps by name, and other samples by position.
pub fn samples(reference: &Side, target: &Side, requests: Option<&Requests>, tally: &mut Tally) -> Vec<Pair> {
    let names = |stored: &Stored| match &stored.content {
        StoredData::Samples(samples) => samples.iter().map(|sample| sample.name.clone()).collect(),
        StoredData::Columns(columns) => numbered(columns.sample_count()),
    };
    let from_flags = requests.map(|it| numbered(it.count().unwrap_or(1) as usize));
    let found: Option<Vec<Option<String>>> = target.stored().map(names);
    let expected = reference.stored().map(names).or(from_flags.clone()).or(found.clone()).unwrap_or_default();
    let found = found.or(from_flags).unwrap_or(expected.clone());

    let is_sweep =
        |names: &[Option<String>]| names.iter().flatten().any(|name| name.parse::<usize>().is_err());
    let by_name: Option<HashMap<_, _>> =
        (is_sweep(&expected) && is_sweep(&found)).then(|| found.iter().zip(0..).collect());
    // The feed's own names say more than numbers, but do not decide the pairs.
    let named = requests.and_then(Requests::samples).filter(|_| !is_sweep(&expected) && !is_sweep(&found));
    let mut pairs = Vec::new();
    for (index, name) in expected.iter().enumerate() {
        match by_name
            .as_ref()
            .map_or((index < found.len()).then_some(index), |known| known.get(name).copied())
        {
            Some(target) => {
                let name = name.clone().or(found[target].clone());
                let name = name.map(|number| named.map_or(number, |it| it.title(index as u64)));
                pairs.push(Pair { name, reference: index, target })
            }
            None => tally.coverage.missing_samples.push(name.clone().unwrap_or_else(|| index.to_string())),
        }
    }
    for name in target.stored().iter().flat_map(|it| &it.lost_samples) {
        if !tally.coverage.missing_samples.contains(name) {
            tally.coverage.missing_samples.push(name.clone());
        }
    }
    if let Some(lost) = reference.stored().map(|it| &it.lost_samples).filter(|it| !it.is_empty()) {
        tally.warn(format!("the reference's manifest lists samples that are gone: {}", quoted_list(lost)));
    }
    if found.len() > pairs.len() {
        tally.warn(format!(
            "the target has {} that the reference lacks",
            plural(found.len() - pairs.len(), "sample")
        ));
    }
    tally.coverage.samples = pairs.len();
    pairs
}

fn numbered(count: usize) -> Vec<Option<String>> {
    (0..count).map(|index| (count > 1).then(|| index.to_string())).collect()
}
