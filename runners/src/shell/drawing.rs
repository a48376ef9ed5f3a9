//! A node's neighbourhood as DOT, and as SVG through Graphviz.

use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use accelrig_accuracy::compare::{Comparison, Status};
use accelrig_feeds::text::printable;
use accelrig_feeds::{AtomicFile, Error, Result};

use super::dumps::is_row_of;
use crate::console;
use crate::debugger::{Outline, Page};

/// The nodes up to `depth` edges upstream and downstream of `centre`. Names appear only inside labels.
pub fn dot(graph: &Outline, centre: usize, depth: usize, comparison: Option<&Comparison>) -> String {
    let producers = graph.producers();
    let mut edges = Vec::new();
    for (reader, node) in graph.nodes.iter().enumerate() {
        edges.extend(
            node.inputs.iter().filter_map(|name| Some((*producers.get(name.as_str())?, reader, name))),
        );
    }
    let mut drawn = reach(centre, depth, edges.iter().map(|&(source, reader, _)| (source, reader)));
    drawn.extend(reach(centre, depth, edges.iter().map(|&(source, reader, _)| (reader, source))));

    let mut text = String::from("digraph {\n  node [shape=box, style=filled, fontname=\"sans-serif\"];\n");
    text += "  edge [fontname=\"sans-serif\", fontsize=10];\n";
    for &at in &drawn {
        let node = &graph.nodes[at];
        let rows =
            Vec::from_iter(comparison.iter().flat_map(|it| &it.tensors).filter(|row| is_row_of(row, node)));
        let cosines =
            rows.iter().filter_map(|row| Some(format!("cosine {:.6}", row.metrics.as_ref()?.cosine)));
        let is_culprit = comparison.is_some_and(|it| it.culprits.iter().any(|it| it.node == node.name));
        let has_failed = rows.iter().any(|row| row.status == Status::Fail);
        let (colour, verdict) = match (is_culprit, has_failed) {
            (true, _) => ("#f4a09c", Some("culprit")),
            (_, true) => ("#fde3a7", Some("fails")),
            _ => ("white", None),
        };
        let label = label(
            [node.op.clone(), node.name.clone()].into_iter().chain(cosines).chain(verdict.map(Into::into)),
        );
        let width = if at == centre { 3 } else { 1 };
        text += &format!("  n{at} [label={label}, fillcolor=\"{colour}\", penwidth={width}];\n");
    }
    for (source, reader, name) in edges.iter().filter(|it| drawn.contains(&it.0) && drawn.contains(&it.1)) {
        text += &format!("  n{source} -> n{reader} [label={}];\n", label(graph.tensor(name).shape));
    }
    text + "}\n"
}

fn reach(start: usize, depth: usize, edges: impl Iterator<Item = (usize, usize)>) -> BTreeSet<usize> {
    let mut next = HashMap::<usize, Vec<usize>>::new();
    edges.for_each(|(from, to)| next.entry(from).or_default().push(to));
    let (mut reached, mut frontier) = (BTreeSet::from([start]), vec![start]);
    for _ in 0..depth.min(next.len()) {
        let neighbours = frontier.iter().filter_map(|node| next.get(node)).flatten().copied();
        frontier = neighbours.filter(|&node| reached.insert(node)).collect();
    }
    reached
}

/// Graphviz expands both backslash sequences and HTML entities in a plain label, and refuses very long ones.
fn label(lines: impl IntoIterator<Item = String>) -> String {
    const MOST_CHARACTERS: usize = 300;
    let escape = |line: String| {
        let mut line = printable(&line);
        if let Some((end, _)) = line.char_indices().nth(MOST_CHARACTERS) {
            line.replace_range(end.., "...");
        }
        line.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    format!("\"{}\"", Vec::from_iter(lines.into_iter().map(escape)).join("\\n"))
}

pub fn save(page: &mut Page, path: &Path, dot: &str) -> Result<()> {
    AtomicFile::save(path, dot.as_bytes())?;
    page.line(0, format!("Wrote {}", path.display()));
    let source = std::fs::File::open(path).map_err(|cause| Error::writing(path, cause))?;
    let drawn = match Command::new("dot").arg("-Tsvg").stdin(Stdio::from(source)).output() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            console::note("install Graphviz to get the drawing as SVG too");
            return Ok(());
        }
        started => started.map_err(|cause| Error::system(format!("cannot run Graphviz's dot: {cause}")))?,
    };
    if !drawn.status.success() {
        let said = String::from_utf8_lossy(&drawn.stderr);
        return Err(Error::system(format!(
            "Graphviz's dot failed: {}",
            said.lines().next().unwrap_or("no message")
        )));
    }
    let svg = path.with_extension("svg");
    AtomicFile::save(&svg, &drawn.stdout)?;
    page.line(0, format!("Wrote {}", svg.display()));
    Ok(())
}
