//! The names of tensors and nodes, as they stand in messages.

use accelrig_feeds::TensorSpec;
use accelrig_feeds::text::printable;

/// Such as `'a', 'b', 'c'`, cut short where there are many.
pub fn quoted_list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    const ROOM: usize = 120;
    let (mut names, mut list) = (names.into_iter().peekable(), String::new());
    while let Some(name) = names.next_if(|_| list.len() < ROOM) {
        list += &format!("{}'{}'", if list.is_empty() { "" } else { ", " }, printable(name));
    }
    match names.count() {
        _ if list.is_empty() => "none".into(),
        0 => list,
        more => format!("{list} and {more} more"),
    }
}

/// The few candidates most like `name`, best first, quoted as by [`quoted_list`]: for "did you mean".
pub fn nearest(name: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 3;
    // Edit distance is quadratic, and a model's names may be of any length.
    let comparable = |text: &str| text.chars().take(256).collect::<String>().to_lowercase();
    let wanted = comparable(name);
    let mut ranked: Vec<(usize, usize, String)> = candidates
        .into_iter()
        .map(|candidate| {
            let other = comparable(candidate.as_ref());
            let edits = strsim::osa_distance(&wanted, &other);
            // People leave out the scope of a long name, which counts as one slip.
            let slips = if other.contains(&wanted) { edits.min(1) } else { edits };
            (slips, edits, candidate.as_ref().to_owned())
        })
        .collect();
    ranked.sort_unstable();
    ranked.dedup();
    quoted_list(ranked.iter().take(SHOWN).map(|(_, _, name)| name))
}

/// A line for each input and output of a model.
pub fn signature(inputs: &[TensorSpec], outputs: &[TensorSpec]) -> String {
    let lines = [("Input ", inputs), ("Output", outputs)].into_iter().flat_map(|(side, specs)| {
        specs.iter().map(move |it| {
            format!(
                "{side} '{}' Shape: {} Data type: {}\n",
                printable(&it.name),
                printable(&it.shape_text()),
                it.dtype
            )
        })
    });
    lines.collect()
}

/// A flag's value, as a shell must be given it.
pub fn pasteable(value: &str) -> String {
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "=_-./:,".contains(c));
    if is_plain { value.into() } else { shlex::try_quote(value).unwrap_or_default().into_owned() }
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn nearest_names_forgive_slips_case_and_a_missing_scope() {
        let names = ["bias", "/layer.0/Conv_output_0", "Relu_output_0", "logits", "logits", "x"];
        assert!(nearest("lgoits", names).starts_with("'logits', 'bias'"));
        assert!(nearest("conv_output_0", names).starts_with("'/layer.0/Conv_output_0', 'Relu_output_0'"));
        assert_eq!(nearest("x", [""; 0]), "none");
    }
}
