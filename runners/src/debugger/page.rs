//! Indented text in which names stay on their line, and the search for names.

use std::fmt::{self, Display, Formatter};

use accelrig_feeds::text::printable;
use regex_lite::Regex;

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, depth: usize, text: impl Display) {
        self.0.extend(std::iter::repeat_n("  ", depth));
        self.0.push_str(printable(&text.to_string()).trim_end_matches(' '));
        self.0.push('\n');
    }
}

impl Display for Page {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Finds text as it is typed and as a regular expression, since real names hold brackets and plus signs.
pub struct Pattern<'a>(&'a str, Option<Regex>);

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text, Regex::new(text).ok())
    }

    pub fn finds(&self, name: &str) -> bool {
        name.contains(self.0) || self.1.as_ref().is_some_and(|regex| regex.is_match(name))
    }
}
