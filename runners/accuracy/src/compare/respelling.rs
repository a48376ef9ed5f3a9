//! Tensor names as they stand in other tools' file names: `/block/Relu:0` as `_block_Relu_0` or `block_Relu_0`.

use std::collections::HashMap;

use accelrig_core::names::quoted_list;
use accelrig_feeds::text::printable;

#[derive(Default)]
pub struct Matches<'a> {
    /// A file's name, and its tensor's.
    pub pairs: Vec<(&'a String, &'a String)>,
    /// A warning for each file that was left alone, since it has a rival or fits several tensors.
    pub doubts: Vec<String>,
}

/// Pairs a file and a tensor only where neither fits any other. With `either_way`, the tensors' names may be the
/// respelt ones.
pub fn matches<'a>(files: &[&'a String], tensors: &[&'a String], either_way: bool) -> Matches<'a> {
    let mut by_outline = HashMap::<String, Vec<&String>>::new();
    tensors.iter().for_each(|tensor| by_outline.entry(outline(tensor)).or_default().push(tensor));
    let candidates = |file: &str| {
        let fits = |tensor: &&String| is_respelt(file, tensor) || either_way && is_respelt(tensor, file);
        Vec::from_iter(by_outline.get(&outline(file)).into_iter().flatten().copied().filter(fits))
    };
    let candidates = Vec::from_iter(files.iter().map(|&file| (file, candidates(file))));
    let mut claims = HashMap::<&String, usize>::new();
    candidates
        .iter()
        .flat_map(|(_, tensors)| tensors)
        .for_each(|tensor| *claims.entry(tensor).or_default() += 1);

    let mut matches = Matches::default();
    for (file, tensors) in candidates {
        let cause = match tensors[..] {
            [] => continue,
            [tensor] if claims[tensor] == 1 => {
                matches.pairs.push((file, tensor));
                continue;
            }
            [_] => "is one of several files that may be",
            _ => "may be any of",
        };
        matches.doubts.push(format!("'{}' {cause} {}", printable(file), quoted_list(tensors)));
    }
    matches
}

/// The same for a name and each of its respellings.
fn outline(name: &str) -> String {
    name.replace(is_separator, "_").trim_start_matches('_').into()
}

fn is_separator(character: char) -> bool {
    !character.is_alphanumeric()
}

fn is_respelt(file: &str, tensor: &str) -> bool {
    let is_alike = |file: &str, tensor: &str| {
        let fits = |(ours, theirs)| ours == theirs || ours == '_' && is_separator(theirs);
        file.chars().count() == tensor.chars().count() && file.chars().zip(tensor.chars()).all(fits)
    };
    // A converter that makes C identifiers puts `_` before a leading digit.
    let before_digit =
        file.strip_prefix('_').filter(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
    is_alike(file, tensor)
        || is_alike(file, tensor.trim_start_matches(is_separator))
        || before_digit.is_some_and(|file| is_alike(file, tensor))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paired(files: &str, tensors: &str) -> (String, usize) {
        let [files, tensors] =
            [files, tensors].map(|names| Vec::from_iter(names.split(' ').map(String::from)));
        let found = matches(&Vec::from_iter(&files), &Vec::from_iter(&tensors), false);
        let pairs = found.pairs.iter().map(|(file, tensor)| format!("{file}={tensor}"));
        (Vec::from_iter(pairs).join(" "), found.doubts.len())
    }

    #[test]
    fn separators_may_be_replaced_and_a_leading_one_dropped() {
        let expected = "_a_b=/a/b c.0_d=/c.0/d e_0=e:0 _12=12 f/g=/f/g";
        assert_eq!(paired("_a_b c.0_d e_0 _12 f/g", "/a/b /c.0/d e:0 12 /f/g"), (expected.into(), 0));
        assert_eq!(paired("a.b _c ab", "a/b c"), (String::new(), 0));
    }

    #[test]
    fn nothing_is_guessed() {
        assert_eq!(paired("a_b", "a/b a.b"), (String::new(), 1));
        assert_eq!(paired("_a_b a_b", "/a/b"), (String::new(), 2));
        assert_eq!(paired("_a_b", "/a/b a/b"), ("_a_b=/a/b".into(), 0));
    }
}
