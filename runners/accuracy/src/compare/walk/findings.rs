//! Keeps what each node has shown.

use std::sync::Arc;

use accelrig_feeds::{DType, Result, Tensor};
use accelrig_ffi::Site;

use super::Setup;
use super::ending::Shipped;
use super::excuses::History;
use super::sample::Walk;
use super::stream::Stream;
use crate::compare::Row;
use crate::compare::culprit::{Finding, Outcome};
use crate::compare::outputs::Output;

impl Walk<'_, '_> {
    /// Rows wait for the end of the sample, where the model's outputs are judged.
    pub(super) fn keep_row(
        &mut self,
        index: usize,
        row: Row,
        sides: [&Arc<Tensor>; 2],
        target: &Stream,
        history: History,
    ) -> Result<()> {
        let name = row.name.clone();
        self.differs
            .insert(name.clone(), row.metrics.as_ref().is_none_or(|metrics| metrics.worst_index.is_some()));
        let site = target.site_off_device(&name);
        self.tally.coverage.off_device.extend(site.map(|_| index));
        self.tally
            .coverage
            .undecided
            .extend((site == Some(Site::Cpu)).then(|| (index, "the CPU computed it, not the device".into())));
        if row.is_output {
            let output = |row, theirs| Output {
                row,
                name: name.clone(),
                sides: [sides[0].clone(), theirs],
                follows_culprit: history.culprit,
            };
            let whole = target.whole_model(&name)?.filter(|_| !history.random).map(|untouched| {
                let untouched = self.tally.laid_out_like(sides[0], untouched)?;
                let row = row.clone().of_whole_model().judged_in_memory(
                    sides[0],
                    &untouched,
                    self.setup.settings,
                )?;
                Ok((output(row, untouched), target.whole_model_site(&name)))
            });
            let (place, whole) = (self.ending.rows.len(), whole.transpose()?);
            self.ending.outputs.push(Shipped {
                place,
                site,
                whole,
                exposed: output(row.clone(), sides[1].clone()),
            });
        } else if !self.setup.graph.is_weight(&name)
            && sides[1].len() > 1
            && !matches!(sides[1].dtype(), DType::I64 | DType::Bool)
        {
            // A runtime folds shapes and the scalars made from them, and a cut there would change what it fuses.
            self.ending.exposed.push(name);
        }
        self.ending.rows.push(row.computed_at(site));
        Ok(())
    }

    pub(super) fn record(&mut self, index: usize, outcome: &Outcome) -> Result<()> {
        let (Setup { graph, settings, .. }, coverage) = (self.setup, &mut self.tally.coverage);
        match &outcome.finding {
            Finding::Undecided(reason) => drop(coverage.undecided.insert(index, reason.clone())),
            _ if outcome.replay.is_some() && !coverage.off_device.contains(&index) => {
                coverage.replayed.extend(&outcome.nodes)
            }
            _ => {}
        }
        let describe = || outcome.describe(*graph, index, self.sample.clone());
        match outcome.finding {
            Finding::Culprit(..) => {
                let mut culprit = describe();
                let is_new = self.tally.culprits.get(&culprit.node).is_none_or(|known| known.repro.is_none());
                if let Some((folder, replay)) =
                    settings.repro.as_ref().zip(outcome.replay.as_ref()).filter(|_| is_new)
                {
                    culprit.repro = Some(
                        replay.write_repro(*graph, index, &outcome.nodes, folder)?.display().to_string(),
                    );
                    culprit.reproduces = self
                        .setup
                        .target
                        .and_then(|it| replay.reproduces(*graph, &outcome.nodes, &it.executor));
                }
                self.ending.culprits.push((index, culprit));
            }
            Finding::Loss(_) => self.tally.losses.add(describe()),
            Finding::Habit(_) => self.tally.habits.add(describe()),
            Finding::Explained(_) | Finding::Undecided(_) => {}
        }
        Ok(())
    }
}
