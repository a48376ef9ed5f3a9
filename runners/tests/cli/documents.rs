//! The commands in the documents work. A document's `sh` blocks run in order, in one scratch folder.

use std::fs;
use std::path::{Path, PathBuf};

use accelrig_testkit::repository;

use crate::support::Scratch;

/// These build or test the project, so they are only checked to exist.
const PROJECT_FOLDERS: [&str; 3] = ["scripts/", "benches/", ".ci/"];

/// These need an installation, so the tests in `install` run their blocks.
pub const INSTALL_GUIDE: &str = "docs/install.md";
pub const PYTHON_GUIDE: &str = "docs/python.md";

fn documents() -> Vec<PathBuf> {
    let folders = [repository().to_owned(), repository().join("docs")];
    let files = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap()).map(|it| it.unwrap().path());
    let is_manual = |path: &PathBuf| path.ends_with("README.md") || path.parent().unwrap().ends_with("docs");
    let manuals = files.filter(|path| is_manual(path) && path.extension().is_some_and(|it| it == "md"));
    manuals.filter(|path| !path.ends_with(INSTALL_GUIDE) && !path.ends_with(PYTHON_GUIDE)).collect()
}

pub fn commands_of(document: impl AsRef<Path>) -> Vec<String> {
    shell_blocks(&fs::read_to_string(repository().join(document)).unwrap())
}

/// Each `sh` block's text with continued lines joined, and each `python` block as a command that runs it.
fn shell_blocks(markdown: &str) -> Vec<String> {
    let (mut lines, mut blocks) = (markdown.lines(), Vec::new());
    while let Some(fence) = lines.by_ref().map(str::trim).find(|line| matches!(*line, "```sh" | "```python"))
    {
        let block = lines.by_ref().take_while(|line| line.trim() != "```").collect::<Vec<_>>().join("\n");
        blocks.push(match fence {
            "```sh" => block.replace("\\\n", " "),
            _ => format!("\"${{PYTHON:-python3}}\" <<'END'\n{block}\nEND"),
        });
    }
    blocks
}

/// The line as the test runs it.
fn runnable(line: &str) -> String {
    let words: Vec<_> = line.split_whitespace().skip_while(|word| word.contains('=')).collect();
    let must_exist = |path: &str| format!("test -e \"$REPOSITORY/{path}\"");
    match words[..] {
        [program, ..] if PROJECT_FOLDERS.iter().any(|folder| program.starts_with(folder)) => {
            must_exist(program)
        }
        ["cargo", "install", .., "--path", package] | ["cargo", "install", "--path", package, ..] => {
            must_exist(&format!("{package}/Cargo.toml"))
        }
        // Nothing is installed from here: the line must be one that the guide's tests run.
        ["cargo" | "pip", "install", ..] => {
            let command = line.split(" #").next().unwrap().trim();
            let is_tested = commands_of(INSTALL_GUIDE).join("\n").lines().any(|tested| tested == command);
            assert!(is_tested, "{INSTALL_GUIDE} lacks `{command}`");
            "true".into()
        }
        // Whether a latency limit is met depends on the machine, so either verdict will do.
        _ if words.contains(&"--slo") => format!("{{ {line}\n}} || [ $? = 1 ]"),
        _ => match line.split_once("cargo run --release --bin ") {
            Some((before, after)) => format!("{before}{}", after.replacen(" --", "", 1)),
            None => line.to_owned(),
        },
    }
}

#[test]
fn every_documented_command_runs() {
    let mut count = 0;
    for document in documents() {
        let scratch = Scratch::new();
        for block in commands_of(&document) {
            let lines: Vec<_> = block.lines().map(runnable).collect();
            scratch.run(&format!("# {}\nset -x\n{}", document.display(), lines.join("\n"))).succeeds();
            count += lines.len();
        }
    }
    assert!(count > 0);
}

#[test]
fn blocks_are_found_and_rewritten() {
    let markdown =
        "```text\nfalse\n```\n```sh\nNUM=5 cargo run --release --bin x -- a \\\n--b\nscripts/test -q\n```";
    let lines: Vec<_> = shell_blocks(markdown).concat().lines().map(runnable).collect();
    assert_eq!(lines, ["NUM=5 x a  --b", "test -e \"$REPOSITORY/scripts/test\""]);
}

#[test]
#[should_panic(expected = "lacks `pip install other`")]
fn an_install_line_must_be_one_of_the_guides() {
    assert_eq!(runnable("pip install dist/accelrig-*.whl  # a remark"), "true");
    runnable("pip install other");
}

#[test]
fn the_reference_names_every_flag_and_json_key() {
    let (scratch, reference) =
        (Scratch::new(), fs::read_to_string(repository().join("docs/commands.md")).unwrap());
    for command in ["bench-callbacks", "real-data", "offline-dump", "compare", "popef pack", "devices"] {
        let help = scratch.run(&format!("accelrig {command} --help"));
        let words = help.succeeds().stdout.split(|c: char| !(c.is_alphanumeric() || "-_".contains(c)));
        for flag in words.filter(|word| word.starts_with("--")) {
            assert!(reference.contains(flag), "docs/commands.md lacks {flag}");
        }
    }
    let report =
        scratch.report("real-data examples/digits.popef examples/feed.popef --labels examples/labels.txt");
    let comparison = scratch.report("compare examples/digits.onnx examples/digits.onnx");
    for key in [&report, &comparison].iter().flat_map(|it| it.as_object().unwrap().keys()) {
        assert!(reference.contains(&format!("`{key}`")), "docs/commands.md lacks `{key}`");
    }
}
