//! A scratch folder in which tests run shell lines and Python.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use accelrig_testkit::python::interpreter;
use accelrig_testkit::repository;
use serde_json::Value;
use tempfile::TempDir;

/// Batches of two rows, passed through.
pub const FIXED: &str = "g (float[2,3] x) => (float[2,3] y) { y = Identity(x) }";
/// Any number of rows, passed through.
pub const OPEN_BATCH: &str = "g (float[N,4] x) => (float[N,4] y) { y = Identity(x) }";
/// Two inputs whose order matters.
pub const SUBTRACT: &str = "g (float[2,3] a, float[2,3] b) => (float[2,3] y) { y = Sub(a, b) }";

pub const BENCHMARKS: [&str; 2] = ["bench-callbacks", "bench-queues"];

/// A temporary folder that starts with a copy of `examples/`.
pub struct Scratch(TempDir, Vec<(&'static str, String)>);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap(), Vec::new());
        let mut copy = Command::new("cp");
        assert!(
            copy.arg("-R")
                .arg(repository().join("examples"))
                .arg(scratch.0.path())
                .status()
                .unwrap()
                .success()
        );
        scratch
    }

    /// Holding `m.onnx`, made from ONNX's text syntax, and whatever `script` then makes.
    #[track_caller]
    pub fn with_model(text: &str, script: &str) -> Self {
        let scratch = Self::new();
        scratch.python(&format!("save_model('m.onnx', {text:?})\n{}", dedent(script)));
        scratch
    }

    /// Sets a variable for all that runs from now on.
    pub fn set(&mut self, name: &'static str, value: &str) {
        self.1.push((name, value.into()));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|cause| panic!("{name}: {cause}"))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    /// The sorted names in a folder, hidden ones included.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Runs a bash line with the built binaries first on PATH, `$PYTHON` and `$REPOSITORY` set, and no input.
    pub fn run(&self, line: &str) -> Run {
        self.execute(line, &["bash", "-euo", "pipefail", "-c", line])
    }

    /// Runs a line that must succeed with `--json` added, and returns that JSON.
    #[track_caller]
    pub fn report(&self, line: &str) -> Value {
        self.run(&format!("{line} --json report.json")).succeeds();
        self.json("report.json")
    }

    /// Runs compare, which must end with `code` and the matching verdict, and returns its JSON.
    #[track_caller]
    pub fn compare(&self, arguments: &str, code: i32) -> Value {
        self.run(&format!("compare {arguments} --json report.json")).exits(code);
        let report = self.json("report.json");
        assert_eq!(report["verdict"], if code == 0 { "pass" } else { "fail" });
        report
    }

    /// Runs a script, which may be indented, with the names of `prelude.py`. Returns what it prints.
    #[track_caller]
    pub fn python(&self, script: &str) -> String {
        let source = format!("{}\n{}", include_str!("prelude.py"), dedent(script));
        let run = self.execute(script, &[&interpreter(), "-c", &source]);
        assert!(
            !run.stderr.contains("ModuleNotFoundError"),
            "{}run the tests through scripts/test",
            run.stderr
        );
        run.succeeds().stdout.trim_end().to_owned()
    }

    /// Links a model of Xenova/all-MiniLM-L6-v2, such as `model.onnx`, into this folder under that name.
    pub fn link_minilm(&self, name: &str) {
        self.python(&format!("os.symlink(os.path.realpath(minilm({name:?})), {name:?})"));
    }

    fn execute(&self, title: &str, arguments: &[&str]) -> Run {
        let binaries = Path::new(env!("CARGO_BIN_EXE_accelrig")).parent().unwrap();
        // The limit turns a hang into a failure.
        let output = Command::new("timeout")
            .args(["--kill-after=5", "600"])
            .args(arguments)
            .current_dir(self.0.path())
            .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
            .env("PYTHON", interpreter())
            .env("REPOSITORY", repository())
            .env("ORT_DISABLE_TELEMETRY", "1")
            .env_remove("NUM")
            .envs(self.1.clone())
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Run { title: title.to_owned(), code: output.status.code(), stdout, stderr }
    }
}

pub fn dedent(script: &str) -> String {
    let lines = script.lines().filter(|line| !line.trim().is_empty());
    let indent = lines.clone().map(|line| line.len() - line.trim_start().len()).min().unwrap_or(0);
    lines.map(|line| format!("{}\n", &line[indent..])).collect()
}

/// How a command ended. Its checks chain, and show everything when they fail.
#[must_use]
pub struct Run {
    title: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    fn check(&self, holds: bool, expected: &str) -> &Self {
        let Self { title, code, stdout, stderr } = self;
        assert!(
            holds,
            "expected {expected}\n$ {title}\nexit {code:?}\n-- stdout\n{stdout}-- stderr\n{stderr}"
        );
        self
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        self.check(self.code == Some(code), &format!("exit {code}"))
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn prints(&self, phrase: &str) -> &Self {
        self.check(self.stdout.contains(phrase), &format!("{phrase:?} on stdout"))
    }

    #[track_caller]
    pub fn remarks(&self, phrase: &str) -> &Self {
        self.check(self.stderr.contains(phrase), &format!("{phrase:?} on stderr"))
    }

    /// Ends with `code` and one error of at most two lines that holds every phrase.
    #[track_caller]
    pub fn fails(&self, code: i32, phrases: &[&str]) -> &Self {
        let error = self.error_lines();
        self.exits(code).check(matches!(error.len(), 1 | 2), "an error of one or two lines");
        self.check(!self.stderr.contains("internal error"), "no panic");
        for phrase in phrases {
            self.check(error.join("\n").contains(phrase), &format!("{phrase:?} in the error"));
        }
        self
    }

    /// Bad input: exit 2 and a single line that holds every phrase.
    #[track_caller]
    pub fn refuses(&self, phrases: &[&str]) -> &Self {
        self.fails(2, phrases).check(self.error_lines().len() == 1, "an error of one line")
    }

    fn error_lines(&self) -> Vec<&str> {
        self.stderr.lines().skip_while(|line| !line.starts_with("error: ")).collect()
    }
}

/// Whether one of a report's warnings holds `phrase`.
pub fn warns(report: &Value, phrase: &str) -> bool {
    report["warnings"].as_array().unwrap().iter().any(|warning| warning.as_str().unwrap().contains(phrase))
}

/// The nodes that a comparison blames, sorted.
pub fn culprits(report: &Value) -> Vec<&str> {
    let all = report["culprits"].as_array().unwrap().iter();
    let mut nodes: Vec<_> = all.map(|culprit| culprit["node"].as_str().unwrap()).collect();
    nodes.sort_unstable();
    nodes
}

/// A comparison's row for one tensor.
#[track_caller]
pub fn tensor<'a>(report: &'a Value, name: &str) -> &'a Value {
    let row = report["tensors"].as_array().unwrap().iter().find(|row| row["name"] == name);
    row.unwrap_or_else(|| panic!("no tensor {name} in {report:#}"))
}
