//! Compares two models on their outputs and a few marked tensors. Each runs whole, so nothing is replayed.

use accelrig_core::inputs::Requests;
use accelrig_feeds::Result;

use super::naming::Names;
use super::outputs::{Output, OutputJudge};
use super::pairing::Pair;
use super::{LiveModel, Marks, Row, Settings, Side, Status, Tally};
use accelrig_core::layers::Named;

/// What to compare beside the outputs, or `None` for every layer. `mapped` may hold inputs too.
pub fn tensors(
    marks: &Marks,
    mut mapped: Vec<String>,
    reference: &Side,
    target: &Side,
) -> Result<Option<Vec<String>>> {
    let (Side::Model(reference), Side::Model(target)) = (reference, target) else { return Ok(None) };
    mapped.retain(|name| reference.graph.producer(name).is_some());
    let outputs = reference.graph.output_names();
    Ok(match marks {
        Marks::All => None,
        Marks::Outputs => mapped.iter().all(|name| outputs.contains(&name.as_str())).then_some(mapped),
        Marks::Listed(lists) => {
            mapped
                .extend(resolve(lists, reference, target).map_err(|error| error.context("--mark_outputs"))?);
            Some(mapped)
        }
    })
}

/// The shared names of the listed tensors. Both models must have each.
fn resolve(lists: &[String], reference: &LiveModel, target: &LiveModel) -> Result<Vec<String>> {
    let [ours, theirs] = [reference, target].map(|model| Names::of_graph(&*model.graph));
    let mut marked = Vec::new();
    for list in lists {
        let is_one_name = reference.graph.producer(list).is_some();
        let names = list.split(|c| c == ',' && !is_one_name).map(str::trim).filter(|name| !name.is_empty());
        for name in names {
            let name = ours.require(name, "reference")?;
            theirs.require(target.aliases.own(name).unwrap_or(name), "target")?;
            marked.push(name.clone());
        }
    }
    Ok(marked)
}

pub fn run(
    sides: [&Side; 2],
    [reference, target]: [&LiveModel; 2],
    marked: &[String],
    mut requests: Requests,
    pairs: Vec<Pair>,
    settings: &Settings,
    tally: &mut Tally,
) -> Result<()> {
    let (graph, outputs) = (&reference.graph, reference.graph.output_names());
    let mut judge = None;
    for pair in pairs {
        settings.context.check_cancelled()?;
        let inputs = requests.named_sample(pair.reference as u64)?;
        let results = |model: &LiveModel| {
            let blame =
                |error: accelrig_feeds::Error| requests.guesses().blame(error.context(model.path.display()));
            results(model, &inputs, marked, tally.layouts_differ).map_err(blame)
        };
        let (expected, mut found) = (results(reference)?, results(target)?);
        let (mut pending, mut inner) = (Vec::new(), Vec::new());
        for (name, ours) in expected {
            let node = graph.producer(&name).map(|node| &graph.nodes()[node]);
            let row = Row {
                node: node.map(|node| node.name().into()),
                op: node.map(|node| node.op().into()),
                slot: node.and_then(|node| node.outputs().iter().position(|it| *it == name)).unwrap_or(0),
                is_output: outputs.contains(&name.as_str()),
                sample: pair.name.clone(),
                name,
                ..Row::default()
            };
            let Some((_, theirs)) = found.extract_if(.., |(name, _)| *name == row.name).next() else {
                tally.add_missing(row, "target");
                continue;
            };
            let theirs = tally.laid_out_like(&ours, theirs)?;
            let mut row = row.judged_in_memory(&ours, &theirs, settings)?;
            let upstream = graph.nodes_between(std::slice::from_ref(&row.name), &|_| false);
            if row.metrics.is_some() && upstream.iter().any(|&node| graph.nodes()[node].is_random()) {
                (row.status, row.reason) = (Status::Unchecked, Some("follows a random operator".into()));
            }
            tally.save(&row, target.aliases.own(&row.name), [&ours, &theirs])?;
            let site = target.aliases.own(&row.name).and_then(|name| match row.is_output {
                true => target.executor.site_of_output(name),
                false => target.executor.site_off_device(name),
            });
            if row.is_output && row.status != Status::Unchecked {
                pending.push((
                    Output { name: row.name.clone(), row, sides: [ours, theirs], follows_culprit: false },
                    site,
                ));
            } else {
                inner.push(row.computed_at(site));
            }
        }
        let judge = judge.get_or_insert_with(|| OutputJudge::new(&**graph, sides, tally));
        let own = reference.own_inputs(&inputs, tally.layouts_differ)?;
        judge.judge(
            &**graph,
            &mut Vec::from_iter(pending.iter_mut().map(|it| &mut it.0)),
            &own,
            &|_, _| None,
            tally,
        );
        for (Output { row, name, sides: [ours, theirs], .. }, site) in pending {
            tally.score(&name, [&ours, &theirs])?;
            tally.add(row.computed_at(site));
        }
        inner.into_iter().for_each(|row| tally.add(row));
        found.iter().for_each(|(name, _)| tally.rows.add_unmatched(name));
    }
    target.executor.info().iter().flat_map(|info| &info.warnings).for_each(|warning| tally.warn(warning));
    Ok(())
}

/// The outputs of the untouched model, then those of `wanted` that it computes on the way, by shared name.
fn results(model: &LiveModel, offered: &Named, wanted: &[String], layouts_differ: bool) -> Result<Named> {
    let inputs = model.own_inputs(offered, layouts_differ)?;
    let mut results = model.executor.run_whole(&model.runnable, &inputs)?;
    let mut inner = Vec::<String>::new();
    for name in wanted.iter().filter_map(|name| model.aliases.own(name)) {
        let is_known = results.iter().map(|(name, _)| name).chain(&inner).any(|known| known == name);
        if !is_known && model.graph.producer(name).is_some() {
            inner.push(name.into());
        }
    }
    let nodes = model.graph.nodes_between(&inner, &|_| false);
    results.extend(model.executor.run(&*model.graph, &nodes, &inputs, &inner)?);
    Ok(results.into_iter().map(|(name, tensor)| (model.aliases.shared(&name).into(), tensor)).collect())
}
