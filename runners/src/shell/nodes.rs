//! `ls` and `ni`: the nodes of the graphs, and what was dumped for them.

use accelrig_accuracy::compare::{Row, Status};
use accelrig_core::names::{nearest, quoted_list};
use accelrig_core::units::plural;
use accelrig_feeds::npu::mangle;
use accelrig_feeds::text::printable;
use accelrig_feeds::{Error, Result};

use super::dumps::is_row_of;
use super::dumps::title_of;
use super::{Passed, Shell, drawing};
use crate::cli::{ListArgs, NodeArgs};
use crate::debugger::{FUSION_PASSES, KERNEL, MADE_FROM, NodeInfo, Outline, Page, Pattern};

impl Shell {
    pub(super) fn list(&self, page: &mut Page, args: &ListArgs) -> Result<()> {
        let (name, op) = (Pattern::new(&args.name), args.op.to_lowercase());
        let is_of_type = |found: &str| found.to_lowercase().contains(&op);
        if args.dump.is_some() {
            let paths = [&self.paths.target, &self.paths.reference];
            for ((side, items), path) in self.dumps()?.sides().into_iter().zip(paths) {
                let named =
                    items.iter().filter(|it| it.node.iter().chain([&it.name]).any(|it| name.finds(it)));
                let listed =
                    Vec::from_iter(named.filter(|it| is_of_type(it.op.as_deref().unwrap_or_default())));
                page.line(
                    0,
                    format!(
                        "{side}: {} of {} in {}",
                        listed.len(),
                        plural(items.len(), "tensor"),
                        path.display()
                    ),
                );
                for item in listed {
                    let node = item.value.npu_op().or(item.node.clone());
                    page.line(
                        1,
                        format!("{}{}", item.name, node.map_or(String::new(), |it| format!("  from {it}"))),
                    );
                }
            }
            return Ok(());
        }
        let has = |node: &NodeInfo, key: &str, part: &Option<String>| {
            part.as_ref()
                .is_none_or(|part| node.attributes.iter().any(|it| it.0 == key && it.1.contains(part)))
        };
        for graph in self.graphs()? {
            let named = graph.nodes.iter().filter(|node| name.finds(&node.name) && is_of_type(&node.op));
            let listed =
                named.filter(|it| has(it, FUSION_PASSES, &args.fusion_pass) && has(it, KERNEL, &args.kernel));
            let listed = Vec::from_iter(listed);
            page.line(
                0,
                format!("{}: {} of {}", title_of(graph), listed.len(), plural(graph.nodes.len(), "node")),
            );
            listed.iter().for_each(|node| page.line(1, format!("[{}] {}", node.op, node.name)));
        }
        Ok(())
    }

