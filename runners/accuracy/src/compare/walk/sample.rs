//! The walk through one sample.

use std::collections::HashMap;
use std::sync::Arc;

use accelrig_feeds::{Result, Tensor};
use accelrig_ffi::Site;

use super::Setup;
use super::excuses::{excuse_narrowing, excuse_upstream};
use super::stream::Stream;
use crate::compare::culprit::{Finding, Forks, Observed, Outcome, Replayer, changed_by_exposing};
use crate::compare::side::Sample;
use crate::compare::{Row, Status, Tally, flat};
use crate::layers::{Live, Named};

/// What has happened on the way to a tensor.
#[derive(Clone, Copy, Default)]
struct History {
    /// A failed tensor or a culprit.
    fault: bool,
    random: bool,
}

pub struct Walk<'a, 'b> {
    setup: &'a Setup<'a>,
    sample: Option<String>,
    tally: &'a mut Tally<'b>,
    /// The target's tensors, in the graph's types.
    live: Live<'a>,
    forks: Forks,
    histories: HashMap<String, History>,
    /// For each tensor that was compared, whether the sides differ at all.
    differs: HashMap<String, bool>,
}

impl<'a, 'b> Walk<'a, 'b> {
    pub fn new(
        setup: &'a Setup<'a>,
        sample: Option<String>,
        inputs: &Named,
        tally: &'a mut Tally<'b>,
    ) -> Self {
        let (live, histories) = (Live::new(setup.graph, inputs), HashMap::new());
        let differs = inputs.iter().map(|(name, _)| (name.clone(), false)).collect();
        Self { setup, sample, tally, live, forks: Forks::default(), histories, differs }
    }

    /// Only inputs that differ get a row: they make every other difference meaningless.
    pub fn compare_inputs(&mut self, [ours, theirs]: &[Named; 2], stored: Option<&Sample>) -> Result<()> {
        for ((name, ours), (_, theirs)) in ours.iter().zip(theirs).filter(|(a, b)| a.1 != b.1) {
            let item = stored.and_then(|sample| sample.items.iter().find(|item| item.name == *name));
            let theirs = item.map_or(Ok(Tensor::clone(theirs)), |it| {
                it.value.shaped(Tensor::clone(theirs), ours.shape())
            })?;
            let row =
                Row { name: name.clone(), sample: self.sample.clone(), is_input: true, ..Row::default() };
            let row = row.judged_in_memory(ours, &theirs, self.setup.settings)?;
            if row.status == Status::Fail {
                self.tally.warn(format!("the sides ran on different values of input '{name}'"));
                self.histories.insert(name.clone(), History { fault: true, random: false });
            }
            self.differs.insert(name.clone(), true);
            self.live.replace(name, Arc::new(theirs));
            self.tally.add(row);
        }
        Ok(())
    }

    pub fn compare_nodes(&mut self, streams: &mut [Stream; 2]) -> Result<()> {
        (0..self.setup.graph.nodes().len()).try_for_each(|node| self.compare_node(node, streams))
    }

    fn compare_node(&mut self, index: usize, streams: &mut [Stream; 2]) -> Result<()> {
        let Setup { graph, settings, replayer, .. } = self.setup;
        settings.context.check_cancelled()?;
        let (node, mut history) = (&graph.nodes()[index], self.history_before(index));
        let outputs = (0..node.outputs().len()).map(|slot| self.take_output(index, slot, streams));
        let (expected, observed): (Vec<_>, Vec<_>) = outputs.collect::<Result<_>>()?;

        let rows = || self.measure(index, &expected, &observed);
        let examine =
            |replayer: &Replayer| replayer.examine(index, &self.live, &self.forks, &observed, history.fault);
        let replay = || replayer.as_ref().map(examine).transpose();
        let is_large = observed.iter().flatten().any(|output| output.tensor.len() > 1 << 16);
        let (outcome, rows) = if is_large { rayon::join(replay, rows) } else { (replay(), rows()) };
        let (outcome, rows) = (outcome?, rows?);

        let inherits =
            !history.fault && outcome.as_ref().is_some_and(|outcome| self.has_noise_to_inherit(outcome));
        history.fault |=
            outcome.as_ref().is_some_and(|outcome| matches!(outcome.finding, Finding::Culprit(_)));
        for (slot, row) in rows.into_iter().enumerate() {
            let (Some(mut row), Some(ours), Some(theirs)) = (row, &expected[slot], &observed[slot]) else {
                self.note_missing(index, slot, expected[slot].is_some(), observed[slot].is_some());
                continue;
            };
            if let Some(local) = outcome.as_ref().and_then(|outcome| outcome.local_errors[slot].as_ref()) {
                [row.local_error, row.local_peak, row.local_channel] =
                    [local.rel_l2, local.peak, local.channel_l2].map(Some);
            }
            excuse_narrowing(&mut row, [ours, &theirs.tensor], self.tally.target_precision, self.setup)?;
            excuse_upstream(&mut row, history.random, node.is_random(), inherits);
            history.fault |= row.status == Status::Fail;
            self.add_rows(index, row, [ours, &theirs.tensor], &streams[1], history.random)?;
        }
        if history.fault || history.random {
            self.histories.extend(node.outputs().iter().map(|name| (name.clone(), history)));
        }
        if let Some(outcome) = outcome {
            self.record(index, &outcome)?;
            self.advance(index, outcome.kept, &expected);
        }
        Ok(())
    }

