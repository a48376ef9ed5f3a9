//! The Python that has NumPy, onnx and the runtimes, against which the tests check our answers.

use std::path::Path;
use std::process::Command;

const ADVICE: &str = "run the tests through scripts/test, which installs Python's packages";

pub fn interpreter() -> String {
    std::env::var("ACCELRIG_TEST_PYTHON").unwrap_or_else(|_| "python3".into())
}

/// A command that runs `script`, for a caller that adds arguments or variables.
pub fn command(script: &str) -> Command {
    let mut python = Command::new(interpreter());
    python.args(["-B", "-c", script]).env("ORT_DISABLE_TELEMETRY", "1");
    python
}

/// What a [`command`] prints. It must succeed.
#[track_caller]
pub fn output(python: &mut Command) -> Vec<u8> {
    let output = python.output().unwrap_or_else(|cause| panic!("cannot start Python: {cause}; {ADVICE}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!errors.contains("ModuleNotFoundError"), "{errors}{ADVICE}");
    assert!(output.status.success(), "{errors}");
    output.stdout
}

/// Runs `script` in `folder`.
#[track_caller]
pub fn run(folder: &Path, script: &str) {
    output(command(script).current_dir(folder));
}

/// A graph in ONNX's text syntax, with the header that makes it a model.
pub fn onnx_text(graph: &str) -> String {
    format!(r#"<ir_version: 8, opset_import: ["" : 17]> {graph}"#)
}

/// A graph in ONNX's text syntax, serialised by onnx itself.
#[track_caller]
pub fn onnx_bytes(graph: &str) -> Vec<u8> {
    let script =
        "import sys, onnx; sys.stdout.buffer.write(onnx.parser.parse_model(sys.argv[1]).SerializeToString())";
    output(command(script).arg(onnx_text(graph)))
}