    pub(super) fn node(&self, page: &mut Page, args: &NodeArgs) -> Result<Passed> {
        let (name, all) = (args.subject.name(), self.graphs()?);
        let graphs = Vec::from_iter(
            all.iter().filter(|it| args.graph.as_ref().is_none_or(|part| title_of(it).contains(part))),
        );
        if graphs.is_empty() {
            let titles = Vec::from_iter(all.iter().map(title_of));
            return Err(Error::input(format!("-g: no such graph; there is {}", quoted_list(&titles))));
        }
        let found =
            Vec::from_iter(graphs.iter().filter_map(|graph| Some((*graph, position_of(graph, name)?))));
        if found.is_empty() {
            let near = nearest(name, graphs.iter().flat_map(|graph| &graph.nodes).map(|node| &node.name));
            return Err(Error::input(format!(
                "there is no node '{}'; the nearest are {near}",
                printable(name)
            )));
        }
        let comparison = if args.check { Some(self.comparison()?) } else { self.comparison.get() };
        let mut passed = true;
        for (&(graph, at), number) in found.iter().zip(1..) {
            let node = &graph.nodes[at];
            write_node(page, graph, node, args.attributes);
            if self.paths.target.exists() || self.paths.reference.exists() {
                for twins in self.dumps()?.tensors(&node.name) {
                    let sides = twins
                        .items
                        .iter()
                        .zip(["left", "right"])
                        .filter_map(|(item, side)| item.map(|_| side));
                    page.line(1, format!("Dumped: {} ({})", twins.name, Vec::from_iter(sides).join(", ")));
                }
            }
            if let Some(comparison) = comparison {
                let rows = Vec::from_iter(comparison.tensors.iter().filter(|row| is_row_of(row, node)));
                rows.iter().for_each(|row| page.line(1, format!("Compared: {}: {}", row.name, figures(row))));
                if rows.is_empty() {
                    page.line(1, "Compared: none of its outputs is on both sides");
                }
                let culprit = comparison
                    .culprits
                    .iter()
                    .find(|it| it.node == node.name || it.nodes.contains(&node.name));
                culprit.iter().for_each(|it| page.line(1, format!("Culprit: {}", it.reason)));
                passed &= rows.iter().any(|row| row.status != Status::Unchecked)
                    && culprit.is_none()
                    && rows.iter().all(|row| row.status != Status::Fail);
            }
            if args.depth > 0 {
                let suffix = if number > 1 { format!(".graph{number}") } else { String::new() };
                let stem = accelrig_feeds::FileNames::default().stem_for(&node.name);
                let path =
                    self.paths.temp.join("op_graph").join(format!("{stem}.{}{suffix}.dot", args.depth));
                drawing::save(page, &path, &drawing::dot(graph, at, args.depth, comparison))?;
            }
        }
        Ok(passed || !args.check)
    }
}

/// By its name, then by a tensor that it computes, then by the spelling in a dump's file names.
fn position_of(graph: &Outline, name: &str) -> Option<usize> {
    let first = |test: &dyn Fn(&NodeInfo) -> bool| graph.nodes.iter().position(test);
    first(&|node| node.name == name)
        .or_else(|| first(&|node| !name.is_empty() && node.outputs.iter().any(|it| it == name)))
        .or_else(|| first(&|node| mangle(&node.name) == name || node.name == mangle(name)))
}

fn figures(row: &Row) -> String {
    let mut parts = vec![format!("{:?}", row.status).to_lowercase()];
    parts.extend(
        row.metrics.iter().map(|it| format!("cosine {:.6}, relative L2 {:.2e}", it.cosine, it.rel_l2)),
    );
    parts.extend(row.local_error.map(|it| format!("local error {it:.2e}")));
    parts.extend(row.reason.clone());
    parts.join(", ")
}

fn write_node(page: &mut Page, graph: &Outline, node: &NodeInfo, has_attributes: bool) {
    page.line(0, format!("[{}] {}  in {}", node.op, node.name, title_of(graph)));
    let (producers, label) = (graph.producers(), |node: &NodeInfo| format!("[{}] {}", node.op, node.name));
    page.line(1, "Input:");
    for (slot, name) in node.inputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let tensor = graph.tensor(name);
        let source = producers.get(name.as_str()).map(|&at| label(&graph.nodes[at]));
        let source = source.unwrap_or(if tensor.is_weight { "a weight" } else { "the model's input" }.into());
        page.line(2, format!("- [{slot}] {tensor}  <- {source}"));
    }
    page.line(1, "Output:");
    for (slot, name) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let readers = Vec::from_iter(graph.nodes.iter().filter(|it| it.inputs.contains(name)).map(label));
        let readers = if readers.is_empty() { String::new() } else { format!("  -> {}", readers.join(", ")) };
        page.line(2, format!("- [{slot}] {}{readers}", graph.tensor(name)));
    }
    let shown = node
        .attributes
        .iter()
        .filter(|(key, _)| has_attributes || [MADE_FROM, FUSION_PASSES].contains(&key.as_str()));
    shown.for_each(|(key, value)| page.line(1, format!("{key}: {value}")));
}
