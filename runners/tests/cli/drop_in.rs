//! A newcomer's first commands.

use crate::support::Scratch;

#[test]
fn the_example_is_written_out_and_its_suggestions_run() {
    let scratch = Scratch::new();
    let run = scratch.run("accelrig example 'my first/try' && accelrig example 'my first/try' >/dev/null");
    assert_eq!(scratch.list("my first/try"), ["digits.onnx", "digits.popef", "feed.popef", "labels.txt"]);
    scratch.run("diff -r -x README.md examples 'my first/try'").succeeds();
    let (_, suggestions) = run.succeeds().stdout.split_once("Try:\n").unwrap();
    scratch.run(suggestions).succeeds().prints("items / sec").prints("PASS");

    scratch.run("mkdir mine; echo 7 > mine/labels.txt; accelrig example mine").refuses(&["mine/labels.txt"]);
    assert_eq!(scratch.list("mine"), ["labels.txt"]);
    assert_eq!(scratch.read("mine/labels.txt"), b"7\n");
}