    fn history_before(&self, index: usize) -> History {
        let node = &self.setup.graph.nodes()[index];
        let upstream = node.reads().iter().filter_map(|name| self.histories.get(name));
        let start = History { fault: false, random: node.is_random() };
        upstream
            .fold(start, |all, one| History { fault: all.fault | one.fault, random: all.random | one.random })
    }

    /// One output of a node from each side, in one layout.
    fn take_output<'s>(
        &mut self,
        index: usize,
        slot: usize,
        [reference, target]: &mut [Stream<'s>; 2],
    ) -> Result<(Option<Arc<Tensor>>, Option<Observed<'s>>)> {
        let Setup { graph, settings, replayer, .. } = self.setup;
        let name = &graph.nodes()[index].outputs()[slot];
        let value = target.value(name);
        let (mut ours, mut theirs) = if reference.value(name).is_some_and(|stored| stored.borrows_shape()) {
            let theirs = target.take(name, None)?;
            (reference.take(name, theirs.as_deref())?, theirs)
        } else {
            let ours = reference.take(name, None)?;
            (ours.clone(), target.take(name, ours.as_deref())?)
        };
        if let Some((ours, theirs)) = ours.as_mut().zip(theirs.as_mut()) {
            // The replay needs the layout of the graph that is walked.
            match settings.graph_is_targets {
                true => *ours = self.tally.laid_out_like(theirs, ours.clone())?,
                false => *theirs = self.tally.laid_out_like(ours, theirs.clone())?,
            }
            self.tally.save(&self.row(index, slot), target.own_name(name), [ours, theirs])?;
        }
        let consumed = |tensor| {
            replayer.as_ref().map_or(Arc::clone(&tensor), |replayer| replayer.as_consumed(name, tensor))
        };
        let observed = theirs.map(consumed).map(|tensor| Observed { tensor, value, reference: ours.clone() });
        Ok((ours, observed))
    }

    /// A row for each output that both sides have, judged by the rule alone.
    fn measure(
        &self,
        index: usize,
        expected: &[Option<Arc<Tensor>>],
        observed: &[Option<Observed>],
    ) -> Result<Vec<Option<Row>>> {
        let row = |slot: usize| {
            let (ours, theirs) = expected[slot].as_ref().zip(observed[slot].as_ref())?;
            let row =
                Row { target_op: theirs.value.and_then(|stored| stored.npu_op()), ..self.row(index, slot) };
            Some(row.judged_in_memory(ours, &theirs.tensor, self.setup.settings))
        };
        (0..expected.len()).map(|slot| row(slot).transpose()).collect()
    }

    /// Adds an output's row, and that of the untouched model where it tells something more.
    fn add_rows(
        &mut self,
        index: usize,
        row: Row,
        [ours, theirs]: [&Tensor; 2],
        target: &Stream,
        is_random: bool,
    ) -> Result<()> {
        self.differs.insert(
            row.name.clone(),
            row.metrics.as_ref().is_none_or(|metrics| metrics.worst_index.is_some()),
        );
        let sites = [target.site_off_device(&row.name), target.whole_model_site(&row.name)];
        let mut whole = None;
        if let Some(untouched) = target.whole_model(&row.name)?.filter(|_| !is_random) {
            let untouched = self.tally.laid_out_like(ours, untouched)?;
            whole = self.whole_model_row(&row, ours, theirs, &untouched, sites)?;
        }
        self.tally.coverage.off_device.extend(sites[0].map(|_| index));
        self.tally.add(row.computed_at(sites[0]));
        whole.into_iter().for_each(|row| self.tally.add(row));
        Ok(())
    }

    /// Keeps the target's outputs for later replays, in the reference's types.
    fn advance(&mut self, index: usize, kept: Vec<Option<Arc<Tensor>>>, expected: &[Option<Arc<Tensor>>]) {
        let typed = |(kept, expected): (Option<Arc<Tensor>>, &Option<Arc<Tensor>>)| match (kept, expected) {
            (Some(kept), Some(ours)) if kept.dtype() != ours.dtype() => {
                kept.cast(ours.dtype()).ok().map(Arc::new)
            }
            (kept, _) => kept,
        };
        self.live.advance(index, &Vec::from_iter(kept.into_iter().zip(expected).map(typed)));
        self.forks.note(self.setup.graph, index, &self.live);
    }

    /// A clean replay is not enough: where the reference lacks the operands, nothing says that they were near.
    fn has_noise_to_inherit(&self, outcome: &Outcome) -> bool {
        let operands = outcome.replay.iter().flat_map(|replay| &replay.inputs);
        let differs: Option<Vec<_>> = operands.map(|(name, _)| self.differs.get(name).copied()).collect();
        let rounds_itself = outcome.local_errors.iter().flatten().any(|it| it.integer_differences > 0);
        matches!(outcome.finding, Finding::Clean)
            && differs.is_some_and(|it| rounds_itself || it.contains(&true))
    }

