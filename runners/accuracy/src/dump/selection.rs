//! `--include` and `--exclude`.

use accelrig_feeds::{Error, Result};
use accelrig_graph::{Network, Node};
use wildmatch::WildMatch;

/// Whether each node is dumped.
pub struct Selection(Vec<bool>);

impl Selection {
    /// A pattern matches a node's name, its operator or one of its outputs; `*` and `?` are wild.
    pub fn new(model: &dyn Network, include: &[String], exclude: &[String]) -> Result<Self> {
        let mut chosen = vec![include.is_empty(); model.nodes().len()];
        for (flag, patterns, keep) in [("--include", include, true), ("--exclude", exclude, false)] {
            for pattern in patterns.iter().flat_map(|list| split(model, list)) {
                let wild = WildMatch::new(pattern);
                let mut matched = false;
                for (node, chosen) in model.nodes().iter().zip(&mut chosen) {
                    if names_of(node).any(|name| wild.matches(name)) {
                        (*chosen, matched) = (keep, true);
                    }
                }
                if !matched {
                    let cause = format!("no node, operator or tensor is called '{pattern}'");
                    return Err(Error::input(format!(
                        "{flag}: {cause}; '*{pattern}*' would match part of a name"
                    )));
                }
            }
        }
        match chosen.contains(&true) {
            true => Ok(Self(chosen)),
            false => Err(Error::input("there is no node to dump; check --include and --exclude")),
        }
    }

    pub fn contains(&self, node: usize) -> bool {
        self.0[node]
    }
}

fn names_of(node: &Node) -> impl Iterator<Item = &str> {
    [node.name(), node.op()].into_iter().chain(node.outputs().iter().map(String::as_str))
}

/// Splits at commas, unless the comma is part of a name.
fn split<'a>(model: &dyn Network, list: &'a str) -> Vec<&'a str> {
    match model.nodes().iter().flat_map(names_of).any(|name| name == list) {
        true => vec![list],
        false => list.split(',').map(str::trim).filter(|pattern| !pattern.is_empty()).collect(),
    }
}
