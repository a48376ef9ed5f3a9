//! What a newcomer meets first: the example, `--help`, `--version` and completions.

use std::collections::BTreeSet;

use crate::drop_in::{LINKED, TOOLS};
use crate::support::Scratch;

const BINARIES: [&str; 6] =
    ["accelrig", "bench-callbacks", "bench-queues", "real-data", "offline-dump", "compare"];
/// Stands in for the launcher: `mpirun -n 2 COMMAND`.
const MPIRUN: &str = r#"mpirun() { for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 "${@:3}"; done; }"#;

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

#[test]
fn every_command_has_a_version_and_an_example_that_runs() {
    let scratch = Scratch::new();
    scratch.run("rm -r examples; accelrig example").succeeds();
    let mut pending: Vec<String> = BINARIES.iter().chain(&TOOLS).map(|name| name.to_string()).collect();
    let mut examples = BTreeSet::new();
    while let Some(command) = pending.pop() {
        let run = scratch.run(&format!("{LINKED} {command} --version; {command} --help"));
        let (version, help) = run.succeeds().stdout.split_once('\n').unwrap();
        assert!(version.ends_with(env!("CARGO_PKG_VERSION")), "{version}");
        let (_, example) = help.split_once("\nExample:\n").unwrap_or_else(|| panic!("{command} has none"));
        let name = command.rsplit_once("accelrig ").map_or(&*command, |(_, name)| name);
        assert!(example.contains(name), "{command}: {example}");
        examples.insert(example.to_owned());
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.take_while(|line| !line.is_empty()).filter_map(|line| line[2..].split(' ').next());
        pending.extend(names.filter(|it| !["", "help"].contains(it)).map(|it| format!("{command} {it}")));
    }
    assert!(examples.len() > 25, "{examples:#?}");
    for example in examples {
        scratch.run(&format!("{LINKED} {MPIRUN}\n{example}")).succeeds();
    }
}

#[test]
fn bash_completes_all_six_binaries() {
    let scratch = Scratch::new();
    let offer = r#"source <(accelrig completions bash)
        offer() {
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            [[ $(complete -p "$1") =~ -F\ ([^ ]+) ]] && "${BASH_REMATCH[1]}" "$1" "${@: -1}" "${@: -2:1}"
            echo "${COMPREPLY[*]}"
        }"#;
    for (typed, expected) in [
        ("accelrig cap", "capacity"),
        ("accelrig popef un", "unpack"),
        ("accelrig setup li", "links"),
        ("accelrig real-data --lab", "--labels"),
        ("accelrig model print --level gr", "graph"),
        ("bench-callbacks m.onnx --infl", "--inflight"),
        ("bench-queues --sha", "--sha256"),
        ("real-data --lab", "--labels"),
        ("offline-dump --model_p", "--model_path"),
        ("compare --vers", "--version"),
    ] {
        assert_eq!(
            scratch.run(&format!("{offer}\noffer {typed}")).succeeds().stdout.trim(),
            expected,
            "{typed}"
        );
    }
    for (shell, start) in [("zsh", "#compdef "), ("fish", "complete -c ")] {
        let run = scratch.run(&format!("accelrig completions {shell}"));
        for binary in BINARIES {
            run.succeeds().prints(&format!("{start}{binary}"));
        }
    }
    scratch.run("accelrig completions cmd").refuses(&["cmd", "bash"]);
}
