//! The end of a sample: judges the outputs, and sets the model as it ships beside the one with every tensor exposed.

use accelrig_core::layers::{Executor, Named};
use accelrig_core::metrics::distance;
use accelrig_core::names::quoted_list;
use accelrig_core::noise::usual_error;
use accelrig_core::units::plural;
use accelrig_feeds::{DType, Result, Tensor};
use accelrig_ffi::Site;

use super::Setup;
use crate::compare::culprit::Replay;
use crate::compare::fusion::{Group, Search, changed_by_exposing};
use crate::compare::outputs::Output;
use crate::compare::{Culprit, CulpritKind, LiveModel, Row, Status, Tally};

/// How many times larger an error must be in one form of the model than in the other, to be that form's doing.
const CLEARLY: f64 = 2.5;

#[derive(Default)]
pub struct Ending {
    pub rows: Vec<Row>,
    pub outputs: Vec<Shipped>,
    /// Each with its node.
    pub culprits: Vec<(usize, Culprit)>,
    /// With the random draws that the reference was given.
    pub reference_inputs: Named,
    /// The target's inner tensors that a fusion could hide.
    pub exposed: Vec<String>,
}

pub struct Shipped {
    /// Of its row.
    pub place: usize,
    pub exposed: Output,
    pub site: Option<Site>,
    /// Of the untouched model, which is what its users get.
    pub whole: Option<(Output, Option<Site>)>,
}

fn error(output: &Output) -> f64 {
    distance(&output.sides[0], &output.sides[1])
}

impl Ending {
    pub fn conclude(mut self, setup: &Setup, tally: &mut Tally) -> Result<()> {
        self.judge_outputs(setup, tally);
        self.pardon_exposure(setup, tally);
        self.find_fusion(setup, tally)?;
        let mut outputs = std::mem::take(&mut self.outputs).into_iter().peekable();
        for (place, row) in self.rows.into_iter().enumerate() {
            let Some(Shipped { exposed, site, whole, .. }) = outputs.next_if(|it| it.place == place) else {
                tally.add_tensor(row);
                continue;
            };
            let (shipped, shipped_site) =
                whole.as_ref().map_or((&exposed, site), |(whole, site)| (whole, *site));
            let shipped_row = shipped.row.clone().computed_at(shipped_site);
            tally.score(&exposed.name, [&shipped.sides[0], &shipped.sides[1]])?;
            tally.outputs.add(&exposed.name, &shipped_row);
            let change = tally
                .target_precision
                .and_then(|it| changed_by_exposing(&exposed.name, &exposed.sides[1], &shipped.sides[1], it));
            let is_news = change.is_some() || (shipped_row.status == Status::Fail && exposed.row.status != Status::Fail)
                // The CPU took the last step, but the device's work shows in the result.
                || (site.is_some() && shipped_site.is_none());
            change.into_iter().for_each(|warning| tally.warn(warning));
            tally.add_tensor(exposed.row.computed_at(site));
            is_news.then(|| tally.add_tensor(shipped_row));
        }
        self.culprits.into_iter().for_each(|(_, culprit)| tally.add_culprit(culprit));
        Ok(())
    }

    fn judge_outputs(&mut self, setup: &Setup, tally: &mut Tally) {
        let mut open = Vec::new();
        for Shipped { exposed, whole, .. } in &mut self.outputs {
            if let Some((whole, _)) = whole {
                // A culprit accounts only for the error that the exposed model has too.
                whole.follows_culprit &= CLEARLY * error(whole) > error(exposed);
                if whole.sides[1] == exposed.sides[1] && exposed.row.status == Status::Inherited {
                    (whole.row.status, whole.row.reason) = (Status::Inherited, exposed.row.reason.clone());
                }
            }
            let both = [Some(exposed), whole.as_mut().map(|it| &mut it.0)].into_iter().flatten();
            open.extend(both.filter(|it| matches!(it.row.status, Status::Pass | Status::Fail)));
        }
        let quantiser = |name: &str, _: &Tensor| setup.replayer.as_ref()?.quantisation.known_format(name);
        setup.judge().judge(setup.graph, &mut open, &self.reference_inputs, &quantiser, tally);
    }

    /// A fault that spoils the outputs only while every tensor is exposed harms no user.
    fn pardon_exposure(&mut self, setup: &Setup, tally: &mut Tally) {
        let is_healed = |it: &Shipped| {
            it.whole.as_ref().is_some_and(|(whole, _)| {
                whole.row.status == Status::Pass && CLEARLY * error(whole) < error(&it.exposed)
            })
        };
        let failed = Vec::from_iter(self.outputs.iter().filter(|it| it.exposed.row.status == Status::Fail));
        if failed.is_empty() || !failed.iter().all(|it| is_healed(it)) {
            return;
        }
        let upstream = setup
            .graph
            .nodes_between(&Vec::from_iter(failed.iter().map(|it| it.exposed.name.clone())), &|_| false);
        // A wrong weight or quantiser is in the model, however that is run, and so is a float16 tensor that overflows.
        let is_half = |name: &String| {
            self.rows.iter().any(|row| row.name == *name && row.dtypes[1] == Some(DType::F16.to_string()))
        };
        let is_of_kernel = |it: &Culprit| match it.kind {
            CulpritKind::Overflow => it.op != "Cast" && !it.tensor.iter().any(is_half),
            // A dump's files may be of different runs.
            kind => kind == CulpritKind::Operator && setup.target.is_some(),
        };
        if !self.culprits.iter().all(|it| !upstream.contains(&it.0) || is_of_kernel(&it.1)) {
            return;
        }
        for (_, Culprit { node, op, reason, .. }) in
            self.culprits.extract_if(.., |it| upstream.contains(&it.0))
        {
            tally.warn(format!("'{node}' ({op}) is wrong only while its tensors are exposed, and the untouched model is right: {reason}"));
        }
        let exposed = self.outputs.iter_mut().map(|it| &mut it.exposed.row);
        let is_upstream =
            |row: &Row| setup.graph.producer(&row.name).is_some_and(|it| upstream.contains(&it));
        for row in
            self.rows.iter_mut().chain(exposed).filter(|row| row.status == Status::Fail && is_upstream(row))
        {
            (row.status, row.reason) =
                (Status::Unchecked, Some("wrong only while every tensor is exposed".into()));
        }
    }