    /// Outputs that are initializers, which no node makes.
    pub fn compare_constant_outputs(&mut self, [reference, target]: &mut [Stream; 2]) -> Result<()> {
        let Setup { graph, settings, .. } = self.setup;
        for name in
            graph.output_names().into_iter().filter(|it| graph.is_weight(it) && graph.producer(it).is_none())
        {
            let (ours, site) = (reference.take_constant(name, None)?, target.site_off_device(name));
            let site = site.or(target.whole_model_site(name));
            match (&ours, target.take_constant(name, ours.as_deref())?) {
                (Some(ours), Some(theirs)) => {
                    let row = Row {
                        name: name.into(),
                        is_output: true,
                        sample: self.sample.clone(),
                        ..Row::default()
                    };
                    self.tally.add(row.judged_in_memory(ours, &theirs, settings)?.computed_at(site));
                }
                _ => self.tally.rows.add_unmatched(name),
            }
        }
        Ok(())
    }

    /// Stored tensors that the graph does not know. An expected result is still expected.
    pub fn compare_leftovers(&mut self, [reference, target]: &mut [Stream; 2]) -> Result<()> {
        for name in reference.leftovers() {
            let is_output = self.setup.required.contains(name);
            let row = Row { name: name.into(), is_output, sample: self.sample.clone(), ..Row::default() };
            match reference.value(name).zip(target.value(name)) {
                Some((ours, theirs)) => {
                    self.tally.add(flat::judge(row, [ours, theirs], self.setup.settings)?);
                    target.discard(name);
                }
                None => self.tally.add_missing(row, "target"),
            }
        }
        target.leftovers().into_iter().for_each(|name| self.tally.rows.add_unmatched(name));
        Ok(())
    }

    fn row(&self, index: usize, slot: usize) -> Row {
        let node = &self.setup.graph.nodes()[index];
        let name = node.outputs()[slot].clone();
        let is_output = self.setup.outputs.contains(&name);
        let (op, node) = (Some(node.op().into()), Some(node.name().into()));
        Row { name, node, op, slot, is_output, sample: self.sample.clone(), ..Row::default() }
    }

    fn note_missing(&mut self, index: usize, slot: usize, in_reference: bool, in_target: bool) {
        let mut row = self.row(index, slot);
        row.is_output = self.setup.required.contains(&row.name);
        match (in_reference, in_target) {
            (true, _) => self.tally.add_missing(row, "target"),
            (_, true) => self.tally.add_missing(row, "reference"),
            _ if row.is_output => {
                self.tally.warn(format!("neither side has the model's output '{}'", row.name));
                let reason = Some("neither side has it as a plain tensor".into());
                self.tally.add(Row { status: Status::Unchecked, reason, ..row });
            }
            _ => {}
        }
    }

    /// A row of its own, where the untouched model does not fare as the exposed one does.
    fn whole_model_row(
        &mut self,
        exposed_row: &Row,
        reference: &Tensor,
        exposed: &Tensor,
        untouched: &Tensor,
        [exposed_site, whole_site]: [Option<Site>; 2],
    ) -> Result<Option<Row>> {
        let precision = self.tally.target_precision;
        let change = precision.and_then(|it| changed_by_exposing(&exposed_row.name, exposed, untouched, it));
        let row = exposed_row.clone().of_whole_model().judged_in_memory(
            reference,
            untouched,
            self.setup.settings,
        )?;
        let is_news = change.is_some() || (row.status == Status::Fail && exposed_row.status == Status::Pass)
            // The CPU took the last step, but the device's work shows in the result.
            || (exposed_site.is_some() && whole_site.is_none());
        change.into_iter().for_each(|warning| self.tally.warn(warning));
        Ok(is_news.then(|| row.computed_at(whole_site)))
    }

    fn record(&mut self, index: usize, outcome: &Outcome) -> Result<()> {
        let graph = self.setup.graph;
        let is_evidence = outcome.replay.is_some() && !self.tally.coverage.off_device.contains(&index);
        if is_evidence && !matches!(outcome.finding, Finding::NotReplayed) {
            self.tally.coverage.replayed.extend(&outcome.nodes);
        }
        match &outcome.finding {
            Finding::Culprit(reason) => {
                let mut culprit = outcome.describe(graph, index, reason, self.sample.clone());
                let is_new = self.tally.culprits.get(&culprit.node).is_none_or(|known| known.repro.is_none());
                if let Some((folder, replay)) =
                    self.setup.settings.repro.as_ref().zip(outcome.replay.as_ref()).filter(|_| is_new)
                {
                    culprit.repro =
                        Some(replay.write_repro(graph, index, &outcome.nodes, folder)?.display().to_string());
                }
                self.tally.add_culprit(culprit);
            }
            Finding::QuantisationLoss(reason) => {
                self.tally.losses.add(outcome.describe(graph, index, reason, self.sample.clone()))
            }
            Finding::Clean | Finding::NotReplayed => {}
        }
        Ok(())
    }
}
