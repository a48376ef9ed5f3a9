//! One name for a tensor that the sides call differently: `--mark_io_mapping`, `x` beside `x:0`, and file names.

use std::collections::{HashMap, HashSet};

use accelrig_core::inputs::other_spelling;
use accelrig_core::names::nearest;
use accelrig_feeds::{Error, Result};
use accelrig_graph::{Network, TfGraph};

use super::aliases::Aliases;
use super::side::{Kind, StoredData, file_key};
use super::{Side, respelling};

/// The tensors of a graph or a side, inputs included.
#[derive(Default)]
pub struct Names {
    all: Vec<String>,
    known: HashSet<String>,
    /// By the `<node>.<slot>` of a dump file's name, which is all that another tool's dump tells.
    by_file: HashMap<String, String>,
}

impl Names {
    pub fn of_graph(graph: &dyn Network) -> Self {
        let mut names = Self::default();
        graph.inputs().unwrap_or_default().iter().for_each(|input| names.add(&input.name));
        graph.nodes().iter().flat_map(|node| node.outputs()).for_each(|name| names.add(name));
        names
    }

    fn of(side: &Side) -> Self {
        let stored = match side {
            Side::Model(model) => return Self::of_graph(&*model.graph),
            Side::Stored(stored) => stored,
        };
        let mut names = Self::default();
        let first = [stored.sample(0).into_owned()];
        let samples = if let StoredData::Samples(samples) = &stored.content { &samples[..] } else { &first };
        for item in samples.iter().flat_map(|sample| &sample.items) {
            names.add(&item.name);
            if let Some(node) = &item.node {
                names.by_file.entry(file_key(node, item.slot, 0)).or_insert_with(|| item.name.clone());
            }
        }
        names
    }

    fn add(&mut self, name: &str) {
        if !name.is_empty() && self.known.insert(name.into()) {
            self.all.push(name.into());
        }
    }

    fn spelt(&self, name: &str) -> Option<&String> {
        self.known.get(name).or_else(|| self.known.get(&other_spelling(name)))
    }

    fn in_file(&self, name: &str) -> Option<&String> {
        let name = TfGraph::tensor_name(name);
        let (node, slot) = name.rsplit_once(':')?;
        self.by_file.get(&file_key(node, slot.parse().ok()?, 0))
    }

    fn find(&self, name: &str) -> Option<&String> {
        self.spelt(name).or_else(|| self.in_file(name))
    }

    /// `side` is "reference" or "target".
    pub fn require(&self, name: &str, side: &str) -> Result<&String> {
        self.find(name).ok_or_else(|| {
            Error::input(format!(
                "the {side} has no tensor '{name}'; the nearest are {}",
                nearest(name, &self.all)
            ))
        })
    }
}

pub struct Naming {
    /// The shared names of the pairs that the user gave.
    pub mapped: Vec<String>,
    /// Names the files that could not be paired without a guess.
    pub warning: Option<String>,
}

/// Renames both sides' tensors to those of `graph`, or with none to the reference's. `mapping` holds
/// `SRC=DST` pairs.
pub fn unify(
    reference: &mut Side,
    target: &mut Side,
    graph: Option<&dyn Network>,
    graph_is_targets: bool,
    mapping: &[String],
) -> Result<Naming> {
    let shared = graph.map_or_else(|| Names::of(reference), Names::of_graph);
    let sides = [Names::of(reference), Names::of(target)];
    let (src, dst) = if graph_is_targets { (&sides[0], &shared) } else { (&shared, &sides[1]) };
    let mut aliases = [Aliases::default(), Aliases::default()];
    let (renamed, mut mapped) = (&mut aliases[usize::from(!graph_is_targets)], Vec::new());
    for pair in mapping {
        let (src, dst) = resolve(pair, src, dst).map_err(|error| error.context("--mark_io_mapping"))?;
        let (own, name) = if graph_is_targets { (src, dst) } else { (dst, src) };
        if renamed.shared.contains_key(own) || renamed.own.contains_key(name) {
            return Err(Error::input(format!(
                "--mark_io_mapping: '{pair}' names a tensor that is mapped already"
            )));
        }
        renamed.insert(own, name);
        mapped.push(name.clone());
    }
    renamed.mapped = mapped.clone();
    let inputs = graph.and_then(|graph| graph.inputs().ok()).unwrap_or_default();
    let inputs: HashSet<_> = inputs.iter().map(|input| input.name.as_str()).collect();
    let (either_way, mut doubts) = (graph.is_none() && has_file_names(reference), Vec::new());
    for ((side, names), mut aliases) in [reference, target].into_iter().zip(&sides).zip(aliases) {
        complete(&mut aliases, names, &shared);
        let mut respelt = HashSet::new();
        if has_file_names(side) || either_way {
            let found = respelt_names(&aliases, names, &shared, either_way);
            for (own, name) in found.pairs {
                aliases.insert(own, name);
                respelt.insert(name.clone());
            }
            doubts.extend(found.doubts);
        }
        rename(side, aliases, &inputs);
        if let (Side::Stored(stored), Some(graph)) = (side, graph) {
            stored.recognise_layers(graph, &respelt)?;
        }
    }
    doubts.dedup();
    let warning = doubts.first().map(|first| {
        let others = if doubts.len() > 1 {
            format!(", and {} more likewise", doubts.len() - 1)
        } else {
            String::new()
        };
        format!("ambiguous names are not paired: {first}{others}; --mark_io_mapping pairs them")
    });
    Ok(Naming { mapped, warning })
}

