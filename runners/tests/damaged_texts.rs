//! Valid texts with seeded damage, through the fuzz targets' checks.

use std::collections::HashMap;
use std::path::Path;

use accelrig_testkit::oracles::texts;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const NUMBERS: &[&str] = &["0", "1", "-1", "1e308", "1e-320", "18446744073709551615", "4294967296", "null"];
const MARKS: &[&str] =
    &["", "\n", "\r", "\"", "'", ",", ";", ":", " ", "#", "~", "=", "\\", "é", "\0", "nan"];

/// Each change replaces a number with an extreme one, or a character with a mark.
fn damage(text: &str, changes: Vec<(Index, &str)>) -> String {
    let mut text = text.to_owned();
    for (place, new) in changes {
        let is_digit = |c: char| c.is_ascii_digit() || c == '.';
        let is_number = NUMBERS.contains(&new);
        let starts = text
            .char_indices()
            .filter(|&(at, c)| !is_number || (is_digit(c) && !text[..at].ends_with(is_digit)));
        let starts = Vec::from_iter(starts);
        let Some(&(at, first)) = starts.get(place.index(starts.len().max(1))) else { continue };
        let digits = text[at..].chars().take_while(|&c| is_digit(c)).count();
        text.replace_range(at..at + if is_number { digits } else { first.len_utf8() }, new);
    }
    text
}

fn survives(check: fn(&Path), file: &str, texts: Vec<String>, changes: &[&'static str], cases: u32) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(file);
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let changes = vec((any::<Index>(), select(changes.to_vec())), 1..4);
    let damaged = (select(texts), changes).prop_map(|(text, changes)| damage(&text, changes));
    let outcome = TestRunner::new(config).run(&damaged, |text| {
        std::fs::write(&path, text).unwrap();
        check(&path);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn damaged_traces_tables_and_flags_are_read_or_refused() {
    let mut texts: HashMap<String, Vec<String>> =
        serde_json::from_str(accelrig_testkit::VALID_TEXTS).unwrap();
    let mut valid = |target| texts.remove(target).unwrap();
    let changes = [NUMBERS, MARKS].concat();
    survives(texts::trace, "trace.csv", valid("trace"), &changes, 400);
    survives(texts::tables, "mapping.csv", valid("tables"), &changes, 200);
    survives(texts::grammars, "manifest.json", valid("grammars"), &changes, 600);
}

#[test]
fn a_histogram_whose_sums_would_overflow_is_damaged() {
    let count = |varints: &[u8]| texts::results::decode(varints).map(|times| times.count());
    assert_eq!(count(&[4, 5, 0x80, 1]), Some(2 + 64));
    let largest_count = [&[0xfe][..], &[0xff; 8]].concat();
    for varints in
        [&[0xff; 9][..], &largest_count.repeat(3), &[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 3].repeat(2)]
    {
        assert_eq!(count(varints), None);
    }
}

#[test]
fn results_with_extreme_numbers_are_drawn_merged_and_judged_or_refused() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/v1");
    let kinds =
        ["bench", "open-loop", "real-data", "share.rank0", "merged", "capacity", "compare", "self-test"];
    let results = kinds.map(|kind| std::fs::read_to_string(stored.join(format!("{kind}.json"))).unwrap());
    survives(texts::grammars, "manifest.json", results.into(), NUMBERS, 200);
}
