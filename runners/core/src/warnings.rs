//! Keeps many warnings of one kind from burying the others.

use indexmap::{IndexMap, IndexSet};

use crate::names::quoted_list;

/// Of one kind. Any more become one.
const MOST_APART: usize = 3;

/// In the order in which each kind first appears, and without repeats.
pub fn grouped(warnings: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut kinds = IndexMap::<String, IndexSet<String>>::new();
    for warning in warnings {
        kinds.entry(kind(&warning)).or_default().insert(warning);
    }
    let merged = |alike: IndexSet<String>| match alike.len() {
        ..=MOST_APART => Vec::from_iter(alike),
        _ => vec![summary(&alike)],
    };
    kinds.into_values().flat_map(merged).collect()
}

/// The text before the first quoted name, the name, and the text after it. An apostrophe opens no name.
fn split_at_name(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.strip_prefix('\'').map(|rest| ("", rest)).or_else(|| text.split_once(" '"))?;
    let (name, after) = rest.split_once('\'')?;
    Some((before, name, after))
}

/// The wording without what varies: names, paths, numbers, remarks in brackets, and the reason after a name.
fn kind(warning: &str) -> String {
    let (before, mut rest) = match split_at_name(warning) {
        Some((before, _, after)) => (before, after.split(": ").next().unwrap_or(after)),
        None => ("", warning),
    };
    let mut wording = before.to_owned();
    while let Some((between, _, after)) = split_at_name(rest) {
        (wording, rest) = (wording + between, after);
    }
    wording += rest;
    let outside_brackets = wording.split(['(', ')']).step_by(2).flat_map(str::split_whitespace);
    let is_word = |word: &&str| {
        let word = word.trim_end_matches([',', ';', ':', '.']);
        !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit() || "/.".contains(c))
    };
    Vec::from_iter(outside_brackets.filter(is_word)).join(" ")
}

fn summary(alike: &IndexSet<String>) -> String {
    let names = alike.iter().filter_map(|warning| Some(split_at_name(warning)?.1.to_owned()));
    let others = Vec::from_iter(IndexSet::<String>::from_iter(names).into_iter().skip(1));
    let about = if others.is_empty() { String::new() } else { format!(", for {}", quoted_list(&others)) };
    format!("{} (and {} more like it{about})", alike[0], alike.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_of_a_kind_become_one_that_counts_them() {
        let node = |(name, op, reason)| format!("the target's '{name}' ({op}) is wrong: {reason}");
        let nodes = [
            ("a", "Add", "NaN"),
            ("b", "Mul", "2 off"),
            ("c", "Add", "weight 'w' differs"),
            ("/d", "Exp", ""),
        ];
        let files = (0..27).map(|number| format!("data/x{number}.npy is writable by other users"));
        assert_eq!(
            grouped(nodes.map(node).into_iter().chain(["unstable".into()]).chain(files)),
            [
                "the target's 'a' (Add) is wrong: NaN (and 3 more like it, for 'b', 'c', '/d')",
                "unstable",
                "data/x0.npy is writable by other users (and 26 more like it)"
            ]
        );
    }

    #[test]
    fn a_few_of_a_kind_and_different_kinds_stay_apart() {
        let baseline =
            ["device", "precision", "streams", "threads"].map(|it| format!("differs in {it}: 1, 2"));
        let all = [["a", "b", "c"].map(|it| format!("output '{it}' is all NaN")).to_vec(), baseline.into()]
            .concat();
        assert_eq!(grouped([all.clone(), all.clone()].concat()), all);
    }
}