/// Models and our own trees have true names.
fn has_file_names(side: &Side) -> bool {
    side.stored().is_some_and(|stored| !matches!(stored.kind, Kind::Tree | Kind::NpuDump))
}

/// Among the names that are still unpaired on both sides.
fn respelt_names<'a>(
    aliases: &Aliases,
    names: &'a Names,
    shared: &'a Names,
    either_way: bool,
) -> respelling::Matches<'a> {
    let files =
        names.all.iter().filter(|own| !shared.known.contains(*own) && !aliases.shared.contains_key(*own));
    let tensors =
        shared.all.iter().filter(|name| !names.known.contains(*name) && !aliases.own.contains_key(*name));
    respelling::matches(&Vec::from_iter(files), &Vec::from_iter(tensors), either_way)
}

/// Either half may hold `=` too, so the names decide where a pair splits.
fn resolve<'a>(pair: &str, src: &'a Names, dst: &'a Names) -> Result<(&'a String, &'a String)> {
    let mut splits = pair.match_indices('=').map(|(at, _)| (&pair[..at], &pair[at + 1..]));
    let known = splits.clone().find(|(ours, theirs)| src.find(ours).is_some() && dst.find(theirs).is_some());
    let (ours, theirs) =
        known.or_else(|| splits.next()).ok_or_else(|| Error::input(format!("'{pair}' is not SRC=DST")))?;
    Ok((src.require(ours, "reference")?, dst.require(theirs, "target")?))
}

/// Adds what needs no flag, and moves aside any tensor whose name a mapped one has taken.
fn complete(aliases: &mut Aliases, names: &Names, shared: &Names) {
    for name in &shared.all {
        if aliases.own.contains_key(name) {
            if names.known.contains(name) && !aliases.shared.contains_key(name) {
                aliases.insert(name, &format!("{name} (not mapped)"));
            }
        } else if let Some(own) =
            names.spelt(name).or_else(|| names.in_file(name).filter(|_| name.contains(':')))
            && !shared.known.contains(own)
            && !aliases.shared.contains_key(own)
        {
            aliases.insert(own, name);
        }
    }
}

fn rename(side: &mut Side, aliases: Aliases, inputs: &HashSet<&str>) {
    let stored = match side {
        Side::Model(model) => return model.aliases = aliases,
        Side::Stored(stored) => stored,
    };
    let apply = |name: &mut String| aliases.shared.get(name).map(|shared| *name = shared.clone()).is_some();
    for output in stored.outputs.iter_mut().flatten() {
        apply(output);
    }
    match &mut stored.content {
        StoredData::Columns(columns) => {
            for column in &mut columns.0 {
                apply(&mut column.name);
            }
        }
        StoredData::Samples(samples) => {
            for item in samples.iter_mut().flat_map(|it| it.items.iter_mut().chain(&mut it.whole_model)) {
                apply(&mut item.name);
                item.is_input |= inputs.contains(item.name.as_str());
            }
        }
    }
}
