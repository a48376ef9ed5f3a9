//! `vcs`: the first operators whose outputs are far from the reference's.

use std::path::{Path, PathBuf};

use accelrig_core::names::quoted_list;
use accelrig_core::paths::{has_extension, name_of};
use accelrig_core::units::plural;
use accelrig_feeds::npu::mangle;
use accelrig_feeds::{Error, Result};

use super::data_paths::entries;
use super::results::{self, Cosine, Operator};
use super::{Passed, Shell};
use crate::debugger::{Outline, Page};

/// How many NaN rows are named beyond the limit, since one NaN spreads through all that follows it.
const MOST_OTHER_NAN: usize = 20;

impl Shell {
    pub(super) fn suspects(
        &self,
        page: &mut Page,
        file: Option<&Path>,
        cosine: f64,
        limit: usize,
    ) -> Result<Passed> {
        let mut passed = true;
        for path in self.result_files(file)? {
            let operators = results::read(&path)?;
            // An operator that only the target has, such as a change of layout, is NaN however right it is.
            let is_suspect = |it: &&Operator| {
                it.outputs.iter().any(|out| out.value <= cosine || (out.value.is_nan() && it.right != "*"))
            };
            let suspects = Vec::from_iter(operators.iter().filter(is_suspect));
            let (found, all) = (suspects.len(), plural(operators.len(), "operator"));
            page.line(
                0,
                format!(
                    "{}: {found} of {all} with an output cosine of at most {cosine}, or NaN",
                    path.display()
                ),
            );
            let shown = &suspects[..found.min(limit)];
            shown.iter().for_each(|operator| self.write_operator(page, operator, &operators));
            if found > limit {
                page.line(0, format!("and {} more; raise -l", found - limit));
            }
            let rest = operators.iter().filter(|it| !shown.iter().any(|shown| std::ptr::eq(*shown, *it)));
            write_nan_rows(page, rest, limit.max(MOST_OTHER_NAN));
            let marked = Vec::from_iter(
                operators.iter().filter(|it| it.is_marked && !is_suspect(it)).map(|it| &it.left),
            );
            if !marked.is_empty() {
                page.line(
                    0,
                    format!("Marked as wrong by another figure: {}", quoted_list(marked.iter().copied())),
                );
            }
            let has_figures = operators.iter().flat_map(|it| &it.outputs).any(|it| !it.value.is_nan());
            passed &= found == 0 && marked.is_empty() && has_figures;
        }
        Ok(passed)
    }

    fn result_files(&self, named: Option<&Path>) -> Result<Vec<PathBuf>> {
        let results = self.paths.results();
        let runs = || entries(&results).into_iter().rev().filter(|run| run.is_dir()).chain([results.clone()]);
        let tables = |folder: &Path| {
            let all = entries(folder).into_iter().filter(|it| has_extension(it, &["csv"]));
            Vec::from_iter(all.filter(|it| name_of(it) != "mapping.csv"))
        };
        let Some(named) = named.or(self.csv.as_deref()) else {
            let mut found = runs().map(|run| (tables(&run), run)).find(|(tables, _)| !tables.is_empty());
            // Loose files are a result each, but the files in a run's folder belong together.
            if let Some((tables, _)) = found.as_mut().filter(|(_, run)| *run == results) {
                tables.drain(..tables.len() - 1);
            }
            // The newest result may be that of other dumps, which only their own folder rules out.
            if let Some((_, run)) = &found
                && !self.paths.target.starts_with(&self.paths.root)
            {
                return Err(Error::in_file(run, "may be the result of other dumps; run `ac -c`, or pass -f"));
            }
            return found
                .map(|it| it.0)
                .ok_or_else(|| Error::in_file(&results, "holds no result; run `ac -c`, or pass -f"));
        };
        let mut candidates = [named.to_owned()].into_iter().chain(runs().map(|run| run.join(named)));
        match candidates.find(|path| path.exists()).unwrap_or(named.to_owned()) {
            folder if folder.is_dir() => Some(tables(&folder))
                .filter(|it| !it.is_empty())
                .ok_or_else(|| Error::in_file(&folder, "holds no CSV")),
            file => Ok(vec![file]),
        }
    }

