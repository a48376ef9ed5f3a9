//! How a side's own names for its tensors differ from the shared ones, which are the graph's.

use std::collections::HashMap;

#[derive(Default)]
pub struct Aliases {
    pub(super) shared: HashMap<String, String>,
    pub(super) own: HashMap<String, String>,
    /// The shared names of the pairs that the user gave.
    pub mapped: Vec<String>,
}

impl Aliases {
    pub fn shared<'a>(&'a self, own: &'a str) -> &'a str {
        self.shared.get(own).map_or(own, String::as_str)
    }

    /// `None` where the side's tensor of that name stands for another.
    pub fn own<'a>(&'a self, shared: &'a str) -> Option<&'a str> {
        self.own.get(shared).map(String::as_str).or((!self.shared.contains_key(shared)).then_some(shared))
    }

    pub fn insert(&mut self, own: &str, shared: &str) {
        self.shared.insert(own.into(), shared.into());
        self.own.insert(shared.into(), own.into());
    }
}
