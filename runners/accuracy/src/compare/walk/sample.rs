//! The walk through one sample.

use std::collections::HashMap;
use std::sync::Arc;

use accelrig_feeds::{Result, Tensor};

use super::Setup;
use super::ending::Ending;
use super::excuses::{History, excuse_narrowing, excuse_upstream};
use super::stream::Stream;
use crate::compare::culprit::{Finding, Forks, Observed, Outcome, Replayer};

use crate::compare::side::Sample;
use crate::compare::{Row, Status, Tally, flat};
use accelrig_core::layers::{Live, Named};

pub struct Walk<'a, 'b> {
    pub(super) setup: &'a Setup<'a>,
    pub(super) sample: Option<String>,
    pub(super) tally: &'a mut Tally<'b>,
    /// The target's tensors, in the graph's types.
    live: Live<'a>,
    forks: Forks,
    histories: HashMap<String, History>,
    /// For each tensor that was compared, whether the sides differ at all.
    pub(super) differs: HashMap<String, bool>,
    /// The target's values that stand for a later tensor than their names say.
    folded: HashMap<&'a String, Arc<Tensor>>,
    pub(super) ending: Ending,
}

impl<'a, 'b> Walk<'a, 'b> {
    pub fn new(
        setup: &'a Setup<'a>,
        sample: Option<String>,
        [ours, inputs]: &[Named; 2],
        tally: &'a mut Tally<'b>,
    ) -> Self {
        let (live, (forks, histories, folded)) = (Live::new(setup.graph, inputs), Default::default());
        let differs = inputs.iter().map(|(name, _)| (name.clone(), false)).collect();
        let ending = Ending { reference_inputs: ours.clone(), ..Ending::default() };
        Self { setup, sample, tally, live, forks, histories, differs, folded, ending }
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
                self.histories
                    .insert(name.clone(), History { fault: true, culprit: true, ..History::default() });
            }
            self.differs.insert(name.clone(), true);
            self.live.replace(name, Arc::new(theirs));
            self.tally.add(row);
        }
        Ok(())
    }

    pub fn compare_nodes(&mut self, streams: &mut [Stream; 2]) -> Result<()> {
        (0..self.setup.graph.nodes().len()).try_for_each(|node| self.compare_node(node, streams))?;
        std::mem::take(&mut self.ending).conclude(self.setup, self.tally)
    }

    fn compare_node(&mut self, index: usize, streams: &mut [Stream; 2]) -> Result<()> {
        let Setup { graph, settings, replayer, .. } = self.setup;
        settings.context.check_cancelled()?;
        let node = &graph.nodes()[index];
        let upstream = node.reads().iter().filter_map(|name| self.histories.get(name));
        let mut history =
            upstream.fold(History { random: node.is_random(), ..History::default() }, History::join);
        let outputs = (0..node.outputs().len()).map(|slot| self.take_output(index, slot, streams));
        let (mut expected, observed): (Vec<_>, Vec<_>) = outputs.collect::<Result<_>>()?;
        if node.is_random() {
            history.other_draws |= !self.share_draws(index, &expected, &observed, &mut streams[0]);
        }

        let rows = || self.measure(index, &expected, &observed);
        let examine = |replayer: &Replayer<'a>| {
            replayer.examine(index, &self.live, &self.forks, &observed, history.fault)
        };
        let replay = || replayer.as_ref().map(examine).transpose();
        let is_large = observed.iter().flatten().any(|output| output.tensor.len() > 1 << 16);
        let (outcome, rows) = if is_large { rayon::join(replay, rows) } else { (replay(), rows()) };
        let (outcome, mut rows) = (outcome?, rows?);

        let mut inherits = false;
        if let Some(outcome) = &outcome {
            if let Some(is_mended) = self.mend_reference(index, outcome, &mut expected, &mut streams[0]) {
                history.wrong_reference |= !is_mended;
                rows = self.measure(index, &expected, &observed)?;
            }
            inherits = !history.fault && self.has_noise_to_inherit(outcome);
            history.culprit |= matches!(outcome.finding, Finding::Culprit(..));
            history.loss |= matches!(outcome.finding, Finding::Loss(_));
            history.fault |= history.culprit;
        }
        for (slot, row) in rows.into_iter().enumerate() {
            let (Some(mut row), Some(ours), Some(theirs)) = (row, &expected[slot], &observed[slot]) else {
                self.note_missing(index, slot, expected[slot].is_some(), observed[slot].is_some());
                continue;
            };
            outcome.iter().for_each(|outcome| outcome.annotate(&mut row));
            excuse_narrowing(&mut row, [ours, &theirs.tensor], self.tally.target_precision, self.setup)?;
            excuse_upstream(&mut row, history, node.is_random(), inherits, settings.outputs.is_stated);
            history.fault |= row.status == Status::Fail;
            self.keep_row(index, row, [ours, &theirs.tensor], &streams[1], history)?;
        }
        self.histories.extend(node.outputs().iter().map(|name| (name.clone(), history)));
        if let Some(outcome) = outcome {
            self.record(index, &outcome)?;
            self.advance(index, outcome.kept, &expected);
        }
        Ok(())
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
        theirs = theirs.or_else(|| self.folded.remove(name));
        if let Some((Replayer { folding, executor, .. }, tensor)) = replayer.as_ref().zip(theirs.as_ref())
            && let Some(meant) = folding
                .by_readers(index)
                .or_else(|| folding.by_value(index, tensor, &self.live, &|it| target.has(it), executor))
        {
            self.tally.warn(format!(
                "the target's '{name}' is the reference's '{meant}', whose node was folded into it"
            ));
            self.folded.extend(theirs.take().map(|it| (meant, it)));
        }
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
        let is_same = |name: &String| graph.is_weight(name) || self.differs.get(name) == Some(&false);
        let is_replayed = self.setup.has_plain_reference
            && ours.is_some()
            && graph.nodes()[index].reads().iter().all(is_same);
        let observed = theirs.map(consumed).map(|tensor| Observed {
            tensor,
            value,
            reference: ours.clone(),
            is_replayed,
        });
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
        let mut errors = outcome.judgements.iter().flatten().filter_map(|it| it.error.as_ref());
        let rounds_itself = errors.any(|it| it.worst_index.is_some());
        matches!(outcome.finding, Finding::Explained(_) | Finding::Habit(_))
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
            _ if self.setup.opaque.contains(&row.name) => {
                self.tally.add(Row { status: Status::Unchecked, reason: Some(Row::NO_TENSOR.into()), ..row });
            }
            _ if row.is_output => {
                self.tally.warn(format!("neither side has the model's output '{}'", row.name));
                let reason = Some("neither side has it as a plain tensor".into());
                self.tally.add(Row { status: Status::Unchecked, reason, ..row });
            }
            _ => {}
        }
    }
}