    fn write_operator(&self, page: &mut Page, operator: &Operator, all: &[Operator]) {
        let Operator { index, op, left, right, sample, inputs, outputs, .. } = operator;
        let op = if op.is_empty() { String::new() } else { format!(" ({op})") };
        let sample = if sample.is_empty() { String::new() } else { format!(" [sample {sample}]") };
        page.line(0, format!("[{index}] {left}{op}{sample}"));
        page.line(1, format!("Left: {left}"));
        page.line(1, format!("Right: {right}"));
        let mut inputs = Vec::from_iter(inputs.iter().map(item));
        if inputs.is_empty() {
            // The file is worth reading even where no graph can be.
            let mut graphs = self.graphs().unwrap_or_default().iter().rev();
            inputs = graphs.find_map(|graph| inputs_by_graph(graph, operator, all)).unwrap_or_default();
        }
        page.line(1, if inputs.is_empty() { "Input: not in this file" } else { "Input:" });
        inputs.iter().for_each(|line| page.line(2, line));
        page.line(1, "Output:");
        outputs.iter().for_each(|output| page.line(2, item(output)));
    }
}

fn item(cosine: &Cosine) -> String {
    let reason = if cosine.reason.is_empty() { String::new() } else { format!("  {}", cosine.reason) };
    format!("- [{}]{:.6}{reason}", cosine.slot, cosine.value)
}

/// Our own files list each tensor once, as an output, so an input's cosine is in its producer's row.
fn inputs_by_graph(graph: &Outline, operator: &Operator, all: &[Operator]) -> Option<Vec<String>> {
    let is_named = |listed: &str, name: &str| listed == name || listed == mangle(name);
    let exact = graph.nodes.iter().find(|node| node.name == operator.right);
    let node = exact.or_else(|| graph.nodes.iter().find(|node| is_named(&operator.right, &node.name)))?;
    let producers = graph.producers();
    let line = |(slot, tensor): (usize, &String)| {
        let source = producers.get(tensor.as_str()).map(|&at| &graph.nodes[at]);
        let name = source.map_or(tensor, |it| &it.name);
        let output =
            source.and_then(|it| it.outputs.iter().position(|it| it == tensor)).unwrap_or(0).to_string();
        let rows = || all.iter().filter(|it| it.sample == operator.sample);
        let row = rows().find(|it| it.right == *name).or_else(|| rows().find(|it| is_named(&it.right, name)));
        match row.and_then(|row| row.outputs.iter().find(|it| it.slot == output)) {
            Some(cosine) => format!("- [{slot}]{:.6}  from {name}", cosine.value),
            None if graph.tensor(tensor).is_weight => format!("- [{slot}]the weight {tensor}"),
            None => format!("- [{slot}]not compared: {tensor}"),
        }
    };
    Some(node.inputs.iter().enumerate().filter(|(_, name)| !name.is_empty()).map(line).collect())
}

fn write_nan_rows<'a>(page: &mut Page, operators: impl Iterator<Item = &'a Operator>, most: usize) {
    let mut lines = Vec::new();
    for it in operators {
        for (role, cosines) in [("input", &it.inputs), ("output", &it.outputs)] {
            for nan in cosines.iter().filter(|cosine| cosine.value.is_nan()) {
                let reason = if nan.reason.is_empty() && it.right == "*" {
                    "the reference has no such operator"
                } else {
                    &nan.reason
                };
                lines.push(format!("[{}] {} {role} {}: NaN  {reason}", it.index, it.left, nan.slot));
            }
        }
    }
    if !lines.is_empty() {
        page.line(0, format!("Other NaN rows: {}", lines.len()));
    }
    lines.iter().take(most).for_each(|line| page.line(1, line));
    if lines.len() > most {
        page.line(1, format!("and {} more; raise -l", lines.len() - most));
    }
}
