//! `ac`, `vc` and `culprits`: checks of the whole network.

use std::path::PathBuf;

use accelrig_accuracy::compare::{StoredData, Verdict};
use accelrig_core::names::quoted_list;
use accelrig_core::paths::{claim_time_folder, name_of};
use accelrig_core::units::plural;
use accelrig_feeds::npu::find_runs;
use accelrig_feeds::{Error, Result};
use accelrig_report::AsText;
use accelrig_report::csv::save_csv;

use super::data_paths::DataPaths;
use super::dumps::Models;
use super::{Passed, Shell};
use crate::debugger::Page;

const SUSPECT_COSINE: f64 = 0.98;

impl Shell {
    pub(super) fn check_all(&mut self, page: &mut Page, compares: bool, limit: usize) -> Result<Passed> {
        let (is_finite, has_no_overflow) =
            (self.check_finite(page, limit)?, self.check_overflow(page, limit)?);
        if !compares {
            return Ok(is_finite && has_no_overflow);
        }
        // The comparison knows where the reference has the same NaN or infinity, as in a mask.
        self.comparison.take();
        let agrees = self.show_comparison(page)?;
        page.line(0, "");
        self.suspects(page, None, SUSPECT_COSINE, limit)?;
        Ok(agrees && has_no_overflow)
    }

    fn check_finite(&self, page: &mut Page, limit: usize) -> Result<Passed> {
        let target = Models::open(&self.paths, &self.settings.context)?.target(&self.paths)?;
        let samples = match &target.content {
            StoredData::Samples(samples) => samples.len(),
            StoredData::Columns(columns) => columns.sample_count(),
        };
        let (mut read, mut findings) = (0, Vec::new());
        for sample in (0..samples).map(|index| target.sample(index)) {
            // Raw bytes have no type until they are paired with the other side.
            for item in sample.items.iter().filter(|item| !item.value.is_raw()) {
                let tensor = item.value.read(None)?;
                let odd = tensor.values_f64().filter(|value| !value.is_finite());
                let (nan, all) = odd.fold((0, 0), |(nan, all), it| (nan + usize::from(it.is_nan()), all + 1));
                if all > 0 {
                    let place = sample.name.as_ref().map_or(String::new(), |it| format!(" [sample {it}]"));
                    findings.push(format!("{}{place}: {nan} NaN, {} infinite", item.name, all - nan));
                }
                read += 1;
            }
        }
        page.line(
            0,
            format!("NaN or infinity: in {} of the target's {}", findings.len(), plural(read, "tensor")),
        );
        findings.iter().take(limit).for_each(|finding| page.line(1, finding));
        Ok(findings.is_empty() && read > 0)
    }

    /// An NPU that watches for overflow dumps only the operators in which it happened.
    fn check_overflow(&self, page: &mut Page, limit: usize) -> Result<Passed> {
        let Some(folder) = &self.paths.overflow else { return Ok(true) };
        let files = Vec::from_iter(find_runs(folder)?.into_iter().flat_map(|run| run.files));
        page.line(0, format!("Overflow: {} in {}", plural(files.len(), "dump file"), folder.display()));
        files.iter().take(limit).for_each(|file| page.line(1, &file.name));
        Ok(files.is_empty())
    }

    pub(super) fn compare_others(
        &mut self,
        page: &mut Page,
        left: &Option<PathBuf>,
        right: &Option<PathBuf>,
        graph: &Option<PathBuf>,
    ) -> Result<Passed> {
        let present = self.paths.clone();
        let paths = DataPaths {
            target: left.clone().unwrap_or(present.target),
            reference: right.clone().unwrap_or(present.reference),
            compiled: graph.clone().or(present.compiled),
            ..present
        };
        // Compared first, so that a slip leaves the shell as it was.
        self.comparison = self.compare(&paths)?.into();
        (self.paths, self.dumps, self.graphs) = (paths, Default::default(), Default::default());
        self.show_comparison(page)
    }

    fn show_comparison(&mut self, page: &mut Page) -> Result<Passed> {
        let comparison = self.comparison()?;
        AsText(comparison).to_string().lines().for_each(|line| page.line(0, line));
        let passed = comparison.verdict == Verdict::Pass;
        let folder = claim_time_folder(&self.paths.results())?;
        let csv = folder.join(format!("result_{}.csv", name_of(&folder)));
        save_csv(&csv, comparison)?;
        page.line(0, format!("Wrote {}", csv.display()));
        self.csv = Some(csv);
        Ok(passed)
    }

    pub(super) fn culprits(&self, page: &mut Page, limit: usize) -> Result<Passed> {
        let comparison = self.comparison()?;
        if comparison.replayed == 0 && comparison.culprits.is_empty() {
            let cause = match Models::open(&self.paths, &self.settings.context)?.graph {
                Some(_) => "the target's dump holds the inputs of no operator; dump every layer",
                None => "that needs the reference's ONNX model; start the shell with --model",
            };
            return Err(Error::input(format!("culprits: no operator could be replayed: {cause}")));
        }
        let (found, replayed) = (comparison.culprits.len(), plural(comparison.replayed, "operator"));
        page.line(0, format!("Culprits, by local error: {found} of {replayed} replayed"));
        for culprit in comparison.culprits.iter().take(limit) {
            page.line(
                1,
                format!(
                    "{:>9.2e}  {} ({}): {}",
                    culprit.local_error, culprit.node, culprit.op, culprit.reason
                ),
            );
            if culprit.nodes.len() > 1 {
                page.line(6, format!(" replayed as a group: {}", quoted_list(&culprit.nodes)));
            }
        }
        if found > limit {
            page.line(1, format!("and {} more; raise -l", found - limit));
        }
        if found == 0 && comparison.verdict == Verdict::Fail {
            page.line(0, format!("The comparison still fails: {}", comparison.causes.join(", ")));
        }
        Ok(comparison.verdict == Verdict::Pass)
    }
}