    /// Once in a comparison, for an output that is much further off untouched than exposed, and than predicted.
    fn find_fusion(&mut self, setup: &Setup, tally: &mut Tally) -> Result<()> {
        let is_suspect = |(exposed, whole): &(&Output, &Output)| {
            let usual = usual_error(tally.target_precision.unwrap_or(accelrig_ffi::Precision::F32));
            let expected = whole.row.expected_rel_l2.map_or(f64::INFINITY, |it| usual.max(CLEARLY * it));
            error(whole) > CLEARLY * error(exposed)
                && (whole.row.status == Status::Fail || error(whole) > expected)
        };
        let pairs = self
            .outputs
            .iter()
            .filter_map(|it| Some((&it.exposed, &it.whole.as_ref()?.0)))
            .filter(is_suspect);
        let Some((exposed, whole)) = pairs.max_by_key(|it| it.1.row.status) else { return Ok(()) };
        let fails = whole.row.status == Status::Fail;
        if tally.searched_for_fusion >= Some(fails) {
            return Ok(());
        }
        tally.searched_for_fusion = Some(fails);
        let Some(model) = setup.target.filter(|it| it.graph.as_onnx().is_some()) else {
            tally.warn("to find the fusion, compare the two ONNX models on the device itself");
            return Ok(());
        };
        let tensors =
            Vec::from_iter(self.exposed.iter().filter_map(|it| model.aliases.own(it)).map(String::from));
        let search = Search {
            graph: &*model.graph,
            executor: &model.executor,
            compilations: 0,
            inputs: model.own_inputs(&self.reference_inputs, tally.layouts_differ)?,
            tensors: &tensors,
            output: model.aliases.own(&whole.name).unwrap_or(&whole.name),
            expected: &whole.sides[0],
            context: &setup.settings.context,
        };
        setup
            .settings
            .context
            .note("looking for the fusion that changes the output, in about a dozen compilations");
        let group = search.locate(error(whole), error(exposed)).or_else(|cause| {
            setup
                .settings
                .context
                .check_cancelled()
                .map(|()| tally.warn(format!("the search for the fusion failed: {cause}")))
                .map(|()| None)
        })?;
        // An error that is spread over all fusions is none's in particular.
        let Some(group) = group.filter(|it| it.error_without < error(whole) * if fails { 0.8 } else { 0.5 })
        else {
            return Ok(());
        };
        let (last, culprit) = describe(&group, model, whole, setup)?;
        match fails {
            true => self.culprits.push((last, culprit)),
            false => tally.warn(format!(
                "the main source of error is {}; it is made of {}",
                culprit.reason,
                quoted_list(&culprit.nodes)
            )),
        }
        Ok(())
    }
}

fn describe(group: &Group, model: &LiveModel, whole: &Output, setup: &Setup) -> Result<(usize, Culprit)> {
    let (graph, last) = (&*model.graph, group.nodes[group.nodes.len() - 1]);
    let undone = if group.alike > 1 { format!("the {} such groups", group.alike) } else { "it".into() };
    let mut culprit = Culprit {
        node: graph.nodes()[last].name().into(),
        op: graph.nodes()[last].op().into(),
        kind: CulpritKind::Fusion,
        local_error: f64::NAN,
        reason: format!(
            "the fused {}: undoing {undone} takes output '{}' from {:.2e} to {:.2e} (found in {})",
            group.title(graph),
            whole.name,
            error(whole),
            group.error_without,
            plural(group.compilations, "compilation")
        ),
        nodes: group.nodes.iter().map(|&it| graph.nodes()[it].name().into()).collect(),
        tensor: graph.nodes()[last].outputs().first().cloned(),
        sample: whole.row.sample.clone(),
        ..Culprit::default()
    };
    let Some(sample) = &group.sample else { return Ok((last, culprit)) };
    let expected = Executor::plain(graph).run(
        graph,
        &sample.nodes,
        &sample.inputs,
        std::slice::from_ref(&sample.result.0),
    )?;
    culprit.local_error = distance(&expected[0].1, &sample.result.1);
    let replay =
        Replay { inputs: sample.inputs.clone(), expected, actual: vec![(0, sample.result.1.clone())] };
    if let Some(folder) = setup.settings.repro.as_ref().filter(|_| whole.row.status == Status::Fail) {
        culprit.repro = Some(replay.write_repro(graph, last, &sample.nodes, folder)?.display().to_string());
        culprit.reproduces = replay.reproduces(graph, &sample.nodes, &model.executor);
    }
    Ok((last, culprit))
}
